"""Put together the API responses that Claude Code and the Agent SDK write a block at a time."""

from typing import Any

import msgspec

from ctxsim.transcripts.messages import sound_blocks
from ctxsim.transcripts.model import Request
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.tree import Block, Entry, Reply
from ctxsim.transcripts.usage import recorded_in
from ctxsim.transcripts.values import mapping, spelled_number, string

_CLIENT_MODEL = "<synthetic>"  # Marks text that the client wrote itself.


class _Response(msgspec.Struct):
    reply: Reply
    request_id: str | None
    message: dict[str, Any]  # The line with the fullest usage.
    prompts: set[tuple[float, ...]] = set()
    output: float = -1
    complete: bool = False
    seen: set[str | bytes] = set()


class Responses:
    """Groups assistant lines by `message.id`, wherever they stand and however often they are repeated."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._by_id: dict[str, _Response] = {}
        self._all: list[_Response] = []

    def add(
        self,
        entry: Entry,
        message: dict[str, Any],
        request_id: str | None,
        after: Reply | None,
        subagent: bool,
    ) -> None:
        """Make `entry` a part of its response. `after` is the reply on the line that it follows, if any."""
        entry.role = "assistant"
        blocks = sound_blocks(self.source, entry.line, message.get("content"))
        model = string(message.get("model"))
        if model == _CLIENT_MODEL:
            entry.blocks = blocks
            return
        prompt, output = _figures(mapping(message.get("usage")))
        name = string(message.get("id")) or request_id
        response = self._by_id.get(name) if name else None
        if response is None or not _is_same(response, request_id, prompt, after):
            request = Request(0, id=name, model=model)
            response = _Response(Reply(entry.line, request, [], entry.time, subagent), request_id, message)
            self._all.append(response)
            if name:
                self._by_id[name] = response
        entry.reply = response.reply
        entry.blocks = _unseen(blocks, response.seen)
        response.reply.blocks += entry.blocks
        if any(prompt):  # A copy of an old response may have had its usage zeroed.
            response.prompts.add(prompt)
            if output >= response.output:  # Early lines have a partial count.
                response.message, response.output = message, output
        if message.get("stop_reason"):
            response.complete = True

    def close(self, name: str, usage: dict[str, Any]) -> None:
        """Take a response's final counts from its `message_delta` event."""
        if (response := self._by_id.get(name)) and isinstance(old := response.message.get("usage"), dict):
            final = {key: value for key, value in usage.items() if value is not None}
            response.message = {**response.message, "usage": old | final}
            response.output, response.complete = _figures(final)[1], True

    def finish(self) -> list[Reply]:
        """Read each response's usage, now that all of its lines are in."""
        for response in self._all:
            reply = response.reply
            if len(response.prompts) > 1 and not response.complete:
                self.source.warn(reply.line, "the lines of this response disagree about its input tokens")
            whole = {**response.message, "content": reply.blocks}
            reply.request.recorded = recorded_in(
                self.source, reply.line, reply.request.model, whole, output_complete=response.complete
            )
        return [response.reply for response in self._all]


def _figures(usage: dict[str, Any]) -> tuple[tuple[float, ...], float]:
    """The input parts and the output, only to compare lines. `recorded_in` judges the line that wins."""
    get = usage.get
    counts = [
        count if isinstance(count, int | float) else _odd_figure(count)
        for count in (
            get("input_tokens"),
            get("cache_read_input_tokens"),
            get("cache_creation_input_tokens"),
            get("output_tokens"),
        )
    ]
    return tuple(counts[:3]), max(0, counts[3])


def _odd_figure(count: Any) -> int:
    count = spelled_number(count or 0)
    return count if isinstance(count, int) else -1


def _is_same(
    response: _Response, request_id: str | None, prompt: tuple[float, ...], after: Reply | None
) -> bool:
    """Tell another line of a response from a new response that a gateway or a scrubber gave the same id."""
    if request_id and response.request_id:
        return request_id == response.request_id and (
            request_id.startswith("req_") or _continues(response, prompt, after)
        )
    return _continues(response, prompt, after)


def _continues(response: _Response, prompt: tuple[float, ...], after: Reply | None) -> bool:
    return prompt in response.prompts or after is response.reply or not (any(prompt) and response.prompts)


def _unseen(blocks: list[Block], seen: set[str | bytes]) -> list[Block]:
    new = []
    for block in blocks:
        key = block.get("id") or block.get("signature") or block.get("text")
        if not isinstance(key, str):
            key = msgspec.json.encode(block)
        if key not in seen:
            seen.add(key)
            new.append(block)
    return new
