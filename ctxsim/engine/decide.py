"""The kernel: replay the server's clearing and compaction, stop by stop, for many configs at once.

Matrices have one row per stop and one column per config. A call to numpy costs as much as a thousand cells,
so all that does not hang on the stop before is worked out for many stops at once. The cache and prices come
later.
"""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctxsim.engine.batch import Batch
from ctxsim.engine.plan import SUMMARY_FRAME_TOKENS, Plan
from ctxsim.trace.layout import Bools, Floats, Ints

Indices = NDArray[np.int32]

_BLOCK_CELLS = 1 << 15  # Few enough to stay in the processor's cache.
_LOOKAHEAD_CELLS = 64  # Worked out on the guess that no summary comes, and wasted if one does.


class Summaries(msgspec.Struct, dict=True):
    """What compaction did."""

    hidden: Indices  # The position before which a summary hides the history, as the request arrives.
    absent: Indices  # Uses that are cleared or hidden.
    by_server: Bools  # The request is compacted before it is answered (C1).
    by_client: Bools  # The SDK compacts after the answer (K2).

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """The row and the column of each compaction."""
        row, column = np.divmod(np.flatnonzero(self.by_server | self.by_client), self.hidden.shape[1])
        return row, column


class Decisions(msgspec.Struct):
    """How far editing has got at each stop."""

    cleared: Indices  # The oldest this many countable uses are cleared.
    level: Floats  # What the clearing trigger measured, in its own unit, for the batch's first config alone.
    warned: Bools  # M2: the server appends its warning.
    size: Floats  # The prompt after clearing, before any new summary and without the warning.
    summaries: Summaries | None

    def columns(self, which: Ints) -> Decisions:
        """Return the decisions of some of the configs."""

        def taken(parts: Iterable[Any]) -> list[Any]:
            return [part.take(which, axis=1, mode="clip") for part in parts]

        cleared, warned, size = taken((self.cleared, self.warned, self.size))
        summaries = self.summaries and Summaries(*taken(msgspec.structs.astuple(self.summaries)))
        return Decisions(cleared, self.level, warned, size, summaries)


def decide(plan: Plan, batch: Batch) -> Decisions:
    """Replay `plan` under each config of `batch`."""
    count, _ = shape = len(plan.size), len(batch.index)
    out = Decisions(
        np.empty(shape, np.int32), np.empty(count), np.empty(shape, np.bool_), np.empty(shape), None
    )
    clearing = _Clearing(plan, batch, out)
    summary = _Summary(plan, batch, out) if plan.summarises else None
    row = summary.first_row if summary else count
    # C7: unless the client drops what a summary hides, clearing never depends on compaction.
    independent = plan.resends or not plan.policy.clears
    clearing.run(count if independent else row)
    if summary:
        summary.out.absent[:row] = out.cleared[:row]
        while row < count:
            rows = summary.begin(row)
            if not independent:
                clearing.advance(rows, summary)
            row = summary.advance(rows)
        out.summaries = summary.out
        out.warned &= ~summary.out.by_server  # M2: no warning comes with a summary (assumed).
    return out


class _Clearing:
    """Moves each config's clearing point."""

    def __init__(self, plan: Plan, batch: Batch, out: Decisions) -> None:
        rules = self.rules = plan.what_if.rules
        self.plan, self.batch, self.out = plan, batch, out
        self.keep = batch.keep if rules.keep_zero_clears_newest else np.maximum(batch.keep, 1)  # T4
        self.unedited = plan.uses.astype(np.float64) if plan.policy.counts_uses else plan.size
        self.dropped = plan.dropped  # The thinking that the level is without.
        if not (plan.policy.counts_uses or rules.trigger_sees_thinking_cleared):  # H6
            self.dropped, sums = np.minimum(plan.layout.dropped_by_default, plan.dropped), plan.freed_thinking
            self.unedited = plan.size - np.rint(plan.layout.scale * (sums[self.dropped] - sums[plan.dropped]))

    def run(self, stop: int) -> None:
        """Decide the rows before `stop`."""
        out, first = self.out, _first(self.unedited[:stop] > self.batch.trigger.min())
        out.cleared[:first] = 0
        self._measure(slice(first), self.unedited[:first, None] * self.plan.policy.clears)
        out.size[:first] = self.plan.size[:first, None]
        height = max(_BLOCK_CELLS // len(self.keep), 1)
        for row in range(first, stop, height):
            self.advance(slice(row, min(row + height, stop)))

    def advance(self, rows: slice, unsent: _Summary | None = None) -> None:
        """Decide `rows`, in which the client no longer sends what is `unsent`."""
        plan, out, counts_uses = self.plan, self.out, self.plan.policy.counts_uses
        shape = rows.stop - rows.start + 1, len(self.keep)  # The state before each row, and after the last.
        points, freed = np.empty(shape, np.intp), np.empty(shape)
        points[0] = out.cleared[rows.start - 1] if rows.start else 0
        # T3 (inferred for tokens): the level is the edited one.
        level, edited = self.unedited[rows, None], self.rules.trigger_level == "edited"
        if unsent:
            np.maximum(points[0], unsent.uses, out=points[0])
            if not counts_uses:  # What is hidden counts as cleared below, so here it must not.
                level = unsent.visible(rows, 0 if edited else unsent.uses, self.dropped)
            elif not edited:
                level = level - unsent.uses
        self._clear(rows, level, points, freed)
        out.cleared[rows] = points[1:]
        np.subtract(plan.size[rows, None], _scaled(plan, rows, freed[1:]), out=out.size[rows])
        removed = 0 if not edited else points[:-1] if counts_uses else _scaled(plan, rows, freed[:-1])
        self._measure(rows, level - removed)

    def _measure(self, rows: slice, level: Floats) -> None:
        """Note the level. M2: the warning comes just under the trigger, and so never with a clear."""
        self.out.level[rows] = level[:, 0]
        warned = np.less_equal(level, self.batch.trigger, out=self.out.warned[rows])
        warned &= level >= self.rules.warning_from * self.batch.trigger

    def _clear(self, rows: slice, level: Floats, points: Ints, freed: Floats) -> None:
        """Fill in `points` from the first on, and what each has `freed`.

        Each condition of a pass is put as the most that the passes before it may have removed.
        """
        plan, batch, sums = self.plan, self.batch, self.plan.freed
        # T4: a pass takes all but the newest `keep`, and does not stop once under the trigger.
        targets = plan.uses[rows, None] - self.keep
        # T7: falling short of `clear_at_least` cancels the whole pass.
        in_batches = self.rules.clear_at_least == "batches"
        most_freed = sums.take(targets, mode="clip")
        most_freed -= -np.inf if in_batches else _unscaled(plan, rows, batch.clear_at_least)
        # T3: the level must be strictly above the trigger. It is rounded to a whole number.
        room, most_uses = (level - 0.5) - batch.trigger, None
        if self.rules.trigger_level != "edited":
            most_freed[room < 0] = -np.inf
        elif plan.policy.counts_uses:
            most_uses = room
        else:
            np.minimum(most_freed, _unscaled(plan, rows, room), out=most_freed)
        point = points[0]
        for step, target in enumerate(targets):
            due = sums.take(point, out=freed[step], mode="clip") <= most_freed[step]
            if most_uses is not None:
                due &= point <= most_uses[step]
            target *= due
            if in_batches:
                target = self._whole_batches(rows.start + step, point, target)
            point = np.maximum(point, target, out=points[step + 1])
        sums.take(point, out=freed[-1], mode="clip")

    def _whole_batches(self, row: int, point: Ints, target: Ints) -> Ints:
        """The rival reading of T7: stop after the last whole batch of `clear_at_least` tokens."""
        sums, at_least = self.plan.freed, self.batch.clear_at_least / self.plan.layout.scale[row]
        for use in range(int(point.min()) + 1, int(target.max()) + 1):
            point = np.where(
                (point < use) & (use <= target) & (sums[use] - sums[point] >= at_least), use, point
            )
        return point


class _Summary:
    """What each config's last summary hides."""

    def __init__(self, plan: Plan, batch: Batch, decisions: Decisions) -> None:
        layout, shape = plan.layout, decisions.size.shape
        self.plan, self.decisions = plan, decisions
        self.out = Summaries(*np.zeros((2, *shape), np.int32), *np.zeros((2, *shape), np.bool_))
        # C1 (Q14): strictly above the trigger, unless calibrated otherwise.
        self.trigger = batch.compact_at - plan.what_if.rules.compacts_at_trigger
        self.drops_thinking = bool(plan.dropped.any())
        self.position, self.uses, self.thoughts = np.zeros((3, shape[1]), np.int32)
        self.rest = np.zeros(shape[1])  # Hidden history that clearing could not have removed, at scale 1.
        self.summary = np.zeros(shape[1])
        self.has_unlogged = bool(layout.unlogged.any())
        self.block_rows = [*sorted(layout.summaries), shape[0]]
        largest = plan.size - np.rint(layout.scale * plan.freed.min())  # A placeholder can be the longer.
        self.first_row = min(_first(largest > self.trigger.min()), self.block_rows[0])
        self.client_trigger = None
        if threshold := plan.what_if.client_compact_at:
            # K2, K5: the SDK adds up all of the response's usage, and its output.
            self.client_trigger = np.where(layout.call >= 0, threshold - layout.output, np.inf)
            for row, passes in layout.later_passes.items():
                self.client_trigger[row] -= passes.again.prompt + passes.added.prompt
            self.client_trigger[-1], self.first_row = np.inf, 0

    def visible(self, rows: slice, absent: Indices | int, dropped: Ints) -> Floats:
        """Return the prompt behind a summary (C2), without the `absent` uses and the `dropped` thinking."""
        plan = self.plan
        removed = self.rest + plan.freed.take(absent, mode="clip")
        if self.drops_thinking:
            gone, sums = np.maximum(self.thoughts, dropped[rows, None]), plan.freed_thinking
            removed = removed + (sums.take(gone) - sums[plan.dropped[rows, None]])
        size: Floats = plan.size[rows, None] - _scaled(plan, rows, removed) + self.summary
        if self.has_unlogged:
            size -= plan.layout.unlogged[rows, None] * (self.position > 0)
        return size

    def begin(self, row: int) -> slice:
        """Honour a `compaction` block that arrives at `row`, and return the rows to decide next."""
        layout = self.plan.layout
        if (position := layout.summaries.get(row)) is not None:
            self._hide(slice(None), position, layout.tokens[layout.start : position].sum(), 0)
        ahead = max(_LOOKAHEAD_CELLS // len(self.trigger), 1)
        return slice(row, min(row + ahead, self.block_rows[bisect_right(self.block_rows, row)]))

    def advance(self, rows: slice) -> int:
        """Decide `rows` up to the first that is compacted, and return the next. C7: clearing came first."""
        plan, layout, out = self.plan, self.plan.layout, self.out
        absent = np.maximum(self.decisions.cleared[rows], self.uses, out=out.absent[rows])
        out.hidden[rows] = self.position
        size = self.decisions.size[rows] = self.visible(rows, absent, plan.dropped)
        due = np.greater(size, self.trigger, out=out.by_server[rows])
        due &= plan.can_compact[rows, None]
        if self.client_trigger is not None:
            out.by_client[rows] = ~due & (size >= self.client_trigger[rows, None])
            due = due | out.by_client[rows]
        step, column = divmod(int(due.argmax()), due.shape[1])
        if not due[step, column]:
            return int(rows.stop)
        row: int = rows.start + step
        history = (layout.size[row] - layout.base[row] - layout.unlogged[row]) / layout.scale[row]
        summary = plan.what_if.summary_tokens + SUMMARY_FRAME_TOKENS
        self._hide(due[step].nonzero()[0], int(layout.end[row]), history, summary)
        return row + 1

    def _hide(self, which: slice | Ints, position: int, history: float, summary: int) -> None:
        plan, layout = self.plan, self.plan.layout
        uses = plan.result_blocks.searchsorted(position)
        history -= plan.freed[uses]
        if self.drops_thinking:
            self.thoughts[which] = thoughts = layout.thoughts.block.searchsorted(position)
            history -= plan.freed_thinking[thoughts]
        self.position[which], self.uses[which] = position, uses
        self.rest[which], self.summary[which] = history, summary


def _scaled(plan: Plan, rows: slice, tokens: Floats) -> Floats:
    """Return what `tokens`, at scale 1, come to in each of `rows`."""
    return np.rint(tokens * plan.layout.scale[rows, None]) if plan.shrinks else tokens


def _unscaled(plan: Plan, rows: slice, tokens: Floats) -> Floats:
    """Return `tokens`, as they stand in each of `rows`, at scale 1."""
    return tokens / plan.layout.scale[rows, None] if plan.shrinks else tokens


def _first(reached: Bools) -> int:
    return int(reached.argmax()) if reached.any() else len(reached)
