"""AutoGen AgentChat: the saved state of an agent or a team, or the messages of a run's result.

Its token counts leave out the cache and name no model, so they are not used.
"""

from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.chat import Turn
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.messages import Block, sound_blocks
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.parts import blocks_of, call_block, result_block
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import as_text, dig, enclosed, logged_time, objects

NAME = "autogen"
PRIORITY = 20

Messages = list[dict[str, Any]]

_CONTEXT = ("SystemMessage", "UserMessage", "AssistantMessage", "FunctionExecutionResultMessage")
_RESULTS = ("FunctionExecutionResultMessage", "ToolCallExecutionEvent")
_OWN_EVENTS = ("ThoughtEvent", "ToolCallRequestEvent", "ToolCallExecutionEvent")  # Other agents see none.


def detect(source: Source) -> bool:
    return any(_lists(source))


def read(source: Source) -> list[Thread]:
    found = list(_lists(source))
    # A team's state has each agent's context, and the same run once more as the manager saw it.
    with_contexts = {line for line, messages in found if messages[0]["type"] in _CONTEXT}
    threads = []
    for line, messages in found:
        if messages[0]["type"] in _CONTEXT:
            threads.append(thread_of_turns(source, (_turn(source, line, one) for one in messages), {}))
        elif line not in with_contexts:
            agents = dict.fromkeys(as_text(one.get("source")) for one in messages if one.get("models_usage"))
            threads += [
                thread_of_turns(source, _seen_by(source, line, messages, agent), {}) for agent in agents
            ]
    return threads


def _is_message(value: Any) -> bool:
    kind = dig(value, "type")
    if kind in _CONTEXT:
        return "content" in value and ("source" in value or kind in _RESULTS)
    return isinstance(kind, str) and kind.endswith(("Message", "Event")) and "models_usage" in value


def _lists(source: Source) -> Iterator[tuple[int, Messages]]:
    if any(map(_is_message, source.head())):
        yield 0, [entry for _, entry in source.entries if "type" in entry]
        return
    for line, value in source.records:
        yield from ((line, messages) for messages in _search(value))


def _search(value: Any) -> Iterator[Messages]:
    if isinstance(value, list) and any(map(_is_message, value[:3])):
        yield [message for message in objects(value) if "type" in message]
    else:
        for item in enclosed(value):
            yield from _search(item)


def _seen_by(source: Source, line: int, messages: Messages, agent: str) -> Iterator[Turn]:
    """Rebuild one agent's context: its own replies and results, and what the others said to all."""
    sent = None
    for message in messages:
        kind, own = as_text(message["type"]), message.get("source") == agent
        if own and (kind in _OWN_EVENTS or message.get("models_usage")):
            role = "assistant"
        elif not own and kind.endswith("Message"):
            role = "user"
        else:
            continue
        turn = _turn(source, line, message, role)
        turn.time, turn.joins = sent, True
        sent = logged_time(message.get("created_at"))
        yield turn


def _turn(source: Source, line: int, message: dict[str, Any], role: str = "user") -> Turn:
    kind, content = message["type"], message.get("content")
    blocks: list[Block]
    if kind in _RESULTS:
        role = "user"
        blocks = [
            result_block(one.get("call_id"), one.get("content"), failed=bool(one.get("is_error")))
            for one in objects(content)
        ]
    else:
        role = {"SystemMessage": "system", "AssistantMessage": "assistant"}.get(as_text(kind), role)
        parts = content if isinstance(content, list) else [content]
        # It sends a reply's `thought` back as plain text.
        blocks = blocks_of([message.get("thought"), *map(_typed, parts)])
    return Turn(role, sound_blocks(source, line, blocks), line)


def _typed(part: Any) -> Any:
    if dig(part, "arguments") is not None:
        return call_block(part)
    return {"type": "image", **part} if isinstance(part, dict) and part.keys() == {"data"} else part
