"""A thread as numbers: what was counted and what was recorded, with no rule applied yet."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import msgspec

from ctxsim.config import OFF, Config
from ctxsim.models import Family
from ctxsim.tokens import Head
from ctxsim.transcripts.model import Recorded, Ttl


class Kind(IntEnum):
    """What a block is."""

    PROMPT = 0  # Text from the user or the client.
    REPLY = 1  # Text from the model.
    THINKING = 2
    CALL = 3
    RESULT = 4
    MEDIA = 5  # An image or a document outside a tool result.
    SUMMARY = 6  # A `compaction` block.
    UNSEEN = 7  # Sent, but the log lacks its wording.


# Bits of `Blocks.flags`.
TINY_IN_BYTES = 1  # T5: a text-only result of 1 to 46 bytes.
TINY_IN_CHARACTERS = 2
SERVER_TOOL = 4
ERROR = 8


class Blocks(msgspec.Struct):
    """One entry in each list for each top-level block of the thread's messages."""

    kind: list[int]
    flags: list[int]
    tool: list[int]  # For a call or a result, an index into `Trace.tools`. Otherwise -1, as for an orphan.
    call_offset: list[int]  # For a result, how many blocks back its call is. Otherwise 0.
    same_call: list[int]  # Calls with the same tool and input share a number from 1 up. Otherwise 0.
    same_target: list[int]  # Likewise for calls that name the same file or URL.


class Counts(msgspec.Struct):
    """The thread's text, counted for one family of models."""

    tokens: list[int]
    clearable: list[int]  # What clearing the block frees.
    guessed: list[int]  # The blocks whose size is an estimate.
    heads: list[Head]  # One for each of `Trace.setups`.


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request apart from its messages. Equal numbers stand for equal content."""

    prefix: int  # All that the cache keys the messages on: tools, system and settings.
    mark_prefixes: tuple[int, ...] = ()  # The content up to each breakpoint in tools and system.
    config: Config = OFF


class Call(msgspec.Struct, omit_defaults=True, gc=False):
    """One request. The fields mean what they do in `transcripts.model.Request`."""

    end: int
    start: int = 0
    id: str | None = None
    model: str | None = None
    seconds: float | None = None  # Since the thread's first request.
    recorded: Recorded | None = None
    setup: int = 0
    whole: bool = False
    marks: tuple[tuple[int, Ttl], ...] = ()  # Each breakpoint in the messages, as the blocks up to it.
    client_cleared: bool = False
    billed: bool = True


class Trace(msgspec.Struct, dict=True):
    """One thread of a transcript, ready to be replayed any number of times. Treat it as read-only."""

    source: str
    kind: Literal["main", "subagent", "branch"]
    starts_midway: bool
    roles: str  # One letter for each message: u, a or s.
    message_blocks: list[int]
    blocks: Blocks
    tools: list[str]
    setups: list[Setup]
    calls: list[Call]
    counts: dict[Family, Counts]
    warnings: list[str] = []
    assumptions: list[str] = []
    # Counts the text for a family that `counts` lacks. None once the text is gone.
    recount: Callable[[Family], Counts] | None = None

    def __repr__(self) -> str:
        return f"<Trace of {self.source!r}: {self.kind} thread, {len(self.calls)} requests>"

    @cached_property
    def offsets(self) -> list[int]:
        """The number of blocks before each message, and in all."""
        return [0, *accumulate(self.message_blocks)]

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What has been derived from this trace."""
        return {}

    def locate(self, block: int) -> tuple[int, int]:
        """Return the message that holds a block, and the block's index within it."""
        message = bisect_right(self.offsets, block) - 1
        return message, block - self.offsets[message]

    def counted(self, family: Family) -> Counts:
        """Return the counts for `family`, counting on first need."""
        if family not in self.counts:
            assert self.recount, f"the text of {self.source} is gone, and was not counted for {family}"
            self.counts[family] = self.recount(family)
        return self.counts[family]

    def without_text(self, families: Iterable[Family] = ()) -> Trace:
        """Return a small copy that holds the counts made so far and those for `families`."""
        for family in families:
            self.counted(family)
        return msgspec.structs.replace(self, recount=None)
