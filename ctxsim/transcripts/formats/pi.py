"""The session files of the pi coding agent, under `~/.pi/agent/sessions/`: a list at first, later a tree."""

from typing import Any

from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.messages import sound_blocks, text_block
from ctxsim.transcripts.model import Request, Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.tree import NONE, Block, Entry, Reply, build_threads
from ctxsim.transcripts.usage import recorded_counts
from ctxsim.transcripts.values import as_text, mapping, numbers, objects, string

NAME = "pi"
PRIORITY = 5


def detect(source: Source) -> bool:
    return any(
        (entry.get("type") == "session" and "cwd" in entry and "timestamp" in entry)
        or (entry.get("type") == "message" and "stopReason" in mapping(entry.get("message")))
        for entry in source.head()
    )


def read(source: Source) -> list[Thread]:
    entries: list[Entry] = []
    index_of: dict[str, int] = {}
    header = NONE
    damaged = {line for line, _ in source.damaged}
    for line, record in source.entries:
        while entries and (skipped := entries[-1].line + 1) < line and skipped in damaged:
            entries.append(Entry(skipped, parent=len(entries) - 1))  # `firstKeptEntryIndex` counts it.
        entry = Entry(line, time=seconds(record.get("timestamp")), parent=len(entries) - 1)
        if record.get("type") == "session":
            header, entry.parent = len(entries), NONE
        elif "parentId" in record:
            _link(source, entry, record["parentId"], index_of)
        elif not entries:
            entry.follows_gap = True
        _fill(source, entry, record)
        if entry.role == "boundary":
            position = record.get("firstKeptEntryIndex")
            first = (
                header + position
                if type(position) is int
                else index_of.get(str(record.get("firstKeptEntryId")))
            )
            entry.kept = _kept(entries, entry.parent, first)
        if name := string(record.get("id")):
            index_of[name] = len(entries)
        entries.append(entry)
    return build_threads(source, entries)


def _link(source: Source, entry: Entry, parent: Any, index_of: dict[str, int]) -> None:
    if parent is None:
        entry.parent = NONE
    elif str(parent) in index_of:
        entry.parent = index_of[str(parent)]
    else:
        entry.follows_gap = True
        source.warn(entry.line, "its parent is not earlier in the file, so it follows the line before")


def _kept(entries: list[Entry], index: int, first: int | None) -> tuple[int, ...]:
    """The tail that a compaction keeps, which stands before it in the file."""
    kept = []
    while first is not None and index >= max(first, 0):
        if entries[index].role != "boundary":
            kept.append(index)
        index = entries[index].parent
    return tuple(reversed(kept))


def _fill(source: Source, entry: Entry, record: dict[str, Any]) -> None:
    message = mapping(record.get("message"))
    content: Any
    match record.get("type"), message.get("role"):
        case "message", "assistant":
            entry.reply = _reply(source, entry, message)
            entry.role = "assistant" if entry.reply else "unsent"
            return
        case "message", "toolResult":
            result = {"type": "tool_result", "tool_use_id": message.get("toolCallId")}
            content = [
                result
                | {"content": _blocks(message.get("content")), "is_error": bool(message.get("isError"))}
            ]
        case "message", "bashExecution" if not message.get("excludeFromContext"):
            content = f"{as_text(message.get('command'))}\n{as_text(message.get('output'))}"
        case "message", "user" | "custom" | "hookMessage":
            content = _blocks(message.get("content"))
        case "custom_message", _:
            content = _blocks(record.get("content"))
        case "compaction" | "branch_summary", _:
            content = as_text(record.get("summary"))
        case "message", None:
            source.skip(entry.line, "a message that has no role")
            return
        case _:
            return
    entry.role = "boundary" if record["type"] == "compaction" else "user"
    entry.blocks = sound_blocks(source, entry.line, content)


def _reply(source: Source, entry: Entry, message: dict[str, Any]) -> Reply | None:
    """None for a call that was stopped before anything came back: nothing shows that it was billed."""
    blocks = sound_blocks(source, entry.line, _blocks(message.get("content")))
    usage, model = numbers(message.get("usage")), string(message.get("model"))
    if not (blocks or usage.get("input") or usage.get("cacheRead") or usage.get("cacheWrite")):
        return None
    stopped = message.get("stopReason") in ("aborted", "error")
    recorded = recorded_counts(
        source,
        entry.line,
        model,
        input=usage.get("input"),
        output=None if stopped else usage.get("output"),
        cache_read=usage.get("cacheRead"),
        cache_write=usage.get("cacheWrite"),
        cache_write_1h=usage.get("cacheWrite1h"),
        includes_cache=False,
    )
    sent = message.get("timestamp")  # The entry's own is when the reply ended.
    # A forked session copies its history, and older files have no response id to tell the copies by.
    made_up = f"pi-{sent}-{recorded.usage.prompt}" if recorded and type(sent) is int else None
    name = string(message.get("responseId")) or made_up
    return Reply(
        entry.line,
        Request(0, id=name, model=model, time=seconds(sent), recorded=recorded),
        blocks,
        entry.time,
    )


def _blocks(content: Any) -> list[Block]:
    if isinstance(content, str):
        return [text_block(content)] if content else []
    return [_block(part) for part in objects(content)]


def _block(part: dict[str, Any]) -> Block:
    match part.get("type"):
        case "text":
            return {"type": "text", "text": part.get("text")}
        case "thinking":
            signature = as_text(part.get("thinkingSignature"))
            if part.get("redacted"):
                return {"type": "redacted_thinking", "data": signature}
            return {"type": "thinking", "thinking": part.get("thinking"), "signature": signature}
        case "toolCall":
            arguments = mapping(part.get("arguments"))
            return {"type": "tool_use", "id": part.get("id"), "name": part.get("name"), "input": arguments}
        case "image":
            picture = {"type": "base64", "media_type": part.get("mimeType"), "data": part.get("data")}
            return {"type": "image", "source": picture}
    return part
