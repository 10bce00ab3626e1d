"""Predict each hidden record of a thread, and set the prediction beside the record."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ctxsim.analysis.verify import hide
from ctxsim.config import Cache, Rules, WhatIf
from ctxsim.engine import RequestResult, Result
from ctxsim.engine.breaks import Cause
from ctxsim.engine.recorded import as_recorded
from ctxsim.trace.model import Kind, Trace
from ctxsim.transcripts.model import Recorded, Usage

TOLERANCE = 0.02


class Pair[T](msgspec.Struct, frozen=True):
    """A record and its prediction."""

    recorded: T
    predicted: T


class Edits(msgspec.Struct, frozen=True):
    """What the server did to a request. The counts are cumulative (T10)."""

    cleared_tool_uses: int
    cleared_thinking_turns: int
    compacted: bool


class CacheTrial(msgspec.Struct, frozen=True):
    """A request's cache read. The baseline is the guess that it reads the whole previous prompt."""

    recorded: int
    predicted: int
    baseline: int
    missed: Pair[bool]  # The read falls short of what both this request and the last cached.
    cause: Cause | None  # Of the predicted miss, or else of the recorded one.


class Bill(msgspec.Struct, frozen=True):
    """Dollars as recorded, with the cache split predicted, and with the baseline's. None if unpriced."""

    recorded: float | None
    predicted: float | None
    baseline: float | None


class Trial(msgspec.Struct, frozen=True):
    """One request. A part is None where the log has no such record, or where it was given."""

    thread: int
    index: int
    id: str | None
    input_tokens: Pair[int] | None
    cache_read_input_tokens: CacheTrial | None
    edits: Pair[Edits] | None
    cost_usd: Bill | None


class _Replays(NamedTuple):
    """A thread's requests by index, under each thing hidden."""

    sizes: dict[int, RequestResult]
    cache: dict[int, RequestResult]
    edits: dict[int, RequestResult]
    recorded: dict[int, RequestResult]
    baseline: dict[int, RequestResult]


def is_close(predicted: float, recorded: float) -> bool:
    """Say whether a prediction is within the tolerance."""
    return abs(predicted - recorded) <= TOLERANCE * recorded


def try_trace(trace: Trace, rules: Rules, thread: int = 0) -> list[Trial]:
    """Return a trial for each billed request that has recorded usage."""
    if not any(call.recorded for call in trace.calls):
        return []
    what_if, unsized = _given(trace, rules), hide.without_sizes(trace)
    configured = any(setup.config for setup in trace.setups)
    # Where whole requests show the summaries that were sent, those stand in place of simulated ones.
    undo = not (Kind.SUMMARY in trace.blocks.kind and all(call.whole for call in trace.calls))
    # A summary that was written before the log began cannot be simulated again.
    summarised = any(call.recorded and call.recorded.compactions for call in trace.calls)
    replays = _Replays(
        _replay(unsized, what_if, undo_summaries=undo),
        _replay(hide.without_cache(trace), what_if, undo_summaries=undo or summarised),
        _replay(hide.without_edits(trace), what_if, undo_summaries=undo) if configured else {},
        _billed(trace, rules),
        _billed(hide.with_records(trace, _baseline(trace, what_if.cache == "1h")), rules),
    )
    trials, first = [], hide.first_split(trace)
    for index, record, before in _records(trace):
        call = trace.calls[index]
        size = cache = edits = bill = None
        # Usage that adds up several passes around server tools measures no one prompt.
        if not (record.summed or unsized.calls[index].recorded) and index in replays.sizes:
            size = Pair(_passes(record).prompt, _predicted(replays.sizes[index]).prompt)
        if record.cache_known and index in replays.cache:
            bill = Bill(
                *(part[index].cost_usd for part in (replays.recorded, replays.cache, replays.baseline))
            )
            if before and index != first and not record.summed:
                cache = _cache_trial(index, record, before, replays)
        if trace.setups[call.setup].config and index in replays.edits:
            seen = Edits(record.cleared_tool_uses, record.cleared_thinking_turns, bool(record.compactions))
            edits = Pair(seen, _edits(replays.edits[index]))
        trials.append(Trial(thread, index, call.id, size, cache, edits, bill))
    return trials


def _records(trace: Trace) -> Iterator[tuple[int, Recorded, Recorded | None]]:
    """Yield each billed record and the one before. A pause (C8) counts with the request that resumes."""
    before: Recorded | None = None
    paused: tuple[Usage, ...] = ()
    for index, call in enumerate(trace.calls):
        if not (record := call.recorded):
            continue
        if not record.usage.prompt:
            paused += record.compactions
            continue
        if call.billed:
            yield index, replace(record, compactions=paused + record.compactions), before
        before, paused = record, ()


def _given(trace: Trace, rules: Rules) -> WhatIf:
    """Return what no rule predicts: a summary's length (C5), and whether and how long a client caches."""
    records = [call.recorded for call in trace.calls if call.recorded]
    summaries = [max(usage.output, 1) for record in records for usage in record.compactions]
    cache: Cache | None = None
    if not all(call.whole for call in trace.calls) and any(record.cache_known for record in records):
        if first := next((record.usage for record in records if record.usage.cache_write), None):
            cache = "1h" if first.cache_write_1h else "5m"
        else:
            cache = "5m" if any(record.usage.cache_read for record in records) else "off"
    what_if = WhatIf(cache=cache, rules=rules)
    return replace(what_if, summary_tokens=sum(summaries) // len(summaries)) if summaries else what_if


def _replay(trace: Trace, what_if: WhatIf, *, undo_summaries: bool = True) -> dict[int, RequestResult]:
    """Replay each request under the config that it was sent with."""
    configs = [trace.setups[call.setup].config for call in trace.calls]
    return {
        request.index: request
        for config in dict.fromkeys(configs)
        for request in Result([trace], config, what_if, undo_summaries=undo_summaries).threads[0].requests
        if configs[request.index] == config
    }


def _billed(trace: Trace, rules: Rules) -> dict[int, RequestResult]:
    return {request.index: request for request in as_recorded(trace, WhatIf(rules=rules)).requests}


def _baseline(trace: Trace, hour: bool) -> Iterator[Recorded | None]:
    """Yield each record as it would be had it read the previous prompt and written the rest."""
    previous = None
    for call in trace.calls:
        record = call.recorded
        if record and previous is not None and not record.summed:
            usage = record.usage
            cached = usage.cache_read + usage.cache_write
            read = min(previous, cached)
            hourly = cached - read if hour or usage.cache_write_1h else 0
            record = replace(record, usage=Usage(usage.uncached, read, cached - read, hourly, usage.output))
        previous = record.usage.prompt if record else previous
        yield record


def _cache_trial(index: int, record: Recorded, before: Recorded, replays: _Replays) -> CacheTrial:
    read, predicted = _passes(record).cache_read, _predicted(replays.cache[index]).cache_read
    arriving = (*record.compactions, record.usage)[0]
    hit = (1 - TOLERANCE) * min(usage.cache_read + usage.cache_write for usage in (before.usage, arriving))
    missed = Pair(read < hit, predicted < hit)
    broken = (replays.cache if missed.predicted else replays.recorded)[index].cache_break
    cause = broken.cause if broken and (missed.recorded or missed.predicted) else None
    return CacheTrial(read, predicted, _predicted(replays.baseline[index]).cache_read, missed, cause)


def _passes(record: Recorded) -> Usage:
    """C3: a request's figures include its summarising passes."""
    passes = (record.usage, *record.compactions)
    return Usage(sum(u.prompt - u.cache_read for u in passes), sum(u.cache_read for u in passes))


def _predicted(request: RequestResult) -> Usage:
    passes = [part for part in (request, request.compaction) if part]
    read = sum(part.cache_read_input_tokens for part in passes)
    return Usage(sum(part.input_tokens for part in passes) - read, read)


def _edits(request: RequestResult) -> Edits:
    return Edits(request.cleared("tool_uses"), request.cleared("thinking_turns"), bool(request.compaction))
