"""What every reader produces: threads of Messages-API messages and the requests made along them."""

from typing import Any, Literal

import msgspec

# A message is {"role": "user" | "assistant" | "system", "content": [block, ...]}. The content is always
# a list of Messages-API blocks, and no two neighbouring messages are halves of one turn.
Message = dict[str, Any]

# A block for something that was sent but whose wording the log lacks: {"type": UNSEEN, "tokens": guess}.
UNSEEN = "ctxsim_unseen"

Ttl = Literal["5m", "1h"]


class Usage(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The tokens of one sampling pass. The three input parts do not overlap."""

    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # The part of `cache_write` that was for an hour.
    output: int = 0

    @property
    def prompt(self) -> int:
        """The whole prompt."""
        return self.uncached + self.cache_read + self.cache_write


class Recorded(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What the server said about a request. It holds no text, so an export can keep it whole."""

    usage: Usage  # The first `message` pass, or the sum of several where `summed`. All 0 if it paused (C8).
    summed: bool = False  # Server tools ran and the log has no split, so `usage` overstates the prompt.
    later_passes: tuple[Usage, ...] = ()  # The other `message` entries of `usage.iterations`.
    compactions: tuple[Usage, ...] = ()  # Its `compaction` entries (C3).
    cache_known: bool = True  # False where the log gives a total and no cache split.
    output_complete: bool = True  # False where `usage.output` is only a lower bound.
    thinking_tokens: int | None = None  # `usage.output_tokens_details.thinking_tokens`
    cleared_tool_uses: int = 0  # From `applied_edits`, so cumulative (T10).
    cleared_thinking_turns: int = 0
    cleared_input_tokens: int = 0  # The server's estimate (T11), over both edits.
    web_searches: int = 0
    batch: bool = False  # `usage.service_tier`
    us_only: bool = False  # `usage.inference_geo`
    miss_reason: Literal["tools_changed", "system_changed", "messages_changed"] | None = None


class Breakpoint(msgspec.Struct, frozen=True, gc=False):
    """A `cache_control` mark on `thread.messages[message]["content"][block]`."""

    message: int
    block: int
    ttl: Ttl = "5m"


class Request(msgspec.Struct, gc=False):
    """One call to the API, which sent `thread.messages[start:end]`.

    If the log has the reply, it is the assistant message at `thread.messages[end]`. Along a thread,
    neither `start` nor `end` goes down.
    """

    end: int
    # Moves up where the history was replaced by a summary. The new history, with any messages that
    # were kept, is appended to the thread's messages and begins here.
    start: int = 0
    id: str | None = None  # The response's own id.
    model: str | None = None  # As the log spells it.
    time: float | None = None  # Seconds since the epoch at which it was sent, as near as the log says.
    recorded: Recorded | None = None  # None without usage, and for another vendor's model.
    # The body without its messages (system, tools, thinking, context_management, top-level cache_control
    # and so on), or None if the log has none of it. Equal bodies of one thread are the same object.
    body: dict[str, Any] | None = None
    # Whether `body` is all that was sent. If not, the log hides tools, system prompt or cache marks.
    whole: bool = False
    # The marks inside the messages, in order. Marks left in `thread.messages` themselves mean nothing.
    breakpoints: tuple[Breakpoint, ...] = ()
    client_cleared: bool = False  # The client cleared old results just before it (micro-compaction).
    # False where another thread or file bills it: a prefix shared with a branch, or a resumed run's copy.
    billed: bool = True


class Thread(msgspec.Struct):
    """One context window: a main agent, a sub-agent, a branch or one sample of an eval."""

    source: str  # The file that it came from.
    messages: list[Message]
    requests: list[Request]
    kind: Literal["main", "subagent", "branch"] = "main"
    starts_midway: bool = False  # The log lacks history that its first request sent.


class Transcript(msgspec.Struct):
    """All that one file holds. Warnings and assumptions give places and ids, never transcript text."""

    format: str
    threads: list[Thread]
    warnings: list[str] = []
    assumptions: list[str] = []
    gap: str | None = None  # The first place where a part of the conversation was skipped, and why.
