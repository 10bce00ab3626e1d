"""What one entry of a request's `tools` costs."""

import json
import re
from typing import Any

from ctxsim.models import Family
from ctxsim.tokens.shapes import as_text

# By type, with or without its date: tokens on the older vocabulary and on the newer. Documented: bash and
# the older text_editor. Measured: the newer bm25 and advisor, and the rest of the older column
# (code_execution only roughly). The others are a third more, or a quarter less, than their neighbour.
_BUILT_IN = {
    "bash": (244, 325),
    "text_editor": (700, 930),
    "memory": (1068, 1420),
    "computer": (1325, 1760),
    "computer_20250124": (1319, 1760),
    "web_search": (1709, 2270),
    "web_fetch": (524, 700),
    "tool_search_tool_bm25": (188, 263),
    "tool_search_tool_regex": (212, 290),
    "code_execution": (1730, 2300),
    "code_execution_20250522": (430, 570),
    "advisor": (565, 752),
}
_UNKNOWN_BUILT_IN = (
    700,
    930,
)  # Assumed. An MCP toolset is one of these: its definitions are not in the request.

_sorted_json = json.JSONEncoder(sort_keys=True, default=str).encode


def tool_kind(tool: dict[str, Any]) -> str:
    """Give a tool's type without its date."""
    return re.sub(r"_\d{8}$", "", as_text(tool.get("type"))) or "custom"


def built_in_tokens(tool: dict[str, Any], family: Family) -> int:
    """Count a tool that Anthropic defines."""
    sizes = _BUILT_IN.get(as_text(tool.get("type"))) or _BUILT_IN.get(tool_kind(tool), _UNKNOWN_BUILT_IN)
    return sizes[family != "3.0"]


def definition_text(tool: dict[str, Any]) -> str:
    """Spell a custom tool so that the text costs what the tool does."""
    fields = {"name": tool.get("name"), "parameters": tool.get("input_schema")}
    if tool.get("description"):
        fields["description"] = tool["description"]
    return f"<function>{_sorted_json(fields)}</function>"
