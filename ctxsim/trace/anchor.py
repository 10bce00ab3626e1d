"""Fit a segment's counted sizes to its recorded ones, with any recorded editing undone.

Recorded usage gives each prompt's size exactly, so text counts only share each increase among the
blocks that caused it. A request without usage, or whose size a recorded edit hides, grows by its counts.
"""

import msgspec
import numpy as np

from ctxsim.config import Count, Rules
from ctxsim.models import get_model
from ctxsim.trace.layout import Floats, Ints
from ctxsim.trace.model import TINY_IN_BYTES, Kind
from ctxsim.trace.segment import Segment
from ctxsim.trace.turns import dropped_thoughts

MOST_ABOVE_COUNT = 1.1  # Growth beyond this multiple of a block's count is not in the block.
MOST_ABOVE_GUESS = 2.0  # Dense hidden thinking is undercounted by up to half.
NOISE_TOKENS = 200  # A shortfall this small is an error of counting, not lost history.
_SMALLEST_SCALE = 1e-200  # Keeps stored sizes finite in a log that shrinks over and over.


class Fit(msgspec.Struct):
    """The unedited sizes. See `layout` for how `scale` applies."""

    tokens: Floats  # For each block of the trace.
    clearable: Floats
    # For each call:
    head: list[float] = []  # Tools, system and frame, and any history from before the log.
    scale: list[float] = []
    unseen: list[float] = []  # Growth so far that no block accounts for, stored like a block's size.
    dropped: list[int] = []  # Thinking blocks that the recorded request left out.
    after_edit: list[bool] = []


def anchor(segment: Segment, rules: Rules) -> Fit:
    """Return the unedited sizes of `segment`."""
    return _Fitting(segment, rules).run()


class _Fitting:
    """The state of the walk along a segment's calls."""

    def __init__(self, segment: Segment, rules: Rules) -> None:
        self.segment = segment
        self.edges = [segment.start, *segment.ends]
        # What each call added: tokens counted from text, tokens guessed, and blocks being undone.
        self.exact = self._by_call(np.where(segment.guessed, 0, segment.tokens))
        self.guess = self._by_call(np.where(segment.guessed, segment.tokens, 0))
        self.undone = self._by_call(segment.undone.astype(np.float64))
        self.thoughts: list[int] = segment.thoughts.block.tolist()
        self.due_to_drop: list[int] = _recorded_drops(segment, rules).tolist()
        self.thought_sums = [0.0]
        self.factors: list[tuple[float, float]] = []  # For each call's exact and guessed blocks.
        self.hidden_head = 0.0  # The part of the head that the log does not show.
        self.history = 0.0
        self.unseen = 0.0
        self.scale = 1.0
        self.restored = 0.0  # What recorded editing has removed so far.
        self.dropped = 0

    def _by_call(self, values: Floats) -> list[float]:
        sums: list[float] = np.diff(np.concatenate(([0], np.cumsum(values)))[self.edges]).tolist()
        return sums

    def run(self) -> Fit:
        segment = self.segment
        fit = Fit(segment.tokens, segment.clearable)
        first = next((index for index, seen in enumerate(segment.evidence) if seen), -1)
        opening = self._open(first) if first >= 0 else 1.0
        adrift = False  # No exact size has shown yet what the last edit removed.
        for index in range(len(segment.calls)):
            dropped_before = self.dropped
            if index and segment.models[index].family != segment.models[index - 1].family:
                self._change_vocabulary(index)
            edited = index > 0 and self._was_edited(index)
            if index <= first or edited or adrift or not segment.evidence[index]:
                self.dropped = self.due_to_drop[index]
                factor = opening if index <= first else 1.0
                self._add(index, factor, factor)
                if seen := segment.evidence[index]:
                    self.restored = self._size(index) - seen.prompt
                recorded = segment.calls[index].recorded
                adrift = (edited or adrift) and (recorded is None or recorded.summed)
            else:
                self._step(index)
            fit.head.append(segment.heads[index] + self.hidden_head)
            fit.scale.append(self.scale)
            fit.unseen.append(self.unseen)
            fit.dropped.append(self.dropped)
            lost = self.thoughts[dropped_before : self.dropped]
            fit.after_edit.append(edited or any(block < self.edges[index] for block in lost[:1]))
        span = slice(segment.start, segment.ends[-1])
        factors = np.repeat(np.array(self.factors), np.diff(self.edges), axis=0)
        by_block = np.where(segment.guessed[span], factors[:, 1], factors[:, 0])
        scale = np.repeat(fit.scale, np.diff(self.edges))
        fit.tokens[span] *= by_block / scale
        fit.clearable[span] = np.rint(fit.clearable[span] * by_block) / scale
        return fit

    def _open(self, first: int) -> float:
        """Find the hidden head from the first recorded size. Return the factor for the blocks up to it."""
        segment = self.segment
        seen, call = segment.evidence[first], segment.calls[first]
        assert seen and call.recorded
        span = slice(segment.start, segment.ends[first])
        counted = (
            segment.tokens[span].sum() - segment.clearable[self.thoughts[: self.due_to_drop[first]]].sum()
        )
        if call.recorded.cleared_tool_uses or segment.undone[span].any():
            if call.whole:
                return 1.0
            counted -= self._removed_before_log(span, call.recorded.cleared_tool_uses)
        head = segment.heads[first]
        factor = min(seen.prompt / max(head + counted, 1), MOST_ABOVE_COUNT if call.whole else 1.0)
        self.hidden_head = float(seen.prompt - head - factor * counted)
        return float(factor)

    def _removed_before_log(self, span: slice, cleared_uses: int) -> float:
        """Estimate what the server had already removed from the first recorded request."""
        segment = self.segment
        summaries = np.flatnonzero(segment.undone[span])
        cut = int(summaries[-1]) if len(summaries) else 0
        tiny = np.array(segment.trace.blocks.flags[span], np.intp) & TINY_IN_BYTES
        cleared = np.flatnonzero((segment.kinds[span] == Kind.RESULT) & (tiny == 0))[:cleared_uses]
        return float(
            segment.tokens[span][:cut].sum() + segment.clearable[span][cleared[cleared >= cut]].sum()
        )

    def _was_edited(self, index: int) -> bool:
        before, call = self.segment.calls[index - 1 : index + 1]
        uses_before = before.recorded.cleared_tool_uses if before.recorded else 0
        cleared = call.recorded is not None and call.recorded.cleared_tool_uses != uses_before
        return cleared or call.client_cleared or self.undone[index] > 0

    def _change_vocabulary(self, index: int) -> None:
        segment = self.segment
        old, new = (
            sum(segment.trace.counts[model.family].tokens[segment.start : segment.ends[index - 1]])
            for model in segment.models[index - 1 : index + 1]
        )
        ratio = new / old if old and new else 1.0
        self.scale *= ratio
        self.hidden_head *= ratio
        self.restored *= ratio

    def _size(self, index: int) -> float:
        """The unedited prompt so far, less the thinking that the recorded request left out."""
        kept = self.history + self.unseen - self.thought_sums[self.dropped]
        return self.segment.heads[index] + self.hidden_head + self.scale * kept

    def _step(self, index: int) -> None:
        """Share one recorded increase among the blocks that came with it."""
        segment = self.segment
        seen = segment.evidence[index]
        assert seen
        exact, guess = self.exact[index], self.guess[index]
        growth = seen.prompt + self.restored - self._size(index)
        read_to = segment.ends[seen.read_from] if seen.read_from >= 0 and seen.read_tokens >= 0 else 0
        growth += self._drop_thinking(index, growth, read_to)
        before = segment.evidence[index - 1]
        read_it_all = seen.read_from == index - 1 and seen.read_tokens >= 0
        prefix_held = read_it_all and before is not None and before.uncached <= NOISE_TOKENS
        if growth < exact / 2 - NOISE_TOKENS and not prefix_held:
            self._shrink(index, exact + guess - growth)
            self._add(index, 1.0, 1.0)
        else:
            for_guess = min(max(growth - exact, 0), MOST_ABOVE_GUESS * guess)
            factor = min(max(growth - for_guess, 0) / exact, MOST_ABOVE_COUNT) if exact > 0 else 1.0
            self._add(index, factor, for_guess / guess if guess > 0 else 1.0)
        self.unseen += (seen.prompt + self.restored - self._size(index)) / self.scale

    def _drop_thinking(self, index: int, growth: float, read_to: int) -> float:
        """Drop the thinking that the rules drop here, and return what that adds to the growth.

        A log that hides its config may have kept thinking that the model's default drops. Then the
        cache is read past that thinking, or the prompt fails to shrink, and the log wins.
        """
        due = self.due_to_drop[index]
        if due == self.dropped:
            return 0.0
        known = min(due, len(self.thought_sums) - 1)
        old = self.scale * (self.thought_sums[known] - self.thought_sums[self.dropped])
        new = float(self.segment.clearable[self.thoughts[known:due]].sum())
        if due > self.dropped and not (self.segment.calls[index].whole or self.segment.reports_thinking):
            did_not_shrink = growth > self.exact[index] + self.guess[index] - (old + new) / 2 + NOISE_TOKENS
            if did_not_shrink or read_to > self.thoughts[self.dropped]:
                return 0.0
        self.dropped = due
        return old + new

    def _shrink(self, index: int, lost: float) -> None:
        """Take an unexplained drop out of all history above the head, by one ratio."""
        known = min(self.dropped, len(self.thought_sums) - 1)
        history = self.scale * (self.history + self.unseen - self.thought_sums[known])
        head = self.segment.heads[index] + self.hidden_head
        in_head = history <= lost < head  # More went than there was history: tools or system changed.
        shrinks = history > 0 and not in_head and self.scale > _SMALLEST_SCALE
        ratio = max(1 - lost / history, 0.01) if shrinks else 1.0
        self.scale *= ratio
        self.hidden_head -= min(lost - history * (1 - ratio), head)

    def _add(self, index: int, factor: float, guess_factor: float) -> None:
        segment = self.segment
        self.factors.append((factor, guess_factor))
        self.history += (self.exact[index] * factor + self.guess[index] * guess_factor) / self.scale
        sums = self.thought_sums
        while (
            len(sums) <= len(self.thoughts) and (block := self.thoughts[len(sums) - 1]) < segment.ends[index]
        ):
            freed = segment.clearable[block].item() * (guess_factor if segment.guessed[block] else factor)
            sums.append(sums[-1] + round(freed) / self.scale)


def _recorded_drops(segment: Segment, rules: Rules) -> Ints:
    """Return the thinking blocks that each call's own config, or else its model (H4), drops."""
    if segment.reports_thinking:
        reported = [call.recorded.cleared_thinking_turns if call.recorded else 0 for call in segment.calls]
        turn_number = np.unique(segment.thoughts.turn, return_inverse=True)[1]
        sent = np.searchsorted(segment.thoughts.block, segment.ends)
        return np.asarray(np.minimum(np.searchsorted(turn_number, np.maximum.accumulate(reported)), sent))
    keeps: list[int] = []  # 0 keeps all.
    for call in segment.calls:
        edit = segment.trace.setups[call.setup].config.thinking
        keep = edit.keep if edit else None
        by_default = 0 if get_model(call.model).keeps_thinking else 1
        keeps.append(keep.value if isinstance(keep, Count) else 0 if keep == "all" else by_default)
    dropped = np.zeros(len(keeps), np.intp)
    for turns in set(keeps) - {0}:
        due = dropped_thoughts(
            segment.thoughts, segment.turn_at[segment.ends], turns, rules.every_turn_takes_a_slot
        )
        dropped = np.where(np.array(keeps) == turns, due, dropped)
    return dropped
