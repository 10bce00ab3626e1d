"""A session saved with `opencode export`: `{info, messages: [{info, parts}]}`."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.messages import Block, Conversation, text_block
from ctxsim.transcripts.model import Recorded, Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.usage import recorded_counts
from ctxsim.transcripts.values import as_text, dig, mapping, numbers, objects, string

NAME = "opencode"
PRIORITY = 5

Part = dict[str, Any]


def detect(source: Source) -> bool:
    return any(
        _is_message(entry) or any(map(_is_message, objects(entry.get("messages"))[:3]))
        for entry in source.head()
    )


def _is_message(value: dict[str, Any]) -> bool:
    return "parts" in value and dig(value, "info", "role") is not None


def read(source: Source) -> list[Thread]:
    """Read one or more exports, or the bare list of messages that opencode's server returns."""
    bare = [(line, entry) for line, entry in source.entries if _is_message(entry)]
    threads = [_thread(source, bare, subagent=False)]
    for line, entry in source.entries:
        messages = [(line, message) for message in objects(entry.get("messages"))]
        threads.append(_thread(source, messages, subagent=bool(dig(entry, "info", "parentID"))))
    return threads


def _thread(source: Source, messages: list[tuple[int, dict[str, Any]]], subagent: bool) -> Thread:
    conversation = Conversation(source, "subagent" if subagent else "main")
    pruned = []
    for position, (line, message) in enumerate(messages):
        info, parts = mapping(message.get("info")), objects(message.get("parts"))
        if info.get("role") == "user":
            conversation.add("user", [block for part in parts for block in _prompt_blocks(part)], line)
        elif info.get("role") == "assistant":
            _add_steps(conversation, info, parts, line)
            pruned += [time for part in parts if (time := seconds(dig(part, "state", "time", "compacted")))]
            if info.get("summary") is True and not info.get("error"):
                conversation.restart()
                conversation.add(
                    "user", [b for part in parts if part.get("type") == "text" for b in _reply_blocks(part)]
                )
        else:
            source.skip(line, f"message {position}, which is neither the user's nor the assistant's")
    _mark_pruning(conversation.thread, pruned)
    return conversation.thread


def _add_steps(conversation: Conversation, info: dict[str, Any], parts: list[Part], line: int) -> None:
    """Each step is a request. Older versions put a whole tool loop in one message."""
    model, sent = string(info.get("modelID")), seconds(dig(info, "time", "created"))
    steps = list(_steps(parts))
    for number, step in enumerate(steps):
        finish = next(
            (part for part in step if part.get("type") == "step-finish"), info if len(steps) == 1 else {}
        )
        tokens = numbers(finish.get("tokens"))
        blocks = [block for part in step for block in _reply_blocks(part)]
        if not (blocks or tokens.get("input") or any(numbers(tokens.get("cache")).values())):
            continue  # Stopped before anything came back.
        name = string(info.get("id"))
        conversation.request(
            id=f"{name}-{number}" if name and number else name,
            model=model,
            time=sent,
            recorded=_recorded(conversation.source, line, model, tokens),
        )
        calls = [part for part in step if part.get("type") == "tool"]
        conversation.add("assistant", blocks, line)
        conversation.add("user", [_result(part) for part in calls], line)
        ends = [time for part in calls if (time := seconds(dig(part, "state", "time", "end")))]
        sent = max(ends, default=sent)


def _steps(parts: list[Part]) -> Iterator[list[Part]]:
    step: list[Part] = []
    started = False
    for part in parts:
        if part.get("type") == "step-start":
            if started:
                yield step
                step = []
            started = True
        step.append(part)
    yield step


def _recorded(source: Source, line: int, model: str | None, tokens: dict[str, Any]) -> Recorded | None:
    cache = numbers(tokens.get("cache"))
    output, reasoning = tokens.get("output"), tokens.get("reasoning")
    parts = [tokens.get("input"), cache.get("read"), cache.get("write"), output, reasoning]
    counts = [part for part in parts if type(part) is int]
    if len(counts) == len(parts) and sum(counts) == tokens.get(
        "total"
    ):  # Then `output` leaves reasoning out.
        output = sum(counts[3:])
    return recorded_counts(
        source,
        line,
        model,
        input=parts[0],
        output=output,
        cache_read=parts[1],
        cache_write=parts[2],
        includes_cache=False,
    )


def _prompt_blocks(part: Part) -> list[Block]:
    if part.get("type") == "text" and not part.get("ignored"):
        return [text_block(part["text"])] if part.get("text") else []
    return _media(part) if part.get("type") == "file" else []


def _media(part: Part) -> list[Block]:
    """An attached image or PDF. A text file's content is in a text part of its own."""
    mime = as_text(part.get("mime"))
    _, inline, data = as_text(part.get("url")).partition(";base64,")
    kind = "image" if mime.startswith("image/") else "document" if mime == "application/pdf" else None
    return (
        [{"type": kind, "source": {"type": "base64", "media_type": mime, "data": data}}]
        if kind and inline
        else []
    )


def _reply_blocks(part: Part) -> list[Block]:
    match part.get("type"):
        case "text" if part.get("text"):
            return [text_block(part["text"])]
        case "reasoning":
            signature = as_text(dig(part, "metadata", "anthropic", "signature"))
            return [{"type": "thinking", "thinking": as_text(part.get("text")), "signature": signature}]
        case "tool":
            arguments = mapping(dig(part, "state", "input"))
            return [
                {"type": "tool_use", "id": part.get("callID"), "name": part.get("tool"), "input": arguments}
            ]
    return []


def _result(part: Part) -> Block:
    state = mapping(part.get("state"))
    result = {"type": "tool_result", "tool_use_id": part.get("callID")}
    if state.get("status") != "completed":
        return result | {"content": as_text(state.get("error")), "is_error": True}
    output = as_text(state.get("output"))
    media = [block for attachment in objects(state.get("attachments")) for block in _media(attachment)]
    return result | {"content": [text_block(output), *media] if media else output}


def _mark_pruning(thread: Thread, pruned: list[float]) -> None:
    """Mark the first request after each time at which the client emptied old results."""
    times = [request.time or 0.0 for request in thread.requests]
    for time in pruned:
        if (index := bisect_left(times, time)) < len(times):
            thread.requests[index].client_cleared = True
