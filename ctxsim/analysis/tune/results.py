"""What a tuning comes to. Reports lay these records out; `Tuning.to_json` is `tune --json`."""

from html import escape
from typing import Any, Literal

import msgspec

from ctxsim.analysis.loss import Loss
from ctxsim.config import Cache
from ctxsim.engine import Totals
from ctxsim.engine.tables import html_table


class Outcome(msgspec.Struct, frozen=True):
    """One config, replayed on every transcript. Shares are of off's bill, and exist even if unpriced."""

    name: str
    config: dict[str, Any] | None  # As the API takes it. None is no editing.
    cache: Cache | None  # None keeps the caching that the log did.
    betas: list[str]
    totals: Totals
    loss: Loss
    most_compactions: int  # In any one thread.
    cost_vs_off: float
    objective_vs_off: float  # The bill plus the charge for the loss.
    meets_limits: bool


class Bolder(msgspec.Struct, frozen=True):
    """A config that the limits rule out, and that would do better than the pick."""

    flag: str  # What allows it, such as "--min-keep 1".
    risk: str
    outcome: Outcome


class Unmet(msgspec.Struct, frozen=True):
    """A limit that no config meets."""

    limit: Literal["window", "max_peak", "max_compactions"]
    message: str


class Stability(msgspec.Struct, frozen=True):
    """The pick's bill as a share of off's, if the replay is wrong in the ways that it can be."""

    sizes_off: tuple[float, float]  # The least and the most, with sizes 5% smaller, as they are, or larger.
    rival_rules: float  # The most, under the other readings of the uncertain rules.
    peak_input_tokens: int  # The most under any of these.
    meets_limits: bool  # Under all of these.


class HeldOut(msgspec.Struct, frozen=True):
    """The bill of each transcript under the config that the others choose, as a share of off's."""

    transcripts: int
    folds: int
    cost_vs_off: float
    interval: tuple[float, float]  # 90%, by resampling transcripts.
    over_limits: int  # Transcripts on which that config broke a limit.


class Spread(msgspec.Struct, frozen=True):
    """How the pick does on single transcripts."""

    median_vs_off: float
    dearer: int  # Transcripts that cost over 1% more than with off.
    worst_source: str
    worst_vs_off: float
    worst_extra_usd: float | None


class BreakEven(msgspec.Struct, frozen=True):
    """How much would have to be fetched again for the edits to save nothing. None where it does not apply."""

    refetch_rate: float | None  # Of cleared results. Above 1, the saving survives fetching them all.
    return_tokens: int | None  # After each summary.


class Floor(msgspec.Struct, frozen=True):
    """The lowest bill that clearing alone can reach, with each clear placed in hindsight."""

    keep: int
    cost_usd: float | None
    cost_vs_off: float
    exact: bool  # False if a thread was too long to try a clear at every request.


class Grid(msgspec.Struct, frozen=True):
    """The bill as a share of off's around one config: a row per `clear_at_least`, a column per trigger."""

    around: str  # The pick, or if that does not clear, the best config that does.
    trigger_type: str
    triggers: list[int]
    clear_at_least: list[int]  # 0 is unset.
    cost_vs_off: list[list[float]]
    centre: tuple[int, int]  # Row and column.


class Exclusion(msgspec.Struct, frozen=True):
    """A tool whose results are worth keeping."""

    tool: str
    reason: Literal["asked", "protected", "revisited"]
    results: int
    revisited: int  # Results that a later call goes back to.
    excluded: bool  # By the pick.


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    """The config to use and the trade-offs around it. If `unmet` is set, the pick is only the nearest."""

    verdict: str
    recommended: Outcome
    off: Outcome
    frontier: list[Outcome]  # Cost against peak and loss, cheapest first.
    unmet: Unmet | None
    as_recorded: Totals | None  # What the logs paid, if they did any editing of their own.
    without_compaction: Outcome | None  # The best such config, if the pick compacts.
    cache_alone: Outcome | None = None  # The pick's TTL without its edits, if it has both.
    replacement: Outcome | None = (
        None  # With `client_compact_at`: the server's compaction in the SDK's place.
    )
    runners_up: list[Outcome]  # If the pick edits nothing: the best configs that do.
    bolder: list[Bolder]
    exclusions: list[Exclusion]
    break_even: BreakEven
    stability: Stability | None  # None if the pick edits nothing.
    held_out: HeldOut | None  # These two need several transcripts.
    spread: Spread | None
    floor: Floor | None
    grid: Grid | None
    configs_weighed: int
    transcripts: int
    searched_transcripts: int  # A large fleet is searched on a sample. Every `Outcome` covers all of it.
    cannot_compact: list[str] = []  # If the pick compacts: models of the logs that reject that edit.
    warnings: list[str]
    assumptions: list[str]

    def to_json(self) -> dict[str, Any]:
        """Return everything as plain data."""
        return {"schema": 1, **msgspec.to_builtins(self)}

    def rows(self) -> list[dict[str, Any]]:
        """Return one flat dict per point of the frontier, as `pandas.DataFrame` takes them."""
        return [
            {
                "config": point.name,
                "recommended": point == self.recommended,
                "meets_limits": point.meets_limits,
                "cost_vs_off": point.cost_vs_off,
                "loss_usd": point.loss.charge_usd,
                **msgspec.structs.asdict(point.totals),
            }
            for point in self.frontier
        ]

    def __repr__(self) -> str:
        return f"<Tuning: {self.verdict}>"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.verdict)}</p>{html_table(self.rows())}"
