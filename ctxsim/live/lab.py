"""Build the synthetic conversations that the probes send, and measure them. They hold no user's text."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ctxsim.config.schema import CLEAR_TOOL_USES, COMPACTION_BETA, EDITING_BETA
from ctxsim.live.counter import Counter
from ctxsim.models import get_model
from ctxsim.transcripts.model import Message

FILLER = "The ledger lists one crate of apples, two of pears and three of plums.\n" * 100
_TOOLS = [
    {"name": name, "description": "Return a page.", "input_schema": {"type": "object"}}
    for name in ("read", "note")
]


def say(role: str, text: str, *first: dict[str, Any]) -> Message:
    """Return a message of text, after any other blocks."""
    return {"role": role, "content": [*first, {"type": "text", "text": text}]}


def turn(
    number: int, *results: str, tool: str = "read", arguments: dict[str, Any] | None = None
) -> list[Message]:
    """Return one turn's calls and their results."""
    ids = [f"toolu_probe_{number}_{index}" for index in range(len(results))]
    calls = [{"type": "tool_use", "id": name, "name": tool, "input": arguments or {}} for name in ids]
    answers = [
        {"type": "tool_result", "tool_use_id": name, "content": text}
        for name, text in zip(ids, results, strict=True)
    ]
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": answers}]


PROMPT = say("user", "Read the ledger.")


def reading(*results: str, first: int = 0) -> list[Message]:
    """Return turns of one call each."""
    return [message for number, text in enumerate(results, first) for message in turn(number, text)]


def pages(count: int) -> list[Message]:
    """Return a conversation with `count` large results, one a turn."""
    return [PROMPT, *reading(*[FILLER] * count)]


def clearing(trigger: int = 1, keep: int = 1, at_least: int | None = None, **more: Any) -> dict[str, Any]:
    """Return a tool-clearing edit."""
    edit = {
        "type": CLEAR_TOOL_USES,
        "trigger": {"type": "input_tokens", "value": trigger},
        "keep": {"type": "tool_uses", "value": keep},
    }
    return edit | ({"clear_at_least": {"type": "input_tokens", "value": at_least}} if at_least else {}) | more


def first_true(test: Callable[[int], bool], low: int, high: int, guess: int) -> int:
    """Return the least number in (low, high] that passes, or `high`. A right guess takes two tests."""
    tries = [guess - 1, guess]
    while high - low > 1:
        number = tries.pop() if tries else (low + high) // 2
        if low < number < high:
            low, high = (low, number) if test(number) else (number, high)
    return high


class Lab:
    """Measures with the server's own counts only, so that no answer hangs on ctxsim's tokenizer."""

    def __init__(self, counter: Counter, model: str) -> None:
        self.counter = counter
        self.name = model
        self.model = get_model(model)
        self.settings: dict[str, Any] = {}  # What earlier probes found.

    def size(self, messages: list[Message], *edits: dict[str, Any], **more: Any) -> int:
        """Return the size of `messages` under `edits`."""
        body = {"model": self.name, "tools": _TOOLS, "messages": messages, "betas": [EDITING_BETA], **more}
        if edits:
            body["context_management"] = {"edits": list(edits)}
        if any(edit["type"].startswith("compact") for edit in edits):
            body["betas"] = [EDITING_BETA, COMPACTION_BETA]
        return self.counter.count(body).input_tokens

    @cached_property
    def page_tokens(self) -> int:
        """The size of one large result."""
        return self.size(pages(1)) - self.size([PROMPT, *reading("x")])

    def pages_in(self, tokens: int) -> int:
        """Return the number of large results that come nearest to `tokens`."""
        return round(tokens / max(self.page_tokens, 1))

    def cleared(self, messages: list[Message], edit: dict[str, Any]) -> int:
        """Return how many large results `edit` clears."""
        return self.pages_in(self.size(messages) - self.size(messages, edit))

    def between(self, count: int) -> int:
        """Return a trigger that `count` large results stay under and one more passes."""
        return self.size(pages(count)) + self.page_tokens // 2
