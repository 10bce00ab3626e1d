"""Read JSON of any shape without raising: a value of the wrong type counts as absent."""

import json
from typing import Any

Block = dict[str, Any]

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_block(value: object) -> Block:
    """Give a block, where a string stands for a text block."""
    return value if isinstance(value, dict) else {"type": "text", "text": value}


def as_list(content: object) -> list[Any]:
    """Give a list, where a lone value stands for a list of one."""
    if isinstance(content, list):
        return content
    return list(content) if isinstance(content, tuple) else [] if content is None else [content]
