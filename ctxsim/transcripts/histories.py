"""Make a thread of one whole history, which stands for a request before each of its replies."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from ctxsim.transcripts.chat import CallIds, Turn, settings_of
from ctxsim.transcripts.counts import is_foreign_usage, recorded_any
from ctxsim.transcripts.marks import marks_along
from ctxsim.transcripts.messages import Conversation, read_messages, text_block, text_of
from ctxsim.transcripts.model import Recorded, Request, Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.usage import recorded_in
from ctxsim.transcripts.values import string


def thread_of_body(source: Source, line: int, request: dict[str, Any]) -> Thread:
    """Read a whole Messages-API request. Its messages and blocks keep their indices."""
    body = {key: value for key, value in request.items() if key != "messages" and value is not None}
    fields = {"model": string(body.get("model")), "body": body, "whole": True}
    talk = Conversation(source)
    for message in read_messages(request.get("messages"), source.place(line)):
        if message["role"] == "assistant" and _awaits_reply(talk):
            talk.request(**fields)
        talk.append(message, line)
    if _awaits_reply(talk) or (talk.messages and not talk.requests):
        talk.request(**fields)
    return _with_marks(talk.thread)


def thread_of_turns(
    source: Source, turns: Iterable[Turn], holder: dict[str, Any], *, last_was_sent: bool = False
) -> Thread:
    """Read converted messages. `holder` has what else is known of the requests: model, system, tools.

    Results after the last reply of a finished run went nowhere. In a list that is about to be sent,
    `last_was_sent`, they make one more request.
    """
    turns = list(map(CallIds().fill, turns))
    system = list(takewhile(lambda turn: turn.role == "system", turns))
    body = settings_of(holder, [block for turn in system for block in turn.blocks]) or None
    model = string(holder.get("model"))
    talk = Conversation(source)
    joins = False
    for turn in turns[len(system) :]:
        if turn.restarts:
            talk.restart()
        if turn.role == "assistant" and turn.sampled:
            model = turn.model or model
            _note_reply(talk, turn, model, body)
        if turn.joins or joins or not turn.blocks:
            talk.add(turn.role, turn.blocks, turn.line)
        else:
            talk.append({"role": turn.role, "content": turn.blocks}, turn.line, sealed=False)
        joins = turn.joins
    if last_was_sent and _awaits_reply(talk):
        talk.request(model=model, body=body)
    talk.thread.starts_midway = bool(talk.requests) and talk.requests[0].end == 0
    return _with_marks(talk.thread)


def recorded_of(source: Source, turn: Turn, model: str | None, *, inclusive: bool = False) -> Recorded | None:
    """Read a reply's usage, with all else that Anthropic's response says where the log has it."""
    usage = turn.usage
    if turn.response and isinstance(usage, dict) and not is_foreign_usage(usage) and not inclusive:
        return recorded_in(source, turn.line, model, {**turn.response, "usage": usage})
    return recorded_any(source, turn.line, model, usage, turn.blocks, inclusive=inclusive)


def as_tool_use(reply: Turn, observation: Turn | None, command: str, spelled: str, call_id: str) -> None:
    """Make a `bash` call of an action `spelled` out in a reply, and a result of what came back."""
    text = text_of(reply.blocks).replace(spelled, "", 1).strip()
    reply.blocks = [block for block in reply.blocks if block["type"] != "text"]
    reply.blocks += [text_block(text)] if text else []
    reply.blocks.append({"type": "tool_use", "id": call_id, "name": "bash", "input": {"command": command}})
    if observation and observation.role == "user":
        observation.blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": observation.blocks}]


def _awaits_reply(talk: Conversation) -> bool:
    return len(talk.messages) > talk.start and talk.messages[-1]["role"] != "assistant"


def _note_reply(talk: Conversation, turn: Turn, model: str | None, body: dict[str, Any] | None) -> None:
    """Record the request that `turn` answers, unless it is a further piece of the last reply."""
    last: Request | None = talk.requests[-1] if talk.requests else None
    recorded = recorded_of(talk.source, turn, model)
    if last and turn.id and turn.id == last.id and not _awaits_reply(talk):
        last.recorded = recorded or last.recorded
        turn.joins = True
    elif _awaits_reply(talk) or turn.usage:
        talk.request(id=turn.id, model=model, time=turn.time, recorded=recorded, body=body)


def _with_marks(thread: Thread) -> Thread:
    requests = [request for request in thread.requests if request.end and not request.start]
    if requests:
        along = marks_along(thread.messages, [request.end for request in requests])
        for request, marks in zip(requests, along, strict=True):
            request.breakpoints = marks
    return thread
