"""Copy a trace with one kind of record taken out. Each function says what is still given."""

from collections.abc import Iterable

from msgspec.structs import replace

from ctxsim.trace.model import Trace
from ctxsim.transcripts.model import Recorded, Usage


def without_sizes(trace: Trace) -> Trace:
    """Hide all usage, but for the first request of each context in a log that omits tools and system."""
    records: list[Recorded | None] = []
    measured: set[int] = set()
    for call in trace.calls:
        opens = call.recorded is not None and not call.whole and call.start not in measured
        records.append(call.recorded if opens else None)
        if opens:
            measured.add(call.start)
    return with_records(trace, records)


def without_cache(trace: Trace) -> Trace:
    """Hide the cache split and the reason for a miss, but for the first request. Sizes and times stay."""
    first = first_split(trace)
    return with_records(
        trace,
        (
            _unsplit(call.recorded) if call.recorded and index != first else call.recorded
            for index, call in enumerate(trace.calls)
        ),
    )


def without_edits(trace: Trace) -> Trace:
    """Hide all usage from the first edited request on, since its size would give the edit away."""
    records = [call.recorded for call in trace.calls]
    first = next((index for index, record in enumerate(records) if record and shows_edits(record)), None)
    return trace if first is None else with_records(trace, records[:first] + [None] * (len(records) - first))


def shows_edits(record: Recorded) -> bool:
    """Say whether the server cleared or compacted anything."""
    return bool(record.cleared_tool_uses or record.cleared_thinking_turns or record.compactions)


def first_split(trace: Trace) -> int | None:
    """Return the first request with a recorded cache split. Nothing shows how warm its cache was."""
    return next(
        (i for i, call in enumerate(trace.calls) if call.recorded and call.recorded.cache_known), None
    )


def with_records(trace: Trace, records: Iterable[Recorded | None]) -> Trace:
    """Return a copy of `trace` with other records. What the client cleared stays cleared, as it was sent."""
    calls = [
        replace(call, recorded=record, client_cleared=False)
        for call, record in zip(trace.calls, records, strict=True)
    ]
    return replace(trace, calls=calls)


def _unsplit(record: Recorded) -> Recorded:
    def total(usage: Usage) -> Usage:
        return Usage(usage.prompt, output=usage.output)

    # Passes around server tools are carried as they were billed: no rule predicts them.
    return replace(
        record,
        usage=record.usage if record.summed else total(record.usage),
        compactions=tuple(map(total, record.compactions)),
        cache_known=False,
        miss_reason=None,
    )
