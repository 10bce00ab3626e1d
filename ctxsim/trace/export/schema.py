"""Version 1 of the export format. Every later release reads it, so nothing here may change its meaning.

The structs are the file's own: they borrow no type from the trace, which is free to change. A field that
is not named here cannot reach an export. Fields mean what their namesakes in `trace.model` do.
"""

import json
import zlib
from typing import Annotated, Any, Literal

import msgspec

FORMAT = "ctxsim-export"
VERSION = 1

# One letter for each block.
KINDS = {
    "p": "PROMPT",
    "r": "REPLY",
    "t": "THINKING",
    "c": "CALL",
    "o": "RESULT",
    "m": "MEDIA",
    "s": "SUMMARY",
    "u": "UNSEEN",
}

Family = Literal["3.0", "4.7", "4.8"]
Whole = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Signed = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Usage = tuple[Whole, Whole, Whole, Whole, Whole]  # Uncached, read, written, written for an hour, output.


class _Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Reply(_Part):
    """What the server said of a request, beyond the usage of its first pass."""

    summed: bool = False
    later_passes: tuple[Usage, ...] = ()
    compactions: tuple[Usage, ...] = ()
    cache_known: bool = True
    output_complete: bool = True
    thinking_tokens: Whole | None = None
    cleared_tool_uses: Whole = 0
    cleared_thinking_turns: Whole = 0
    cleared_input_tokens: Whole = 0
    web_searches: Whole = 0
    batch: bool = False
    us_only: bool = False
    miss_reason: Literal["tools_changed", "system_changed", "messages_changed"] | None = None


class Sent(_Part):
    """What is unusual about how a request was sent."""

    setup: Whole = 0
    whole: bool = False
    marks: tuple[tuple[Whole, Literal["5m", "1h"]], ...] = ()
    client_cleared: bool = False
    billed: bool = True


class Request(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    """One request, as an array."""

    start: Whole
    end: Whole
    milliseconds: Signed | None  # Since the thread's first request.
    model: Whole  # An index into `Thread.models`.
    usage: Usage | None
    reply: Reply
    sent: Sent


class Head(_Part):
    """The sizes of what lies outside the messages."""

    definition_tokens: Signed = 0
    system_tokens: Signed = 0
    format_tokens: Signed = 0
    other_tokens: Signed = 0
    has_tools: bool = False
    has_memory_tool: bool = False
    forces_tool: bool = False
    one_call_a_turn: bool = False
    budgeted_thinking: bool = False
    adaptive_thinking: bool = False
    tool_marks: tuple[tuple[Signed, bool], ...] = ()
    system_marks: tuple[tuple[Signed, bool], ...] = ()


class Counts(_Part):
    """Sizes in one family of models."""

    tokens: list[Signed]
    clearable: list[Signed]
    guessed: list[Whole]
    heads: list[Head]


class Setup(_Part):
    """A request apart from its messages."""

    prefix: Whole
    mark_prefixes: tuple[Whole, ...] = ()
    config: dict[str, Any] | None = None  # As the API takes it, without compaction's instructions.


class Thread(_Part):
    """One context window."""

    kind: Literal["main", "subagent", "branch"]
    starts_midway: bool
    models: list[str | None]
    tools: list[str]
    assumptions: list[str]
    roles: str
    message_blocks: list[Whole]
    kinds: str
    # One entry for each call and each result:
    flags: list[Whole]
    tool: list[Signed]
    # One for each result:
    call_offset: list[Whole]
    # One for each call:
    same_call: list[Whole]
    same_target: list[Whole]
    setups: list[Setup]
    requests: list[Request]
    counts: dict[Family, Counts]


class Export(_Part):
    """The file. A transcript is the threads of one original file."""

    format: str
    version: int
    checksum: int
    transcripts: list[list[Thread]]


def checksum(transcripts: Any) -> int:
    """Return six digits that follow the parsed data, and so outlive a formatter or another line ending."""
    return zlib.crc32(json.dumps(transcripts, sort_keys=True).encode()) % 1_000_000
