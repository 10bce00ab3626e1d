"""Lay a trace out for the engine, under a scenario's what-ifs."""

import numpy as np

from ctxsim.config import Cache, WhatIf
from ctxsim.models import LARGEST_WINDOW_TOKENS, get_model
from ctxsim.tokens import memory_tool_tokens, tail_tokens
from ctxsim.trace.anchor import Fit, anchor
from ctxsim.trace.evidence import Evidence, only_compacted, split_usage
from ctxsim.trace.layout import Caching, Floats, Ints, LaterPasses, Layout, Uses
from ctxsim.trace.marks import Marker, Sizes
from ctxsim.trace.model import Kind, Trace
from ctxsim.trace.segment import Segment, split_segments
from ctxsim.trace.turns import dropped_thoughts
from ctxsim.transcripts.model import Usage

# What a summary keeps in a log that starts mid-conversation and never shows its stable prefix.
ASSUMED_BASE_TOKENS = 20_000
_KEPT_LAYOUTS = 8


def lay_out(trace: Trace, what_if: WhatIf, *, undo_summaries: bool = True) -> list[Layout]:
    """Return one layout for each unbroken context of `trace`.

    With `undo_summaries` false, `compaction` blocks stand as they were sent and sizes come from the text.
    """
    rules = what_if.rules  # Scenarios that differ in nothing that is used here share their layouts.
    key = (
        (what_if.model, what_if.cache, what_if.memory_tool, what_if.undo_compaction, what_if.prices),
        (
            rules.stops,
            rules.warning_tokens,
            rules.warning_from,
            rules.every_turn_takes_a_slot,
            undo_summaries,
        ),
    )
    if key not in trace.memo:
        layouts: list[Layout] = []
        for segment in split_segments(trace, what_if, undo_summaries):
            first_base = float(layouts[0].base[0]) if layouts else None
            layouts.append(_layout(segment, what_if, first_base, undo_summaries))
        if len(trace.memo) >= _KEPT_LAYOUTS:
            trace.memo.clear()
        trace.memo[key] = layouts
        return layouts
    return list(trace.memo[key])


def _layout(segment: Segment, what_if: WhatIf, first_base: float | None, undo_summaries: bool) -> Layout:
    trace, start = segment.trace, segment.start
    fit = anchor(segment, what_if.rules)
    end, call = _rows(segment, what_if.rules.stops == "result")
    rows = np.flatnonzero(call >= 0)
    # A stop at which the log has no request is measured as part of the next request.
    step = np.searchsorted(rows, np.arange(len(call)))
    before = np.concatenate((np.zeros(start + 1), np.cumsum(fit.tokens[start : segment.ends[-1]])))
    unseen = np.array([0.0, *fit.unseen])[step + (call >= 0)]
    added = _memory_tokens(segment) if what_if.memory_tool else 0
    head, scale = np.array(fit.head)[step] + added, np.array(fit.scale)[step]
    size = np.rint(head + scale * (before[end] + unseen))
    stable, base = _find_base(segment, fit, first_base)
    base_by_row = np.rint(np.minimum(head, base + added))
    family = segment.models[0].family
    after_result = np.concatenate(([False], segment.kinds == Kind.RESULT))
    tail = np.where(after_result, float(tail_tokens(family, True)), float(tail_tokens(family, False)))
    sizes = Sizes(
        size[rows].tolist(),
        base_by_row[rows].tolist(),
        fit.scale,
        rows.tolist(),
        fit.after_edit,
        before.tolist(),
        tail.tolist(),
        stable and stable + added,
        added,
    )
    marker = Marker(segment, sizes, what_if.cache)
    caching: list[Caching | None] = [None] * len(call)
    billed = np.zeros(len(call), np.bool_)
    later_passes = {}
    for index, (row, request) in enumerate(zip(sizes.row, segment.calls, strict=True)):
        caching[row] = sent = marker.caching(index)
        billed[row] = request.billed
        if _resumes(segment, index) and (paused := caching[pause := sizes.row[index - 1]]):
            # With the compaction undone, only this one is sent, and it finds the cache as the other did.
            sent.read, sent.marks = paused.read, sent.marks or paused.marks
            call[pause], billed[pause], caching[pause] = -1, False, None
        if (seen := segment.evidence[index]) and seen.later_passes:
            later_passes[row] = _later_passes(seen, what_if.cache)
    models = [segment.models[index].priced(what_if.prices) for index in step.tolist()]
    opening = segment.evidence[0]
    return Layout(
        trace=trace,
        start=start,
        tokens=fit.tokens,
        clearable=fit.clearable,
        undone=segment.undone,
        uses=_uses(segment),
        thoughts=segment.thoughts,
        call=np.where(call >= 0, call + segment.first_call, -1),
        billed=billed,
        end=end,
        turn=segment.turn_at[end],
        size=size,
        base=base_by_row,
        unlogged=np.rint(head) - base_by_row,
        scale=scale,
        tail=tail[end],
        output=np.where(call >= 0, np.array(segment.outputs, np.float64)[step], 0),
        dropped_by_default=_dropped_by_default(segment, fit, end, step),
        window=_windows(segment)[step],
        models=models,
        caching=caching,
        later_passes=later_passes,
        summaries={} if undo_summaries else _summaries(segment, end),
        warm_tokens=min(opening.read_tokens, stable or 0) if opening else 0,
        assumptions=[*_assumptions(segment), *marker.assumptions],
    )


def _resumes(segment: Segment, index: int) -> bool:
    """Say whether a call asks for the reply that the one before it put off, to fetch a summary (C8, C10)."""
    if not index or not only_compacted(segment.calls[index - 1].recorded):
        return False
    paused, call = segment.calls[index - 1 : index + 1]
    trace = segment.trace
    replies = (m for m in range(paused.end, call.end) if trace.roles[m] == "a")
    answered = any(segment.tokens[trace.offsets[m] : trace.offsets[m + 1]].any() for m in replies)
    return paused.billed == call.billed and not answered


def _later_passes(seen: Evidence, cache: Cache | None) -> LaterPasses:
    """Split the passes around server tools into the prompt that they send again and what the tools add."""
    usage = seen.later_passes
    assert usage
    again = min(round(seen.later_count * seen.prompt), usage.prompt)
    if cache == "off":
        usage = Usage(usage.prompt)
    elif cache and usage.uncached == usage.prompt:  # With caching on, the server marks its own results.
        usage = Usage(cache_read=again, cache_write=usage.prompt - again)
    return LaterPasses(seen.prompt, *split_usage(usage, again, usage.cache_read))


def _memory_tokens(segment: Segment) -> int:
    trace, model, call = segment.trace, segment.models[0], segment.calls[0]
    hides_tools = bool(trace.tools) and not call.whole
    if hides_tools and "memory" in trace.tools:
        return 0
    head = trace.counts[model.family].heads[call.setup]
    return memory_tool_tokens(head, model, calls_tools=hides_tools)


def _rows(segment: Segment, after_each_result: bool) -> tuple[Ints, Ints]:
    """Return each row's position, and its call within the segment or -1."""
    trace, start, last = segment.trace, segment.start, segment.ends[-1]
    messages = range(segment.calls[0].start + 1, segment.calls[-1].end)
    # T2: the server replays its rule at the end of each user turn that has been answered.
    stops = {trace.offsets[m] for m in messages if trace.roles[m] == "a" and trace.roles[m - 1] != "a"}
    if after_each_result:
        results = (start + np.flatnonzero(segment.kinds[start:last] == Kind.RESULT)).tolist()
        stops.update(block + 1 for block in results if trace.roles[trace.locate(block)[0]] == "u")
    unsent = sorted(stops.difference(segment.ends))
    end = np.array([*segment.ends, *unsent], np.intp)
    order = np.argsort(end, kind="stable")
    return end[order], np.where(order < len(segment.ends), order, -1)


def _find_base(segment: Segment, fit: Fit, first_base: float | None) -> tuple[float | None, float]:
    """Return the largest recorded read inside the base, and the most that a summary keeps."""
    midway = first_base is None and segment.trace.starts_midway
    limit = fit.head[0] if first_base is None else min(first_base, fit.head[0])
    # A warm read at the start of a log that opens mid-conversation covers history too.
    evidence = segment.evidence[1:] if midway else segment.evidence
    reads = [seen.read_tokens for seen in evidence if seen and seen.read_from < 0 < seen.read_tokens <= limit]
    stable = max(reads, default=None)
    if segment.calls[0].whole:
        return stable, np.inf
    if midway:
        return stable, stable or max(ASSUMED_BASE_TOKENS, segment.heads[0])
    return stable, np.inf if first_base is None else first_base


def _uses(segment: Segment) -> Uses:
    blocks, span = segment.trace.blocks, slice(segment.start, segment.ends[-1])
    found = np.flatnonzero((segment.kinds[span] == Kind.RESULT) & ~segment.undone[span])
    offset, tool, flags = (
        np.array(column[span], np.intp)[found] for column in (blocks.call_offset, blocks.tool, blocks.flags)
    )
    result = found + segment.start
    # A call from before this context is not in the prompt, so it has no input to clear.
    return Uses(result, np.where(result - offset < segment.start, result, result - offset), tool, flags)


def _dropped_by_default(segment: Segment, fit: Fit, end: Ints, step: Ints) -> Ints:
    if not len(segment.thoughts.block):
        return np.zeros(len(end), np.intp)
    most = []
    for call, model, recorded in zip(segment.calls, segment.models, fit.dropped, strict=True):
        edited = segment.trace.setups[call.setup].config.thinking or segment.reports_thinking
        shows_default = not (edited or get_model(call.model).keeps_thinking)
        most.append(0 if model.keeps_thinking else recorded if shows_default else len(segment.thoughts.block))
    by_rule = dropped_thoughts(segment.thoughts, segment.turn_at[end], 1, every_turn_takes_a_slot=False)
    return np.asarray(np.minimum(by_rule, np.array(most)[step]))


def _windows(segment: Segment) -> Floats:
    """Return each call's window. A recorded prompt above the listed one shows that a larger was in use."""
    larger = {
        model.id
        for call, model, seen in zip(segment.calls, segment.models, segment.evidence, strict=True)
        if seen and seen.prompt > model.window_tokens and model.id == get_model(call.model).id
    }
    windows = [
        LARGEST_WINDOW_TOKENS if model.id in larger else model.window_tokens for model in segment.models
    ]
    return np.array(windows, np.float64)


def _summaries(segment: Segment, end: Ints) -> dict[int, int]:
    blocks = segment.start + np.flatnonzero(segment.kinds[segment.start : segment.ends[-1]] == Kind.SUMMARY)
    return dict(zip(np.searchsorted(end, blocks, "right").tolist(), blocks.tolist(), strict=True))


def _assumptions(segment: Segment) -> list[str]:
    unmeasured = not any(segment.evidence)
    notes = {
        "Requests without recorded usage are sized by counting their text.": not all(segment.evidence),
        "A log with neither usage nor whole requests is counted without the system prompt or tool "
        "definitions that it leaves out, so its real prompts were larger.": unmeasured
        and not segment.calls[0].whole,
        "Output that a log leaves incomplete is estimated from the text.": segment.output_is_estimated,
        "The client's own compactions happen in every scenario. A summarising call that the log "
        "leaves out is billed in none.": segment.first_call > 0,
        "Where usage adds up several passes around server tools, the prompt's own size is estimated. "
        "The further passes count in totals and costs.": any(
            call.recorded and call.recorded.summed for call in segment.calls
        ),
        "Requests without times never outlive the cache's TTL.": any(
            call.seconds is None for call in segment.calls[1:]
        ),
    }
    return [note for note, holds in notes.items() if holds]
