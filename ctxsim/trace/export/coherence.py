"""Check that the parts of a stored thread fit together, so that the engine can index them blindly."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import get_args

from ctxsim.trace.export import schema


def first_fault(thread: schema.Thread) -> str | None:
    """Return the name of the first field that contradicts the others, if one does."""
    return next((field for field, holds in _conditions(thread) if not holds), None)


def _conditions(thread: schema.Thread) -> Iterator[tuple[str, bool]]:
    """Each condition is worked out only if those before it hold."""
    kinds, requests, messages = thread.kinds, thread.requests, len(thread.roles)
    calls, results = kinds.count("c"), [index for index, kind in enumerate(kinds) if kind == "o"]
    yield "roles", set(thread.roles) <= set("uas") and messages == len(thread.message_blocks)
    yield "kinds", set(kinds) <= set(schema.KINDS) and len(kinds) == sum(thread.message_blocks)
    yield "flags", len(thread.flags) == calls + len(results)
    yield "tool", len(thread.tool) == len(thread.flags)
    yield "tool", all(-1 <= tool < len(thread.tools) for tool in thread.tool)
    yield "same_call", len(thread.same_call) == calls
    yield "same_target", len(thread.same_target) == calls
    yield "call_offset", len(thread.call_offset) == len(results)
    answered = (result - offset for result, offset in zip(results, thread.call_offset, strict=True) if offset)
    yield "call_offset", all(call >= 0 and kinds[call] == "c" for call in answered)

    yield "counts", set(thread.counts) == set(get_args(schema.Family))
    for counts in thread.counts.values():
        yield "counts", len(counts.tokens) == len(counts.clearable) == len(kinds)
        yield "counts", len(counts.heads) == len(thread.setups)
        yield "counts", all(block < len(kinds) for block in counts.guessed)

    yield "requests", bool(requests) and all(r.start <= r.end <= messages for r in requests)
    yield "requests", all(a.start <= b.start and a.end <= b.end for a, b in pairwise(requests))
    offsets = [0, *accumulate(thread.message_blocks)]
    for request in requests:
        reply, sent = request.reply, request.sent
        passes = (*filter(None, [request.usage]), *reply.later_passes, *reply.compactions)
        yield "requests", request.model < len(thread.models) and sent.setup < len(thread.setups)
        yield "requests", all(offsets[request.start] < at <= offsets[request.end] for at, _ in sent.marks)
        yield "requests", all(hour <= written for _, _, written, hour, _ in passes)
