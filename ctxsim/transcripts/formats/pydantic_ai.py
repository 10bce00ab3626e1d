"""pydantic-ai's message histories, as `result.all_messages_json()` writes them."""

from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.chat import Turn
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.messages import Block, sound_blocks, text_block
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.parts import blocks_of, call_block, result_block
from ctxsim.transcripts.source import Record, Source
from ctxsim.transcripts.values import as_text, dig, enclosed, first, logged_time, objects, string

NAME = "pydantic-ai"
PRIORITY = 20


def detect(source: Source) -> bool:
    return any(_histories(source))


def read(source: Source) -> list[Thread]:
    return [_thread(source, history) for history in _histories(source)]


def _is_message(value: Any) -> bool:
    return dig(value, "kind") in ("request", "response") and isinstance(value.get("parts"), list)


def _histories(source: Source) -> Iterator[list[Record]]:
    if lines := [record for record in source.records if _is_message(record[1])]:
        yield lines
        return
    for line, value in source.records:
        yield from ([(line, message) for message in history] for history in _search(value))


def _search(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list) and any(map(_is_message, value[:3])):
        yield list(filter(_is_message, value))
    else:
        for item in enclosed(value):
            yield from _search(item)


def _thread(source: Source, history: list[Record]) -> Thread:
    system: list[Block] = []
    turns = []
    instructions = sent = None
    for line, message in history:
        parts = objects(message["parts"])
        if message["kind"] == "response":
            turn = Turn("assistant", [block for part in parts for block in _reply_blocks(part)], line)
            turn.model, turn.usage = string(message.get("model_name")), message.get("usage")
            turn.id = string(first(message, "provider_response_id", "vendor_id"))
            turn.time = sent or logged_time(message.get("timestamp"))
        else:
            prompts = [part for part in parts if part.get("part_kind") == "system-prompt"]
            system += [text_block(as_text(part.get("content"))) for part in prompts]
            turn = Turn(
                "user", [block for part in parts for block in _request_blocks(part)], line, joins=True
            )
            instructions = string(message.get("instructions")) or instructions
        sent = logged_time(message.get("timestamp")) if message["kind"] == "request" else None
        turn.blocks = sound_blocks(source, line, turn.blocks)
        turns.append(turn)
    return thread_of_turns(source, turns, {"system": system + blocks_of(instructions)})


def _request_blocks(part: dict[str, Any]) -> list[Block]:
    kind, content = part.get("part_kind"), part.get("content")
    if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
        return [result_block(part.get("tool_call_id"), content, failed=kind == "retry-prompt")]
    if kind == "system-prompt":
        return []
    return blocks_of(content if kind == "user-prompt" else as_text(content))


def _reply_blocks(part: dict[str, Any]) -> list[Block]:
    kind = part.get("part_kind")
    if kind == "builtin-tool-call":
        return [call_block(part) | {"type": "server_tool_use"}]
    if kind == "builtin-tool-return":
        result_type = f"{as_text(part.get('tool_name'))}_tool_result"
        return [
            {"type": result_type, "tool_use_id": part.get("tool_call_id"), "content": part.get("content")}
        ]
    if kind == "compaction":
        return [{"type": "compaction", "content": part.get("content")}]
    if kind == "thinking" and part.get("id") == "redacted_thinking":
        return [{"type": "redacted_thinking", "data": as_text(part.get("signature"))}]
    return blocks_of(part if kind in ("text", "thinking", "tool-call") else part.get("content"))
