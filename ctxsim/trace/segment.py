"""Cut a trace into unbroken contexts, and size each one's blocks and requests from their text.

A client's own compaction starts a new segment, because every config resets there. Server compaction
does not: it is undone, so its summary and the client's copy of the history count for nothing.
"""

from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np

from ctxsim.config import WhatIf
from ctxsim.models import Family, Model, get_model
from ctxsim.tokens import head_tokens
from ctxsim.trace.evidence import Evidence, gather_evidence, only_compacted
from ctxsim.trace.layout import Bools, Floats, Ints, Thoughts
from ctxsim.trace.model import Call, Kind, Trace
from ctxsim.trace.translate import Counted, translate
from ctxsim.trace.turns import number_turns

# The newer vocabulary needs about 30% more tokens for the same text (documented).
_TOKENS_PER_TEXT = {"3.0": 1.0, "4.7": 1.3, "4.8": 1.3}


class Segment(msgspec.Struct, dict=True):
    """One unbroken context, counted for the models that it is replayed on."""

    trace: Trace
    first_call: int
    calls: list[Call]
    models: list[Model]
    start: int
    ends: list[int]
    heads: list[float]  # Each request's size apart from its messages, as far as the log shows it.
    outputs: list[float]
    evidence: list[Evidence | None]
    # One entry for each block of the trace:
    kinds: Ints
    tokens: Floats
    clearable: Floats
    guessed: Bools
    undone: Bools  # The block is there only because of a compaction that is being undone.
    turn_at: Ints
    thoughts: Thoughts

    @cached_property
    def reports_thinking(self) -> bool:
        """Whether `applied_edits` tell which thinking went, where the log hides the config that did it."""
        reported = (
            call.recorded.cleared_thinking_turns and not self.trace.setups[call.setup].config.thinking
            for call in self.calls
            if call.recorded
        )
        return any(self.evidence) and not self.trace.starts_midway and any(reported)

    @property
    def output_is_estimated(self) -> bool:
        """Whether any request's output had to be counted from its text."""
        return not all(call.recorded and call.recorded.output_complete for call in self.calls)


def split_segments(trace: Trace, what_if: WhatIf, undo_summaries: bool) -> list[Segment]:
    """Return the segments of `trace`. Unless `undo_summaries`, recorded usage is ignored too."""
    kinds = np.array(trace.blocks.kind, np.intp)
    undone = np.zeros(len(kinds), np.bool_)
    firsts = [0]
    for index, (before, call) in enumerate(pairwise(trace.calls), 1):
        if call.start == before.start:
            continue
        start = trace.offsets[call.start]
        by_server = start < len(kinds) and kinds[start] == Kind.SUMMARY
        if undo_summaries and (by_server or what_if.undo_compaction):
            # All but the last message of the new history is the summary, or a copy of what came before.
            new = call.end if _ends_alike(trace, before, call) else max(call.end - 1, call.start + 1)
            undone[start : trace.offsets[new]] = True
        else:
            firsts.append(index)
    turn_at = number_turns(trace, np.where(undone, Kind.UNSEEN, kinds))
    return [
        _segment(trace, first, trace.calls[first:stop], kinds, turn_at, undone, what_if, undo_summaries)
        for first, stop in pairwise([*firsts, len(trace.calls)])
        if stop > first
    ]


def _ends_alike(trace: Trace, before: Call, call: Call) -> bool:
    """C8: a client that paused may put its newest messages back behind the summary."""
    tokens = trace.counts[get_model(call.model).family].tokens
    then, now = (tokens[trace.offsets[one.end - 1] : trace.offsets[one.end]] for one in (before, call))
    return only_compacted(before.recorded) and then == now


def _segment(
    trace: Trace,
    first_call: int,
    calls: list[Call],
    kinds: Ints,
    turn_at: Ints,
    undone: Bools,
    what_if: WhatIf,
    undo_summaries: bool,
) -> Segment:
    start, ends = trace.offsets[calls[0].start], [trace.offsets[call.end] for call in calls]
    if undo_summaries:
        undone[start + 1 : ends[-1]] |= kinds[start + 1 : ends[-1]] == Kind.SUMMARY
    as_run = [get_model(call.model) for call in calls]
    models = [get_model(what_if.model)] * len(calls) if what_if.model else as_run
    heads, text = _count_prompts(trace, calls, as_run, start)
    evidence: list[Evidence | None] = [None] * len(calls)
    if undo_summaries:
        evidence = gather_evidence(trace, calls, [prompt.tokens for prompt in text], what_if.rules)
    rates = [
        _TOKENS_PER_TEXT[new.family] / _TOKENS_PER_TEXT[old.family]
        for new, old in zip(models, as_run, strict=True)
    ]
    if what_if.model:
        logged, (heads, text) = text, _count_prompts(trace, calls, models, start)
        evidence = list(map(translate, evidence, logged, text, rates, strict=True))
    thinking = start + np.flatnonzero((kinds[start : ends[-1]] == Kind.THINKING) & ~undone[start : ends[-1]])
    segment = Segment(
        trace,
        first_call,
        calls,
        models,
        start,
        ends,
        heads,
        [],
        evidence,
        kinds,
        *_count_blocks(trace, models, ends),
        undone,
        turn_at,
        Thoughts(thinking, turn_at[thinking + 1]),
    )
    segment.outputs = _outputs(segment, rates)
    segment.tokens[undone] = segment.clearable[undone] = 0
    return segment


def _count_prompts(
    trace: Trace, calls: list[Call], models: list[Model], start: int
) -> tuple[list[float], list[Counted]]:
    """Return each call's head, and its whole prompt, from their text."""
    sums: dict[Family, list[float]] = {
        family: [0, *np.cumsum(trace.counted(family).tokens[start : trace.offsets[calls[-1].end]]).tolist()]
        for family in {model.family for model in models}
    }
    known: dict[tuple[int, str], float] = {}
    heads, prompts = [], []
    for call, model in zip(calls, models, strict=True):
        if (key := (call.setup, model.id)) not in known:
            known[key] = sum(head_tokens(trace.counts[model.family].heads[call.setup], model))
        heads.append(known[key])
        first, last = trace.offsets[call.start] - start, trace.offsets[call.end] - start
        prompts.append(Counted(known[key], sums[model.family], first, last))
    return heads, prompts


def _count_blocks(trace: Trace, models: list[Model], ends: list[int]) -> tuple[Floats, Floats, Bools]:
    """Size each block for the model that it was first sent to."""
    tokens, clearable = np.zeros((2, len(trace.blocks.kind)))
    guessed = np.zeros(len(tokens), np.bool_)
    for index, model in enumerate(models):
        if index == 0 or model.family != models[index - 1].family:
            counts, since = trace.counts[model.family], ends[index - 1] if index else 0
            tokens[since:], clearable[since:] = counts.tokens[since:], counts.clearable[since:]
            guessed[counts.guessed] = True
    return tokens, clearable, guessed


def _outputs(segment: Segment, rates: list[float]) -> list[float]:
    """Return each call's output, and size hidden thinking from it where the log has it whole."""
    trace, tokens = segment.trace, segment.tokens
    before = [0.0, *np.cumsum(np.where(_is_output(segment), tokens, 0)).tolist()]
    hidden: dict[int, list[int]] = {}
    for block in np.flatnonzero(segment.guessed & (segment.kinds == Kind.THINKING)).tolist():
        hidden.setdefault(trace.locate(block)[0], []).append(block)
    outputs = []
    for index, (call, rate) in enumerate(zip(segment.calls, rates, strict=True)):
        retried = index + 1 < len(rates) and segment.calls[index + 1].end == call.end
        replied = trace.roles[call.end : call.end + 1] == "a" and not retried
        counted = before[trace.offsets[call.end + 1]] - before[trace.offsets[call.end]] if replied else 0.0
        if not (recorded := call.recorded):
            outputs.append(counted)
            continue
        output = round(rate * sum(usage.output for usage in (recorded.usage, *recorded.later_passes)))
        outputs.append(output if recorded.output_complete else max(output, counted))
        if replied and recorded.output_complete and (blocks := hidden.get(call.end)):
            guess = sum(tokens[block] for block in blocks)
            actual = output - (counted - guess)
            if recorded.thinking_tokens:
                actual = rate * recorded.thinking_tokens
            if guess > 0 and actual > 0:
                for block in blocks:
                    change = round(tokens[block] * (actual / guess - 1))
                    tokens[block] += change
                    segment.clearable[block] = max(segment.clearable[block] + change, 0)
                    segment.guessed[block] = False
    return outputs


def _is_output(segment: Segment) -> Bools:
    """In a reply, a server tool's results and a summary are not billed as the request's output."""
    return np.asarray((segment.kinds != Kind.RESULT) & (segment.kinds != Kind.SUMMARY))
