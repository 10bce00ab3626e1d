"""The kernel: replay the server's clearing and compaction, stop by stop, for many configs at once.

Matrices have one row per stop and one column per config. The cache and prices come later.
"""

from __future__ import annotations

from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctxsim.engine.batch import Batch
from ctxsim.engine.plan import SUMMARY_FRAME_TOKENS, Plan
from ctxsim.trace.layout import Bools, Floats, Ints

Indices = NDArray[np.int32]


class Summaries(msgspec.Struct, dict=True):
    """What compaction did."""

    hidden: Indices  # The position before which a summary hides the history, as the request arrives.
    absent: Indices  # Uses that are cleared or hidden.
    by_server: Bools  # The request is compacted before it is answered (C1).
    by_client: Bools  # The SDK compacts after the answer (K2).

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """The row and the column of each compaction."""
        return np.divmod(np.flatnonzero(self.by_server | self.by_client), self.hidden.shape[1])


class Decisions(msgspec.Struct):
    """How far editing has got at each stop."""

    cleared: Indices  # The oldest this many countable uses are cleared.
    level: Floats  # What the clearing trigger measured, in its own unit.
    warned: Bools  # M2: the server appends its warning.
    size: Floats  # The prompt after clearing, before any new summary and without the warning.
    summaries: Summaries | None

    def columns(self, which: slice) -> Decisions:
        """Return the decisions of some of the configs."""
        cleared, level, warned, size, summaries = msgspec.structs.astuple(self)
        if summaries:
            summaries = Summaries(*(part[:, which].copy() for part in msgspec.structs.astuple(summaries)))
        # Copies are contiguous, which repays itself for all that is read more than once.
        return Decisions(
            cleared[:, which].copy(), level[:, which], warned[:, which].copy(), size[:, which], summaries
        )


def decide(plan: Plan, batch: Batch) -> Decisions:
    """Replay `plan` under each config of `batch`."""
    shape = len(plan.size), len(batch.index)
    out = Decisions(
        np.empty(shape, np.int32), np.empty(shape), np.empty(shape, np.bool_), np.empty(shape), None
    )
    clearing = _Clearing(plan, batch)
    summary = _Summary(plan, batch, shape) if plan.summarises else None
    first = min(clearing.first_row(), summary.first_row() if summary else shape[0])
    out.cleared[:first] = 0
    out.level[:first] = clearing.unedited[:first, None]
    out.size[:first] = plan.size[:first, None]
    sizes, clears = plan.size.tolist(), plan.policy.clears
    if not clears:
        out.cleared[first:] = out.level[first:] = 0
    for row in range(first, shape[0]):
        if summary:
            summary.honour_block(row)
        if clears:
            clearing.step(row, out.level[row], None if summary is None or summary.resent else summary)
            out.cleared[row] = clearing.cleared
        if summary:
            summary.step(row, clearing.cleared, out.size[row])
        else:
            np.subtract(sizes[row], clearing.freed_at(row), out=out.size[row])
    # M2: the warning comes just under the trigger, and so never with a clear. Nor with a summary (assumed).
    np.less_equal(out.level, batch.trigger, out=out.warned)
    out.warned &= out.level >= plan.what_if.rules.warning_from * batch.trigger
    if summary:
        out.summaries = summary.out
        out.warned &= ~summary.out.by_server
    return out


class _Clearing:
    """Each config's clearing point."""

    def __init__(self, plan: Plan, batch: Batch) -> None:
        rules = self.rules = plan.what_if.rules
        self.plan, self.batch = plan, batch
        self.uses: list[int] = plan.uses.tolist()
        self.scales: list[float] = plan.layout.scale.tolist()
        self.keep = batch.keep if rules.keep_zero_clears_newest else np.maximum(batch.keep, 1)  # T4
        self.cleared: Ints = np.zeros(len(batch.index), np.intp)
        self.freed: Floats = np.zeros(len(batch.index))
        self.unedited = plan.uses.astype(np.float64) if plan.policy.counts_uses else plan.size
        if not (plan.policy.counts_uses or rules.trigger_sees_thinking_cleared):  # H6
            by_default = np.minimum(plan.layout.dropped_by_default, plan.dropped)
            self.unedited = plan.size + plan.thinking_cut(plan.dropped) - plan.thinking_cut(by_default)
        self.levels: list[float] = self.unedited.tolist()

    def first_row(self) -> int:
        """The first row at which any config can clear."""
        return _first(self.unedited > self.batch.trigger.min())

    def freed_at(self, row: int) -> Floats:
        """The tokens that clearing so far takes out of this row."""
        return self.freed if self.scales[row] == 1 else np.rint(self.freed * self.scales[row])

    def step(self, row: int, level: Floats, unsent: _Summary | None) -> None:
        """Measure one stop into `level`, and clear where the rules say so."""
        sums, batch, counts_uses = self.plan.freed, self.batch, self.plan.policy.counts_uses
        # T3 (inferred for tokens): the level is the edited one, and must be strictly above the trigger.
        edited = self.rules.trigger_level == "edited"
        removed: Ints | Floats | float = 0.0
        if unsent:
            self.cleared = np.maximum(self.cleared, unsent.uses)
            self.freed = sums.take(self.cleared)
            point = self.cleared if edited else unsent.uses
            removed = point if counts_uses else self.plan.size[row] - unsent.visible(row, point)
        elif edited:
            removed = self.cleared if counts_uses else self.freed_at(row)
        due = np.subtract(self.levels[row], removed, out=level) > batch.trigger
        if not np.count_nonzero(due):
            return
        # T4: a pass takes all but the newest `keep`, and does not stop once under the trigger.
        target = self.uses[row] - self.keep
        if self.rules.clear_at_least == "batches":
            target = self._whole_batches(row, target)
        gain = sums.take(target, mode="clip") - self.freed
        # T7: falling short of `clear_at_least` cancels the whole pass.
        due &= (gain if self.scales[row] == 1 else gain * self.scales[row]) >= batch.clear_at_least
        target *= due
        self.freed = sums.take(np.maximum(self.cleared, target, out=self.cleared), mode="clip")

    def _whole_batches(self, row: int, target: Ints) -> Ints:
        """The rival reading of T7: stop after the last whole batch of `clear_at_least` tokens."""
        sums, at_least = self.plan.freed, self.batch.clear_at_least / self.scales[row]
        point = self.cleared.copy()
        for use in range(int(point.min()) + 1, int(target.max()) + 1):
            point = np.where(
                (point < use) & (use <= target) & (sums[use] - sums[point] >= at_least), use, point
            )
        return point


class _Summary:
    """What each config's last summary hides."""

    def __init__(self, plan: Plan, batch: Batch, shape: tuple[int, int]) -> None:
        self.plan, self.resent = plan, plan.resends
        self.out = Summaries(*np.zeros((2, *shape), np.int32), *np.zeros((2, *shape), np.bool_))
        # C1 (Q14): strictly above the trigger, unless calibrated otherwise.
        self.trigger = batch.compact_at - plan.what_if.rules.compacts_at_trigger
        self.whole: list[float] = (plan.layout.size + plan.fixed).tolist()
        self.scales: list[float] = plan.layout.scale.tolist()
        self.drops_thinking = bool(plan.dropped.any())
        self.position, self.uses, self.thoughts = np.zeros((3, shape[1]), np.intp)
        self.rest = np.zeros(shape[1])  # Hidden history that clearing could not have removed, at scale 1.
        self.summary = np.zeros(shape[1])

    def first_row(self) -> int:
        """The first row at which any config can have a summary."""
        plan = self.plan
        if plan.what_if.client_compact_at:
            return 0
        return min([_first(plan.size > self.trigger.min()), *plan.layout.summaries])

    def visible(self, row: int, absent: Ints) -> Floats:
        """Return the prompt that the model sees (C2), given the uses that are cleared or hidden."""
        plan = self.plan
        removed = self.rest + plan.freed.take(absent, mode="clip")
        if self.drops_thinking:
            removed += plan.freed_thinking.take(np.maximum(self.thoughts, plan.dropped[row]))
        if self.scales[row] != 1:
            removed = np.rint(removed * self.scales[row])
        return np.asarray(self.whole[row] - removed + self.summary)

    def honour_block(self, row: int) -> None:
        """Hide, in every config, all that comes before a `compaction` block in the history."""
        layout = self.plan.layout
        if (position := layout.summaries.get(row)) is not None:
            self._hide(slice(None), position, layout.tokens[layout.start : position].sum(), 0)

    def step(self, row: int, cleared: Ints, size: Floats) -> None:
        """Measure the request into `size`, and compact where it is due. C7: clearing has run first."""
        plan, layout, out = self.plan, self.plan.layout, self.out
        absent = np.maximum(cleared, self.uses)
        out.hidden[row], out.absent[row] = self.position, absent
        size[:] = self.visible(row, absent)
        due = out.by_server[row]
        if plan.can_compact[row]:
            np.greater(size, self.trigger, out=due)
        if (
            (threshold := plan.what_if.client_compact_at)
            and layout.call[row] >= 0
            and row + 1 < len(self.whole)
        ):
            # K2, K5: the SDK adds up all of the response's usage, and its output.
            later = layout.later_passes[row].prompt if row in layout.later_passes else 0
            out.by_client[row] = ~due & (size + (later + layout.output[row]) >= threshold)
            due = due | out.by_client[row]
        if np.count_nonzero(due):
            history = (layout.size[row] - layout.base[row]) / self.scales[row]
            summary = plan.what_if.summary_tokens + SUMMARY_FRAME_TOKENS
            self._hide(due.nonzero()[0], int(layout.end[row]), history, summary)

    def _hide(self, which: slice | Ints, position: int, history: float, summary: int) -> None:
        plan, layout = self.plan, self.plan.layout
        uses = plan.result_blocks.searchsorted(position)
        history -= plan.freed[uses]
        if self.drops_thinking:
            self.thoughts[which] = thoughts = layout.thoughts.block.searchsorted(position)
            history -= plan.freed_thinking[thoughts]
        self.position[which], self.uses[which] = position, uses
        self.rest[which], self.summary[which] = history, summary


def _first(reached: Bools) -> int:
    return int(reached.argmax()) if reached.any() else len(reached)
