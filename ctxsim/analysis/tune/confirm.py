"""The last pass: replay what will be reported on every transcript, with its totals and its loss."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ctxsim.analysis import loss
from ctxsim.analysis.lint.observed import Observed, observe
from ctxsim.analysis.scenarios import choose_scenarios
from ctxsim.analysis.tune import scores as row
from ctxsim.analysis.tune.choose import excess, meets
from ctxsim.analysis.tune.floor import floor_of
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.results import Outcome
from ctxsim.analysis.tune.scores import Trial, combine, objective, score_trace, with_cache
from ctxsim.analysis.tune.space import Candidate
from ctxsim.analysis.tune.survey import with_stand_in_prices
from ctxsim.config import WhatIf
from ctxsim.engine import Result
from ctxsim.engine.notes import assumptions_of, warnings_of
from ctxsim.engine.prices import UNITS_PER_USD
from ctxsim.engine.totals import COST, add_sums, no_sums, to_totals
from ctxsim.trace.layout import Floats
from ctxsim.trace.model import Trace

_MOST_NOTES = 1000


class Measured(NamedTuple):
    """The figures of some transcripts: one column per candidate, then any `replacement`, then "off"."""

    sums: Floats
    losses: Floats
    scores: Floats
    floor_units: float  # At stand-in prices where there are none.
    floor_is_exact: bool
    warnings: dict[str, None]  # These three are of the pick.
    assumptions: dict[str, None]
    observed: Observed

    def plus(self, other: Measured) -> Measured:
        """Return the figures of both."""
        return Measured(
            add_sums(self.sums, other.sums),
            self.losses + other.losses,
            combine([self.scores, other.scores]),
            self.floor_units + other.floor_units,
            self.floor_is_exact and other.floor_is_exact,
            self.warnings | other.warnings if len(self.warnings) < _MOST_NOTES else self.warnings,
            self.assumptions | other.assumptions,
            self.observed + other.observed,
        )


def replacement(what_if: WhatIf) -> tuple[Candidate, WhatIf] | None:
    """Return the server-side config that takes the place of the SDK's compaction, and its what-ifs."""
    if not what_if.client_compact_at:
        return None
    server = choose_scenarios([], what_if)[-1]
    assert server.config and server.config.compact
    return Candidate(compact_at=server.config.compact.trigger.value), server.what_if


class Confirm:
    """A job that measures one transcript. The first candidate is the pick."""

    def __init__(self, candidates: list[Candidate], floor: Candidate | None, what_if: WhatIf) -> None:
        others = filter(None, [replacement(what_if), (Candidate(), what_if.for_off())])
        self.trials = [Trial(candidates, what_if), *(Trial([other], under) for other, under in others)]
        self.pick, self.floor, self.what_if = candidates[0], floor, what_if

    def __call__(self, traces: list[Trace]) -> Measured:
        """Return the figures of one transcript."""
        warnings: dict[str, None] = {}
        assumptions: dict[str, None] = {}
        parts = [self._measure(trial, traces, warnings, assumptions) for trial in self.trials]
        sums, losses, scores = (np.concatenate(matrices, axis=1) for matrices in zip(*parts, strict=True))
        floors = []
        if self.floor:
            what_if = with_cache(with_stand_in_prices(self.what_if, traces), self.floor.cache)
            floors = [floor_of(trace, self.floor.config, what_if) for trace in traces]
        floor, exact = sum(cost for cost, _ in floors), all(exact for _, exact in floors)
        observed = observe(Result(traces, self.pick.config, with_cache(self.what_if, self.pick.cache)))
        return Measured(sums, losses, scores, floor, exact, warnings, assumptions, observed)

    def _measure(
        self, trial: Trial, traces: list[Trace], warnings: dict[str, None], assumptions: dict[str, None]
    ) -> tuple[Floats, Floats, Floats]:
        sums, losses, scores = no_sums(trial.count), np.zeros((len(loss.FIELDS), trial.count)), []
        for trace in traces:
            runs = list(trial.runs(trace, trial.what_if))
            scores.append(score_trace(runs, trial.count))
            for columns, run in runs:
                sums[:, columns] = add_sums(sums[:, columns], run.sums[:, run.column])
                losses[:, columns] += loss.sum_loss(run)[:, run.column]
                if trial is self.trials[0] and 0 in columns:
                    warnings.update(dict.fromkeys(warnings_of(run.plan)))
                    assumptions.update(dict.fromkeys(assumptions_of(run)))
        return sums, losses, trial(traces) if np.isnan(sums[COST]).any() else combine(scores)


class Confirmed:
    """The figures of every transcript."""

    def __init__(self, candidates: list[Candidate], measured: Iterable[Measured], limits: Limits) -> None:
        self.columns = {candidate: column for column, candidate in enumerate(candidates)}
        self.limits = limits
        total, rows = None, []
        for one in measured:
            total = total.plus(one) if total else one
            over = excess(one.scores[:, 0], limits).sum()
            rows.append((*one.scores[row.COST, [0, -1]].tolist(), float(over)))
        assert total
        self.total: Measured = total
        self.pick_usd, self.off_usd, self.pick_excess = np.array(rows).T  # By transcript.
        self.priced = not np.isnan(total.sums[COST]).any()

    def share(self, usd: float) -> float:
        """Return dollars as a share of off's bill."""
        off = self.total.scores[row.COST, -1]
        return float(usd / off) if off else 1.0

    def cost_vs_off(self, candidate: Candidate) -> float:
        """Return a candidate's bill as a share of off's."""
        return self.share(self.total.scores[row.COST, self.columns[candidate]])

    @property
    def floor_usd(self) -> float:
        """The floor, at stand-in prices where there are none."""
        return self.total.floor_units / UNITS_PER_USD

    def outcome(self, candidate: Candidate) -> Outcome:
        """Return the record of a candidate."""
        return self._outcome(candidate, self.columns[candidate])

    def off(self) -> Outcome:
        """Return the record of "off", which is without the what-ifs that manage context."""
        return self._outcome(Candidate(), -1)

    def on_server(self, what_if: WhatIf) -> Outcome | None:
        """Return the record of the `replacement`, if there is one."""
        server = replacement(what_if)
        return self._outcome(server[0], -2) if server else None

    def _outcome(self, candidate: Candidate, column: int) -> Outcome:
        config, scores = candidate.config, self.total.scores[:, column]
        name = config.describe()
        if candidate.cache:
            name = f"{name if config else 'no edits'}; {candidate.cache} cache"
        return Outcome(
            name,
            config.to_api(),
            candidate.cache,
            config.betas,
            to_totals(self.total.sums[:, column]),
            loss.to_loss(self.total.losses[:, column]),
            int(scores[row.MOST_COMPACTIONS]),
            self.share(scores[row.COST]),
            self.share(float(objective(scores))),
            bool(meets(scores, self.limits)),
        )
