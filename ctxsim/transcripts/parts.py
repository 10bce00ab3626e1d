"""Turn the content parts of other APIs and frameworks into Messages-API blocks.

It knows those of OpenAI (chat and responses), LangChain, Inspect, pydantic-ai, OpenTelemetry, the Vercel
AI SDK, Bedrock's Converse and Gemini. Messages-API blocks, and parts that it does not know, pass as they are.
"""

from __future__ import annotations

import re
from typing import Any

from ctxsim.transcripts.messages import Block, text_block
from ctxsim.transcripts.values import as_text, decoded, dig, first, mapping, objects, string

_TEXTS = ("text", "input_text", "output_text", "refusal", "text-content", "summary_text")
_CALLS = ("tool_call", "tool-call", "function_call", "function", "custom_tool_call", "toolCall")
_RESULTS = ("tool_call_response", "tool-result", "function_call_output", "custom_tool_call_output")
_IMAGES = ("image", "image_url", "input_image", "image-url")
_FILES = ("document", "file", "input_file", "document-url", "binary", "blob", "uri")
_UNSENT = ("cache-point", "cachePoint", "step-start")
# Converse, Gemini and Haystack have no type field: a part's one key says what it is.
_KEYED = {
    **dict.fromkeys(("toolUse", "functionCall", "function_call", "tool_call"), "tool_call"),
    **dict.fromkeys(
        ("toolResult", "functionResponse", "function_response", "tool_call_result"), "tool_call_response"
    ),
    **dict.fromkeys(("inlineData", "inline_data", "document"), "file"),
    **{"image": "image", "reasoningContent": "reasoning", "cachePoint": "cachePoint"},
}
_RESULT_PARTS = (*_TEXTS, *_IMAGES, *_FILES, "search_result", "tool_reference")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]{0,200},")

FOREIGN_TYPES = frozenset((*_TEXTS, *_CALLS, *_RESULTS, *_IMAGES, *_FILES, "reasoning")) - {
    "text",
    "image",
    "document",
}


def blocks_of(content: Any) -> list[Block]:
    """Convert a message's content. Calls and results that have no id get an empty one."""
    parts = content if isinstance(content, list) else [content]
    blocks: list[Block] = []
    for part in parts:
        if block := _block(part):
            mark = dig(part, "cache_control")
            blocks.append({**block, "cache_control": mark} if mark and block is not part else block)
    return blocks


def call_block(call: dict[str, Any]) -> Block:
    """Convert a tool call."""
    function = call.get("function")
    inner = function if isinstance(function, dict) else call
    name = first(inner, "name", "function", "function_name", "toolName", "tool_name")
    given = decoded(first(inner, "arguments", "args", "input"))
    return {
        "type": "tool_use",
        "id": _call_id(call),
        "name": string(name) or "unknown",
        "input": given if isinstance(given, dict) else {"input": given} if given else {},
    }


def result_block(call_id: Any, content: Any, *, failed: bool = False) -> Block:
    """Convert a tool's result. Data that is no list of parts becomes the JSON that was sent for it."""
    block: Block = {"type": "tool_result", "tool_use_id": as_text(call_id)}
    is_parts = content and isinstance(content, list) and all(map(_is_result_part, content))
    block["content"] = blocks_of(content) if is_parts else as_text(content)
    return {**block, "is_error": True} if failed else block


def tools_of(definitions: Any) -> list[dict[str, Any]]:
    """Convert tool definitions. Bare names are left out, as they say nothing of the size."""
    tools = []
    listed = decoded(definitions)
    for tool in objects([decoded(item) for item in listed] if isinstance(listed, list) else None):
        inner = mapping(first(tool, "function", "toolSpec")) or tool
        schema = decoded(first(inner, "parameters", "parameters_json_schema", "inputSchema", "input_schema"))
        if not string(inner.get("name")):
            continue
        if schema is None and string(tool.get("type")) not in (None, "function"):
            tools.append(tool)  # One of Anthropic's own.
            continue
        converted = {"name": inner["name"], "input_schema": mapping(dig(schema, "json") or schema)}
        extras = {**tool, **inner}
        tools.append(converted | {k: extras[k] for k in ("description", "cache_control") if extras.get(k)})
    return tools


def _call_id(part: dict[str, Any]) -> str:
    return as_text(first(part, "call_id", "tool_call_id", "toolCallId", "toolUseId", "id"))


def _is_result_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    if "type" not in part:
        return len(part) == 1 and next(iter(part)) in ("text", "json", "image", "document")
    payload = ("text", "source", "image", "image_url", "base64", "data", "document", "tool_name")
    return part["type"] in _RESULT_PARTS and first(part, *payload) is not None


def _block(part: Any) -> Block | None:
    if not isinstance(part, dict):
        return text_block(text) if (text := as_text(part)) else None
    kind = string(first(part, "type", "part_kind", "kind"))
    if kind is None:
        key = next((key for key in _KEYED if isinstance(part.get(key), dict)), None)
        if key is None:
            return _block(
                next((part[key] for key in ("text", "json") if string(part.get(key))), as_text(part))
            )
        kind, part = _KEYED[key], part[key]
    if kind in _TEXTS:
        if kind == "text" and "type" in part and isinstance(part.get("text"), str):
            return part if part["text"] else None
        return _block(as_text(first(part, "text", "content", "refusal")))
    if kind == "tool_use" and "tool_type" in part:  # Inspect's record of a server tool, call and result.
        return text_block(as_text(part.get("arguments")) + as_text(part.get("result")))
    if kind in _CALLS or (kind == "tool_use" and not isinstance(part.get("input"), dict)):
        return call_block(part)
    if kind in _RESULTS:
        return _result(part)
    if kind == "reasoning" or (kind == "thinking" and "thinking" not in part):
        return _thinking(mapping(part.get("reasoningText")) or part)
    if kind in _IMAGES + _FILES and not dig(part, "source", "type"):
        return _media(kind, part)
    return None if kind in _UNSENT else part if "type" in part else {**part, "type": kind}


def _result(part: dict[str, Any]) -> Block:
    content = first(part, "response", "result", "output", "content")
    if isinstance(content, dict) and content.keys() == {"type", "value"}:  # The Vercel AI SDK's wrapper.
        content = content["value"]
    return result_block(
        _call_id(mapping(part.get("origin")) or part), content, failed=part.get("status") == "error"
    )


def _thinking(part: dict[str, Any]) -> Block | None:
    text = as_text(first(part, "reasoning", "text", "content") or "")
    signature = string(part.get("signature")) or string(dig(part, "extras", "signature")) or ""
    summary = part.get("summary")
    if part.get("redacted"):  # Inspect then keeps the signature in the place of the text.
        if summary is None:
            return {"type": "redacted_thinking", "data": text}
        text, signature = "", text
    text = text or string(summary) or "\n".join(as_text(piece.get("text")) for piece in objects(summary))
    return {"type": "thinking", "thinking": text, "signature": signature} if text or signature else None


def _media(kind: str, part: dict[str, Any]) -> Block:
    fields = {**part, **mapping(first(part, "image_url", "file", "source"))}
    keys = ("url", "uri", "base64", "data", "file_data", "bytes", "path", "image_url", "image", "document")
    data = next(filter(None, (string(fields.get(key)) for key in (*keys, "content"))), "")
    media_type = string(first(fields, "media_type", "mime_type", "mimeType", "mediaType")) or ""
    if header := _DATA_URL.match(data):
        media_type, data = header[1], data[header.end() :]
    is_image = kind in _IMAGES or media_type.startswith("image/") or fields.get("modality") == "image"
    if not data or "." in data[:2000]:  # Base64 has no dots, and an address or a path has.
        source = {"type": "url", "url": data}
    else:
        media_type = media_type or ("image/png" if is_image else "application/pdf")
        source = {
            "type": "base64",
            "media_type": media_type,
            "data": data.replace("-", "+").replace("_", "/"),
        }
    return {"type": "image" if is_image else "document", "source": source}
