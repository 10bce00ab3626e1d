"""Put back the history of requests that go on from a thread which the server holds.

With `thread: {"type": "continue"}` a request sends only its new messages, and no system prompt or tools.
"""

from typing import Any, NamedTuple

from ctxsim.transcripts.marks import unmarked
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import dig, string

# The start of a list that later requests go on adding to: the list, and how much of it.
History = tuple[list[Any], int]

_HEAD = ("system", "tools")  # The SDK's CREATE_ONLY_FIELDS.


class _Held(NamedTuple):
    """What the server keeps between calls."""

    history: History
    head: dict[str, Any]
    complete: bool  # The log has it from its first request on.


def continues(body: Any) -> bool:
    """Say whether a request leaves its history to the server."""
    return bool(dig(body, "thread", "type") == "continue")


def grown(history: History, added: list[Any]) -> History:
    """Return `history` with more messages, copying it only where it branches."""
    messages, length = history
    if added and length < len(messages):
        messages = messages[:length]
    messages.extend(added)
    return messages, length + len(added)


class HeldThreads:
    """The threads that the server held during one log, by the response that each ends with."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._held: dict[str | None, _Held] = {}

    def restore(
        self, line: int, request: dict[str, Any], response: dict[str, Any]
    ) -> tuple[dict[str, Any], bool]:
        """Return the body that `request` stands for, and whether the log has all of its history."""
        if not isinstance(request.get("thread"), dict) or not isinstance(request.get("messages"), list):
            return request, True
        body = {key: value for key, value in request.items() if key != "thread" and value is not None}
        held = _Held(([], 0), {key: body[key] for key in _HEAD if key in body}, not continues(request))
        if not held.complete:
            held = self._held.get(string(dig(request, "thread", "previous_message_id")), held)
            if not held.history[1]:
                self._source.warn(
                    line,
                    "it goes on from a server-held thread whose last response is not in the log, so the "
                    "earlier messages cannot be edited. Log the whole run, with its responses",
                )
        earlier, size = held.history
        messages = earlier[:size]
        messages += body["messages"]
        if name := string(response.get("id")):
            reply = [{"role": "assistant", "content": response["content"]}] if response.get("content") else []
            added = [*map(unmarked, body["messages"]), *reply]  # A mark is for the request that set it.
            self._held[name] = held._replace(history=grown(held.history, added))
        return held.head | body | {"messages": messages}, held.complete
