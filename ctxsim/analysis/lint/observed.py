"""Boil a replay down to the few figures that `replayed` judges. They add up across transcripts."""

from collections.abc import Iterator
from functools import reduce
from operator import add, or_
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ctxsim.analysis.loss import is_protected
from ctxsim.engine import Result, Totals
from ctxsim.engine.prices import UNITS_PER_USD, price, tariff_of
from ctxsim.engine.replay import Replay

QUICK_REQUESTS = 5  # A summary this soon after the last one has bought next to nothing.


class Lost(NamedTuple):
    """The first request that loses a result of a protected tool."""

    source: str
    request: int


class Observed(msgspec.Struct, frozen=True):
    """What one config did. Counts are of billed requests."""

    totals: Totals = Totals()
    cached: bool = False
    tools: frozenset[str] = frozenset()
    cannot_compact: frozenset[str] = frozenset()  # Models for which the edit was skipped.
    peak_level: int = 0  # The most that the clearing trigger measured, in its own unit.
    clears: int = 0
    back_to_back: int = 0  # Clears that follow one on the request before.
    still_over: int = 0  # Clears that leave the prompt above the trigger.
    floor_tokens: int = 0  # The most that such a clear left.
    thinking_drops: int = 0
    quick_summaries: int = 0
    futile_summaries: int = 0  # Those that leave the prompt above the trigger.
    summarised_tokens: int = 0  # The most that a summary left: tools, system and itself.
    summaries_usd: float = 0.0  # NaN for an unpriced model.
    lost: dict[str, Lost] = {}  # By tool.

    def __add__(self, other: Observed) -> Observed:
        return Observed(
            *(_MERGE.get(name, add)(getattr(self, name), getattr(other, name)) for name in _FIELDS)
        )


_FIELDS = Observed.__struct_fields__
_MERGE: dict[str, Any] = {
    **dict.fromkeys(("cached", "tools", "cannot_compact"), or_),
    **dict.fromkeys(("peak_level", "floor_tokens", "summarised_tokens"), max),
    "lost": lambda first, later: later | first,
}


def observe(result: Result) -> Observed:
    """Return what `result` shows."""
    whole = Observed(
        result.totals,
        cached=result.totals.cache_read_input_tokens + result.totals.cache_creation_input_tokens > 0,
        tools=frozenset(["memory"] * result.what_if.memory_tool).union(*(t.tools for t in result.traces)),
    )
    parts = (part for runs in result.replays for run in runs for part in _observe_run(run))
    return reduce(add, parts, whole)


def _observe_run(run: Replay) -> Iterator[Observed]:
    plan, layout = run.plan, run.plan.layout
    if not layout.billed.any():
        return
    if plan.policy.clears:
        yield _clearing(run)
    if plan.policy.compacts:
        yield _compaction(run)
    yield Observed(thinking_drops=int((plan.dropped != layout.dropped_by_default)[layout.billed].sum()))


def _clearing(run: Replay) -> Observed:
    plan, layout, decisions = run.plan, run.plan.layout, run.decisions
    sent = np.flatnonzero(layout.call >= 0)
    cleared = decisions.cleared[sent, 0]
    # Uses that a summary already hides are no loss, and clearing them changes nothing in the prompt (C7).
    hidden = decisions.summaries.hidden[sent, 0] if decisions.summaries else np.zeros(len(sent), np.intp)
    gone = np.maximum(np.concatenate(([0], cleared[:-1])), np.searchsorted(plan.result_blocks, hidden))
    clears = (cleared > gone) & layout.billed[sent]
    left = decisions.size[sent, 0][clears]
    over = left[:0] if plan.policy.counts_uses else left[left > run.batch.trigger[0]]
    protected = {index for index, name in enumerate(layout.trace.tools) if is_protected(name)}
    tools: list[int] = layout.uses.tool[plan.use].tolist()
    lost: dict[str, Lost] = {}
    for step in np.flatnonzero(clears).tolist() if protected else ():
        for tool in protected.intersection(tools[gone[step] : cleared[step]]):
            lost.setdefault(layout.trace.tools[tool], Lost(layout.trace.source, int(layout.call[sent[step]])))
    return Observed(
        peak_level=int(decisions.level[layout.billed].max()),
        clears=int(clears.sum()),
        back_to_back=int((clears[1:] & clears[:-1]).sum()),
        still_over=len(over),
        floor_tokens=int(over.max(initial=0)),
        lost=lost,
    )


def _compaction(run: Replay) -> Observed:
    plan, layout, summaries = run.plan, run.plan.layout, run.decisions.summaries
    skipped = frozenset(model.id for model in layout.models if not model.compacts)
    if summaries is None:
        return Observed(cannot_compact=skipped)
    rows = np.flatnonzero(summaries.by_server[:, 0] & layout.billed)
    left = plan.summarised_size[rows]
    units = 0.0
    for extra in run.passes.extras:
        if extra.reason == "summary":
            cost = price(tariff_of(layout).rates_for(extra.row, extra.context), extra.tokens)
            units += float(cost[:, layout.billed[extra.row]].sum())
    return Observed(
        cannot_compact=skipped,
        quick_summaries=int((np.diff(layout.call[rows]) <= QUICK_REQUESTS).sum()),
        futile_summaries=int((left > run.batch.compact_at[0]).sum()),
        summarised_tokens=int(left.max(initial=0)),
        summaries_usd=units / UNITS_PER_USD,
    )
