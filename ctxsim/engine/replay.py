"""Run the kernel's steps in order, in chunks of configs small enough to stay in the processor's cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctxsim.config import WhatIf
from ctxsim.engine.batch import Batch
from ctxsim.engine.decide import Decisions, decide
from ctxsim.engine.passes import Passes, list_passes
from ctxsim.engine.plan import Plan, make_plan
from ctxsim.engine.prices import tariff_of
from ctxsim.engine.totals import add_sums, no_sums, sum_passes
from ctxsim.trace.layout import Floats
from ctxsim.trace.model import Trace
from ctxsim.trace.prepare import lay_out

# Deciding loops over rows, so it wants wide chunks. The rest works on whole matrices and wants small ones.
_DECISION_CELLS = 1 << 19
_MATRIX_CELLS = 1 << 15
_NARROWEST = 32


class Replay(NamedTuple):
    """Some configs replayed over one layout."""

    plan: Plan
    batch: Batch
    decisions: Decisions
    passes: Passes
    sums: Floats  # See `totals.no_sums`.


def replay(
    trace: Trace, batches: Sequence[Batch], what_if: WhatIf, *, undo_summaries: bool = True
) -> Iterator[Replay]:
    """Replay every config of `batches` over every layout of `trace`."""
    for layout in lay_out(trace, what_if, undo_summaries=undo_summaries):
        rows, tariff = len(layout.end), tariff_of(layout)
        for batch in batches:
            plan = make_plan(layout, batch.policy, what_if)
            for wide in _chunks(len(batch.index), max(_DECISION_CELLS // rows, 32 * _NARROWEST)):
                configs = batch.part(wide)
                decided = decide(plan, configs)
                for narrow in _chunks(len(configs.index), max(_MATRIX_CELLS // rows, _NARROWEST)):
                    part, decisions = configs.part(narrow), decided.columns(narrow)
                    passes = list_passes(plan, decisions)
                    yield Replay(
                        plan,
                        part,
                        decisions,
                        passes,
                        sum_passes(passes, tariff, layout.billed, layout.window),
                    )


def sum_trace(trace: Trace, batches: Sequence[Batch], what_if: WhatIf) -> Floats:
    """Return the sums of `trace` under every config, in the order in which they were batched."""
    sums = no_sums(sum(len(batch.index) for batch in batches))
    for part in replay(trace, batches, what_if):
        sums[:, part.batch.index] = add_sums(sums[:, part.batch.index], part.sums)
    return sums


def _chunks(count: int, most: int) -> list[slice]:
    size = -(-count // -(-count // most))
    return [slice(start, start + size) for start in range(0, count, size)]
