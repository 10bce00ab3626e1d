"""Run the kernel's steps in order, in chunks of configs small enough to stay in the processor's cache."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ctxsim.config import WhatIf
from ctxsim.engine.batch import Batch
from ctxsim.engine.decide import Decisions, decide
from ctxsim.engine.passes import Passes, list_passes
from ctxsim.engine.plan import Plan, make_plan
from ctxsim.engine.prices import tariff_of
from ctxsim.engine.totals import add_sums, no_sums, sum_passes
from ctxsim.trace.layout import Floats, Ints
from ctxsim.trace.model import Trace
from ctxsim.trace.prepare import lay_out

# Deciding loops over rows, so it wants wide chunks. The rest works on whole matrices and wants small ones.
_DECISION_CELLS = 1 << 20
_MATRIX_CELLS = 1 << 16
_NARROWEST = 32


class Replay(NamedTuple):
    """Some configs replayed over one layout. Those that decide alike share one column."""

    plan: Plan
    batch: Batch  # One config for each column.
    decisions: Decisions
    passes: Passes
    sums: Floats  # See `totals.no_sums`.
    config: Ints  # Every config's place in the list that it came from.
    column: Ints  # Every config's column.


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
                for distinct, covered, column in _groups(configs, decided):
                    decisions = decided.columns(distinct)
                    passes = list_passes(plan, decisions)
                    sums = sum_passes(passes, tariff, layout.billed, layout.window)
                    yield Replay(plan, configs.part(distinct), decisions, passes, sums, covered, column)


def _groups(configs: Batch, decided: Decisions) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield chunks of the columns that differ from the one before, with `Replay.config` and `.column`."""
    differs = np.ones(len(configs.index) + 1, np.bool_)
    np.not_equal(configs.compact_at[1:], configs.compact_at[:-1], out=differs[1:-1])
    for matrix in (decided.cleared, decided.warned):  # Sizes and summaries follow from these.
        differs[1:-1] |= (matrix[:, 1:] != matrix[:, :-1]).any(axis=0)
    starts, column = differs.nonzero()[0], differs.cumsum() - 1
    for chunk in _chunks(len(starts) - 1, max(_MATRIX_CELLS // len(decided.size), _NARROWEST)):
        covered = slice(starts[chunk.start], starts[chunk.stop])
        yield starts[chunk], configs.index[covered], column[covered] - chunk.start


def sum_trace(trace: Trace, batches: Sequence[Batch], what_if: WhatIf) -> Floats:
    """Return the sums of `trace` under every config, in the order in which they were batched."""
    sums = no_sums(sum(len(batch.index) for batch in batches))
    for part in replay(trace, batches, what_if):
        sums[:, part.config] = add_sums(sums[:, part.config], part.sums[:, part.column])
    return sums


def _chunks(count: int, most: int) -> list[slice]:
    size = -(-count // -(-count // most))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
