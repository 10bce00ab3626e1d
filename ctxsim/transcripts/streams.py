"""Fold the events of a streamed response into the response that they spell."""

from collections import defaultdict
from typing import Any

from ctxsim.transcripts.values import as_text, decoded, dig, mapping, objects, string

_TEXT_FIELDS = ("text", "thinking", "signature", "content", "partial_json")


def events_in(text: str) -> list[dict[str, Any]]:
    """Parse server-sent events. One that was cut off is left out."""
    lines = (line.removeprefix("data:") for line in text.split("\n") if line.startswith(("data:", "{")))
    return objects([decoded(line) for line in lines])


def folded(events: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the response, in the shape of the API that streamed it, or None if they spell none."""
    for event in events:
        if event.get("type") == "message_start":
            return _message(events)
        if event.get("type") == "error":
            return event
        if event.get("type") == "response.completed":
            return mapping(event.get("response"))
        if "choices" in event:
            return _completion(events)
    return None


def _message(events: list[dict[str, Any]]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    blocks: dict[str, dict[str, Any]] = {}
    pieces: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    usage: dict[str, Any] = {}
    for event in events:
        kind, index, delta = event.get("type"), str(event.get("index")), mapping(event.get("delta"))
        if kind == "message_start":
            message = dict(mapping(event.get("message")))
            usage = {**mapping(message.get("usage")), "output_tokens": None}  # Unknown until the end.
        elif kind == "content_block_start":
            blocks[index] = dict(mapping(event.get("content_block")))
        elif kind == "content_block_delta" and index in blocks:
            for field in _TEXT_FIELDS:
                if piece := string(delta.get(field)):
                    pieces[index, field].append(piece)
        elif kind == "message_delta":
            usage |= {key: value for key, value in mapping(event.get("usage")).items() if value is not None}
            message |= delta
            if event.get("context_management"):
                message["context_management"] = event["context_management"]
    for (index, field), texts in pieces.items():
        if field == "partial_json":
            blocks[index]["input"] = mapping(decoded("".join(texts)))
        else:
            blocks[index][field] = as_text(blocks[index].get(field)) + "".join(texts)
    return {**message, "content": [*objects(message.get("content")), *blocks.values()], "usage": usage}


def _completion(events: list[dict[str, Any]]) -> dict[str, Any]:
    """Fold the chunks of an OpenAI-style chat completion."""
    about: dict[str, Any] = {}
    texts = []
    calls: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for event in events:
        about |= {key: event[key] for key in ("id", "model", "usage") if event.get(key)}
        for choice in objects(event.get("choices"))[:1]:
            texts.append(as_text(dig(choice, "delta", "content")))
            for piece in objects(dig(choice, "delta", "tool_calls")):
                calls[str(piece.get("index"))].append(piece)
    tool_calls = [
        {
            "id": pieces[0].get("id"),
            "name": dig(pieces[0], "function", "name"),
            "arguments": "".join(as_text(dig(piece, "function", "arguments")) for piece in pieces),
        }
        for pieces in calls.values()
    ]
    message = {"role": "assistant", "content": "".join(texts), "tool_calls": tool_calls}
    return {**about, "choices": [{"message": message}]}
