"""Spell what a block holds as a text and a number, which together cost what the block does.

Nothing is counted here, so that `blocks.py` can count all of a thread's texts at once. Markup is a way to
reproduce recorded counts, and need not be what the model sees.
"""

import re
from collections.abc import Mapping
from typing import Any

from ctxsim.models import Family
from ctxsim.tokens.definitions import definition_text
from ctxsim.tokens.media import image_patches, image_size, read_pdf
from ctxsim.tokens.shapes import Block, as_block, as_dict, as_list, as_text, to_json
from ctxsim.transcripts.model import UNSEEN

Cost = tuple[str, int, bool]  # A text to count, tokens to add to it, and whether the size is a guess.
Tools = Mapping[str, dict[str, Any]]  # Definitions by name.

# Fitted to recorded requests.
_THINKING_FRAME = 7
_SEALED_TEXT_SLACK_BYTES = 300
_IMAGE_FRAME = 3
_BESIDE_IMAGE = 6  # In a result that holds an image: once, and again for each block.
_DOCUMENT_FRAME: dict[Family, int] = {"3.0": 37, "4.7": 39, "4.8": 39}
_DOCUMENT_FIELD = 9
_PDF_PAGE = 1557  # Mostly the picture of the page.
_CITABLE_SENTENCE = 4
_CITATION = 17
_SEARCH_RESULT = 17
_TOOL_REFERENCE: dict[Family, int] = {"3.0": 12, "4.7": 14, "4.8": 14}
_TOOL_ADDITION = 42
_SEALED_PAGE_BYTES_PER_TOKEN: dict[Family, float] = {"3.0": 2.5, "4.7": 1.9, "4.8": 1.9}
# A signature's envelope in bytes, and its other bytes per token. Fitted to how far 599 thinking blocks made
# the recorded prompts of Claude Code logs grow.
_SEALED_THINKING: dict[Family, tuple[int, float]] = {"3.0": (170, 3.5), "4.7": (170, 2.6), "4.8": (230, 2.75)}

# Assumed, for what the request only points to.
_UNKNOWN_IMAGE_PIXELS = (640, 480)
_UNKNOWN_DEFINITION = 150
_UPLOADED_FILE = 30

_DEEPEST_CONTENT = 4  # A fetched page is a document, in a fetch result, in a result.
_SENTENCE_ENDS = re.compile(r"[.!?]\s")


def content_cost(block: Block, family: Family, tools: Tools, depth: int = 0) -> Cost:
    """Cost any block but thinking, a tool call or a tool result."""
    kind = block.get("type")
    if kind == "text":
        citations = len(as_list(block.get("citations")))
        return as_text(block.get("text")), _CITATION * citations, citations > 0
    if kind == UNSEEN:
        tokens = block.get("tokens")
        return "", tokens if isinstance(tokens, int) else 0, True

    def inner(content: object) -> Cost:
        return inner_cost(content, family, tools, depth + 1)

    match kind:
        case "image":
            data = as_text(as_dict(block.get("source")).get("data"))
            size = image_size(data) if data else None
            return "", image_patches(*(size or _UNKNOWN_IMAGE_PIXELS), family) + _IMAGE_FRAME, size is None
        case "document":
            source = as_dict(block.get("source"))
            body = inner(source.get("content")) if source.get("type") == "content" else _file_cost(source)
            return _citable_cost(block, body, _DOCUMENT_FRAME[family], ("title", "context"))
        case "search_result":
            return _citable_cost(block, inner(block.get("content")), _SEARCH_RESULT, ("title", "source"))
        case "web_search_result":
            page = round(_sealed_bytes(block.get("encrypted_content")) / _SEALED_PAGE_BYTES_PER_TOKEN[family])
            return _citable_cost(block, ("", page, True), _SEARCH_RESULT, ("title", "url", "page_age"))
        case "web_fetch_result":
            return _citable_cost(block, inner(block.get("content")), 0, ("url", "retrieved_at"))
        case "tool_search_tool_search_result":
            return inner(block.get("tool_references"))
        case "tool_reference":
            return _definition_cost(block.get("tool_name"), tools, _TOOL_REFERENCE[family])
        case "tool_addition":
            return _definition_cost(as_dict(block.get("tool")).get("name"), tools, _TOOL_ADDITION)
        case "container_upload":
            return "", _UPLOADED_FILE, True
    return _unknown_cost(block, family)


def inner_cost(content: object, family: Family, tools: Tools, depth: int = 0) -> Cost:
    """Cost the content of a result, or of any other block that holds blocks."""
    if isinstance(content, str):
        return content, 0, False
    if depth > _DEEPEST_CONTENT:
        return to_json(content), 0, True
    blocks = [as_block(block) for block in as_list(content)]
    costs = [content_cost(block, family, tools, depth) for block in blocks]
    tokens = sum(cost[1] for cost in costs)
    if any(block.get("type") == "image" for block in blocks):
        tokens += _BESIDE_IMAGE * (1 + len(blocks))
    return "".join(cost[0] for cost in costs), tokens, any(cost[2] for cost in costs)


def thinking_cost(block: Block, family: Family) -> Cost:
    """Cost the full thinking, which the signature seals even where the text is a summary or empty."""
    text = as_text(block.get("thinking"))
    sealed_bytes = _sealed_bytes(block.get("signature") or block.get("data"))
    if text and sealed_bytes - len(text.encode(errors="replace")) <= _SEALED_TEXT_SLACK_BYTES:
        return text, _THINKING_FRAME, False
    envelope_bytes, bytes_per_token = _SEALED_THINKING[family]
    return "", max(0, round((sealed_bytes - envelope_bytes) / bytes_per_token)) + _THINKING_FRAME, True


def asks_for_citations(block: Block) -> bool:
    """Say whether a document or search result switches citations on."""
    return bool(as_dict(block.get("citations")).get("enabled"))


def _sealed_bytes(base64: object) -> int:
    return len(as_text(base64)) * 3 // 4


def _file_cost(source: dict[str, Any]) -> Cost:
    """Cost a text file or a PDF. One that is elsewhere, or unreadable, counts as one blank page."""
    data = as_text(source.get("data"))
    if source.get("type") == "text":
        return data, 0, False
    text, pages = (read_pdf(data) if data else None) or ("", 1)
    return text, _PDF_PAGE * pages, True


def _citable_cost(block: Block, body: Cost, frame: int, fields: tuple[str, ...]) -> Cost:
    text, tokens, guessed = body
    if cited := asks_for_citations(block):
        tokens += _CITABLE_SENTENCE * (1 + len(_SENTENCE_ENDS.findall(text)))
    labels = [label for field in fields if (label := as_text(block.get(field)))]
    return "\n".join([*labels, text]), tokens + frame + _DOCUMENT_FIELD * len(labels), guessed or cited


def _definition_cost(name: object, tools: Tools, frame: int) -> Cost:
    if tool := tools.get(as_text(name)):
        return definition_text(tool), frame, False
    return "", _UNKNOWN_DEFINITION + frame, True


def _unknown_cost(block: Block, family: Family) -> Cost:
    """Guess from the block's JSON, where a sealed field counts by its length and not as text."""
    sealed = [key for key in block if as_text(key).startswith("encrypted_") or key == "signature"]
    shown = {key: value for key, value in block.items() if key not in (*sealed, "type", "cache_control")}
    sealed_bytes = sum(_sealed_bytes(block[key]) for key in sealed)
    return to_json(shown), round(sealed_bytes / _SEALED_PAGE_BYTES_PER_TOKEN[family]), True
