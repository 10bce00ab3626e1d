"""Turn the content parts of other APIs and frameworks into Messages-API blocks.

It knows those of OpenAI (chat and responses), LangChain, Inspect, pydantic-ai, OpenTelemetry, the Vercel
AI SDK, Bedrock's Converse, Gemini, Haystack and LlamaIndex. Messages-API blocks, and parts that it does
not know, pass as they are.
"""

import re
from typing import Any

from ctxsim.transcripts.messages import Block, text_block
from ctxsim.transcripts.values import as_text, decoded, dig, first, mapping, objects, string

_TEXTS = ("text", "input_text", "output_text", "refusal", "text-content", "summary_text")
# The calls of OpenAI's Responses API that the client runs, and their results.
CALL_ITEMS = (
    *("function_call", "custom_tool_call", "local_shell_call", "shell_call"),
    *("apply_patch_call", "computer_call"),
)
RESULT_ITEMS = (*(f"{call}_output" for call in CALL_ITEMS), "function_call_result")
_CALLS = ("tool_call", "tool-call", "function", "toolCall", *CALL_ITEMS)
_RESULTS = ("tool_call_response", "tool-result", *RESULT_ITEMS)
_IMAGES = ("image", "image_url", "input_image", "image-url", "computer_screenshot")
_FILES = ("document", "file", "input_file", "document-url", "binary", "blob", "uri")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType", "mediaType", "image_mimetype", "document_mimetype")
_UNSENT = ("cache-point", "cachePoint", "cache", "step-start")
# Converse, Gemini and Haystack have no type field: a part's one key says what it is.
_KEYED = {
    **dict.fromkeys(("toolUse", "functionCall", "function_call", "tool_call"), "tool_call"),
    **dict.fromkeys(
        ("toolResult", "functionResponse", "function_response", "tool_call_result"), "tool_call_response"
    ),
    **dict.fromkeys(("inlineData", "inline_data", "document"), "file"),
    **dict.fromkeys(("reasoningContent", "reasoning"), "reasoning"),
    **{"image": "image", "cachePoint": "cachePoint"},
}
_RESULT_PARTS = (*_TEXTS, *_IMAGES, *_FILES, "search_result", "tool_reference")
_SIGNATURES = (
    ("signature",),
    ("extras", "signature"),  # LangChain
    ("additional_information", "signature"),  # LlamaIndex
    ("providerOptions", "anthropic", "signature"),  # The Vercel AI SDK's model messages,
    ("providerMetadata", "anthropic", "signature"),  # and its UI messages
)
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
    given = decoded(first(inner, "arguments", "args", "input", "tool_kwargs", "action", "operation"))
    if not name and call.get("type") in CALL_ITEMS:  # A built-in tool has no name but its type.
        name = call["type"].removesuffix("_call")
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
    return as_text(first(part, "call_id", "callId", "tool_call_id", "toolCallId", "toolUseId", "id"))


def _is_result_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    if "block_type" in part:
        return True
    if "type" not in part:
        return len(part) == 1 and next(iter(part)) in ("text", "json", "image", "document")
    payload = ("text", "source", "image", "image_url", "base64", "data", "document", "tool_name")
    return part["type"] in _RESULT_PARTS and first(part, *payload) is not None


def _block(part: Any) -> Block | None:
    if not isinstance(part, dict):
        return text_block(text) if (text := as_text(part)) else None
    kind = string(first(part, "type", "part_kind", "kind", "block_type"))
    if kind is None:
        key = next((key for key in _KEYED if isinstance(part.get(key), dict)), None)
        if key is None and part.get("thought") is True:  # Gemini
            return _thinking(part)
        if key is None:
            texts = (part[key] for key in ("text", "json") if isinstance(part.get(key), str))
            return _block(next(texts, as_text(part)))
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
    elif part.get("type") in RESULT_ITEMS and dig(content, "type") and _is_result_part(content):
        content = [content]
    failed = part.get("status") == "error" or part.get("error") is True
    return result_block(_call_id(mapping(part.get("origin")) or part), content, failed=failed)


def _thinking(part: dict[str, Any]) -> Block | None:
    # Haystack and OpenAI's Agents SDK keep the signed original beside their own copy.
    kept = dig(part, "extra", "reasoning_contents") or dig(part, "provider_data", "thinking_blocks")
    if len(originals := objects(kept)) == 1:
        part = mapping(dig(originals[0], "reasoning_content", "reasoning_text")) or originals[0]
    said = first(part, "thinking", "reasoning", "reasoning_text", "text", "content")
    text = _joined(said) or as_text(said or "")
    signature = next(filter(None, (string(dig(part, *path)) for path in _SIGNATURES)), "")
    summary = part.get("summary")
    if part.get("redacted"):  # Inspect then keeps the signature in the place of the text.
        if summary is None:
            return {"type": "redacted_thinking", "data": text}
        text, signature = "", text
    text = text or string(summary) or _joined(summary)
    return {"type": "thinking", "thinking": text, "signature": signature} if text or signature else None


def _joined(pieces: Any) -> str:
    return "\n".join(as_text(piece.get("text")) for piece in objects(pieces))


def _media(kind: str, part: dict[str, Any]) -> Block:
    fields = {**part, **mapping(first(part, "image_url", "file", "source"))}
    keys = ("url", "uri", "base64", "data", "file_data", "bytes", "path", "image_url", "image", "document")
    data = next(filter(None, (string(fields.get(key)) for key in (*keys, "base64_image", "content"))), "")
    media_type = string(first(fields, *_MEDIA_TYPES)) or ""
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
