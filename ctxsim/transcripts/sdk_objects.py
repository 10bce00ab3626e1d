"""Turn the Python Agent SDK's messages, saved with `dataclasses.asdict`, back into the lines they came from.

They lose their class, and so do their blocks, so both are told by their fields.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from ctxsim.transcripts.values import as_text, first, string

Line = tuple[int, dict[str, Any]]

_BLOCK_TYPES = {"text": "text", "thinking": "thinking", "input": "tool_use", "tool_use_id": "tool_result"}


def as_lines(entries: Iterable[Line]) -> Iterator[Line]:
    """Yield each entry as the stream had it. Those that are lines already pass as they are."""
    session = None
    for line, entry in entries:
        match entry:
            case {"subtype": _, "data": {"type": "system"} as data}:
                entry = data
            case {"num_turns": _, "model_usage": models}:
                entry = entry | {"type": "result", "modelUsage": models}
            case {"content": content, "parent_tool_use_id": _} if "message" not in entry:
                message = {key: entry.get(key) for key in ("model", "usage", "stop_reason")}
                message |= {"id": entry.get("message_id"), "content": _typed(content)}
                kind = "assistant" if "model" in entry else "user"
                entry = entry | {"type": kind, "message": message}
                entry["session_id"] = entry.get("session_id") or session  # A user's message has none.
        session = string(entry.get("session_id")) or session
        yield line, entry


def _typed(content: Any) -> Any:
    return [_block(block) for block in content] if isinstance(content, list) else content


def _block(block: Any) -> Any:
    if not isinstance(block, dict) or "type" in block:
        return block
    kind = next((kind for field, kind in _BLOCK_TYPES.items() if field in block), None)
    by_server = as_text(first(block, "id", "tool_use_id")).startswith("srvtoolu_")
    fields = {key: value for key, value in block.items() if value is not None}
    return fields | {"type": f"server_{kind}" if by_server else kind}
