"""Errors in a request's messages: `compaction` blocks, and calls and results that do not pair up."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from ctxsim.analysis.lint.finding import Finding, error
from ctxsim.analysis.lint.subject import Subject
from ctxsim.config.schema import COMPACT
from ctxsim.errors import TranscriptError
from ctxsim.transcripts.messages import Block, read_messages
from ctxsim.transcripts.model import Message


class Place(NamedTuple):
    """Where a block is."""

    message: int
    block: int

    def __str__(self) -> str:
        return f"messages.{self.message}.content.{self.block}"


def read_history(request: dict[str, Any]) -> tuple[list[Message], list[Finding]]:
    """Return the request's messages, or none and the reason why they cannot be read."""
    try:
        return read_messages(request.get("messages", []), ""), []
    except TranscriptError as fault:
        path, _, cause = fault.cause.partition(": ")
        return [], [error("malformed-message", path, cause[0].upper() + cause[1:], fault.fix)]


def blocks_in(messages: list[Message]) -> Iterator[tuple[Place, Block]]:
    """Yield every top-level block."""
    for index, message in enumerate(messages):
        for position, block in enumerate(message["content"]):
            yield Place(index, position), block


def summaries_in(messages: list[Message]) -> list[tuple[Place, Block]]:
    """Return the `compaction` blocks."""
    return [(place, block) for place, block in blocks_in(messages) if block["type"] == "compaction"]


def history_errors(subject: Subject, messages: list[Message]) -> Iterator[Finding]:
    """Yield each reason for the API to reject `messages`."""
    summaries = summaries_in(messages)
    yield from _summary_errors(subject, summaries)
    # C2, C9: the server ignores all that comes before the last summary.
    start = max((place for place, block in summaries if block.get("content")), default=Place(0, 0))
    yield from _pairing_errors(messages, start, subject.request.get("compaction") is not None)


def _summary_errors(subject: Subject, summaries: list[tuple[Place, Block]]) -> Iterator[Finding]:
    signed = [place for place, block in summaries if block.get("signature")]
    unsigned = [place for place, block in summaries if not block.get("signature")]
    for place, block in summaries:
        if block.get("content") == "":  # V8
            fix = "Send the block back as it came. A failed summary has null content."
            yield error("empty-summary", f"{place}.content", "A summary cannot be an empty string", fix)
    if unsigned and not subject.config.compact:  # V7
        cause = f"A `compaction` block is only accepted with a {COMPACT} edit"
        yield error("summary-without-edit", str(unsigned[0]), cause, "Keep that edit in every later request.")
    if signed and subject.config.compact:  # V9
        cause = f"Threshold compaction cannot run on a request with a signed block ({signed[0]})"
        yield error("compaction-conflict", subject.edit_path(COMPACT), cause, "Drop the edit.")
    for place in signed:
        if place != (0, 0):  # V9, V10
            cause = "A request takes one signed `compaction` block, and it must come first"
            fix = "Put the newest one first, and remove all that it summarises."
            yield error("summary-misplaced", str(place), cause, fix)


def _pairing_errors(messages: list[Message], start: Place, compacting: bool) -> Iterator[Finding]:
    """Each call is answered in the very next turn. Neighbouring messages of one role are one turn."""
    seen = (
        (place, block)
        for place, block in blocks_in(messages)
        if place >= start and messages[place.message]["role"] != "system"
    )
    waiting: dict[str, Place] = {}
    for role, turn in groupby(seen, lambda item: messages[item[0].message]["role"]):
        if role == "assistant":
            waiting = {block["id"]: place for place, block in turn if block["type"] == "tool_use"}
            continue
        for place, block in turn:
            if block["type"] == "tool_result" and waiting.pop(block["tool_use_id"], None) is None:
                cause = (
                    f"The result for {block['tool_use_id'][:80]!r} has no call waiting in the turn "
                    "before it, which the API rejects"
                )
                fix = "Keep a call and its result together, or drop both."
                yield error("orphaned-result", str(place), cause, fix)
        yield from _unanswered(waiting)
        waiting = {}
    if compacting:  # V9. Otherwise a history may well be saved just before its last calls are run.
        yield from _unanswered(waiting)


def _unanswered(calls: dict[str, Place]) -> Iterator[Finding]:
    for name, place in calls.items():
        cause = f"The call {name[:80]!r} has no result in the turn after it"
        yield error("unanswered-call", str(place), cause, "Add its `tool_result`, or drop the call.")
