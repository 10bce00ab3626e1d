"""What `ctxsim.transcripts.model` promises of every thread, whichever reader made it."""

import math
from itertools import pairwise

import msgspec


def check(transcript):
    billed = [r.id for thread in transcript.threads for r in thread.requests if r.billed and r.id]
    warned = any("the same id" in warning or "more warnings" in warning for warning in transcript.warnings)
    assert warned or len(billed) == len(set(billed)), "a response is billed twice, in silence"
    assert all(isinstance(note, str) for note in transcript.warnings + transcript.assumptions)
    assert transcript.threads or any("nothing to replay" in warning for warning in transcript.warnings)
    for thread in transcript.threads:
        check_messages(thread)
        check_requests(thread)


def check_messages(thread):
    for message in thread.messages:
        assert message["role"] in ("user", "assistant", "system")
        assert isinstance(message["content"], list)
        assert all(isinstance(block["type"], str) for block in message["content"])


def check_turns_are_whole(thread):
    """Neighbours of one role are apart only where a request or a new history lies between them.

    This holds for logs. A request body is kept as it was sent.
    """
    edges = {edge for request in thread.requests for edge in (request.start, request.end, request.end + 1)}
    for index, (before, message) in enumerate(pairwise(thread.messages), 1):
        assert before["role"] != message["role"] or index in edges, f"message {index} is half of a turn"


def check_requests(thread):
    assert thread.requests
    for before, request in pairwise(thread.requests):
        assert before.start <= request.start
        assert before.end <= request.end
    for request in thread.requests:
        assert 0 <= request.start <= request.end <= len(thread.messages)
        assert request.id is None or isinstance(request.id, str)
        assert request.model is None or isinstance(request.model, str)
        assert request.time is None or math.isfinite(request.time)
        for mark in request.breakpoints:
            assert request.start <= mark.message < request.end
            assert 0 <= mark.block < len(thread.messages[mark.message]["content"])
        if recorded := request.recorded:
            for usage in (recorded.usage, *recorded.later_passes, *recorded.compactions):
                assert all(type(count) is int and count >= 0 for count in msgspec.structs.astuple(usage))
                assert usage.cache_write_1h <= usage.cache_write
