"""Make an `Exchange` of one logged call, whichever API or framework it went through."""

from typing import Any

from ctxsim.transcripts.chat import Bodies, Turn, is_foreign, is_message, turn_of, turns_of
from ctxsim.transcripts.histories import recorded_of
from ctxsim.transcripts.messages import sound_blocks
from ctxsim.transcripts.parts import blocks_of
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.stitch import Exchange
from ctxsim.transcripts.values import decoded, dig, first, mapping, objects, string
from ctxsim.transcripts.wire import messages_in


def request_of(given: Any) -> dict[str, Any]:
    """Return a tracer's record of a call's input, be it a body, messages or a prompt, as a body."""
    given = decoded(given)
    body = mapping(given)
    messages = messages_in(body) or ([given] if is_message(given) else given)
    if string(messages):
        messages = [{"role": "user", "content": messages}]
    if messages and isinstance(messages, list) and isinstance(messages[0], list):
        messages = messages[0]  # LangChain's batch of one.
    return body | {"messages": messages if isinstance(messages, list) else []}


class Calls:
    """Converts the calls of one log."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._bodies = Bodies(source)

    def raw(
        self,
        line: int,
        request: dict[str, Any],
        response: dict[str, Any] | None,
        time: float | None,
        model: str | None = None,
    ) -> Exchange:
        """Take the bodies that went over the wire. `model` is for a request that names none."""
        request = {**request, "model": string(request.get("model")) or model}
        messages = messages_in(request) or []
        answered_natively = response is None or first(response, "choices", "candidates", "output") is None
        if answered_natively and "messages" in request and not is_foreign(messages):
            return Exchange({**request, "messages": messages}, response, time, line)
        if response and (response.get("error") or response.get("type") == "error"):
            return Exchange(request, response, time, line)
        return self.traced(line, request, response, time)

    def traced(
        self,
        line: int,
        request: dict[str, Any],
        output: Any,
        time: float | None,
        *,
        usage: Any = None,
        id: Any = None,
        inclusive: bool = False,
    ) -> Exchange:
        """Take a framework's account of a call. The usage in `output` itself goes before `usage`."""
        body = self._bodies.convert(line, messages_in(request) or [], request)
        body["thread"] = request.get("thread")
        reply = self.reply(line, output)
        model = reply.model or body["model"]
        if not reply.usage:
            reply.usage = usage or None
        else:
            inclusive = False
        recorded = recorded_of(self._source, reply, model, inclusive=inclusive)
        response = {"id": reply.id or string(id), "model": model, "content": reply.blocks}
        return Exchange(body, response, time, line, whole=False, recorded=recorded)

    def reply(self, line: int, output: Any) -> Turn:
        """Read a whole response, a message, a list of messages or parts, or plain text."""
        output = decoded(output)
        about = mapping(output)
        for choice in objects(first(about, "choices", "candidates"))[:1]:
            output = first(choice, "message", "content")
        if "output" in about and not is_message(about):
            output = dig(about, "output", "message") or about["output"]
        if isinstance(output, dict) and first(output, "content", "tool_calls", "parts") is not None:
            output = output if is_message(output) else {**output, "role": "assistant"}
        turn = turn_of(self._source, line, output) if is_message(output) else None
        if turn is None:
            turn = Turn("assistant", [], line)
            if output and isinstance(output, list) and all(map(is_message, output)):
                pieces = list(turns_of(self._source, ((line, item) for item in output)))
                turn = pieces[-1]
                turn.blocks = [block for piece in pieces for block in piece.blocks]
            else:
                turn.blocks = sound_blocks(self._source, line, blocks_of(output))
        turn.usage = turn.usage or about.get("usage")
        turn.model = string(first(about, "model", "modelVersion")) or turn.model
        turn.id = turn.id or (string(about.get("id")) if "usage" in about else None)
        return turn
