"""Count all of a request that lies outside `messages` and `context_management`.

`count_head` reduces it to numbers that hold for a whole family. The other functions add what depends on the
model, so a stored `Head` can be priced on any model of its family.
"""

import json
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec

from ctxsim.models import Family, Model
from ctxsim.tokens.definitions import built_in_tokens, definition_text, tool_kind
from ctxsim.tokens.shapes import as_block, as_dict, as_list, as_text
from ctxsim.tokens.text import count_texts, text_tokens
from ctxsim.transcripts.model import Ttl

# Fitted to recorded requests. Where a family has no recording, it takes the figure of its vocabulary.
_REQUEST_FRAME: dict[Family, int] = {"3.0": 7, "4.7": 11, "4.8": 6}
_OUTPUT_FORMAT: dict[Family, int] = {"3.0": 81, "4.7": 119, "4.8": 119}
_DEFERRED_TOOLS: dict[Family, int] = {"3.0": 0, "4.7": 93, "4.8": 93}
_MCP_PROMPT: dict[Family, int] = {"3.0": 73, "4.7": 102, "4.8": 102}  # With no tool of the server's own.
_TAIL: dict[Family, tuple[int, int]] = {"3.0": (3, 1), "4.7": (6, 1), "4.8": (4, 2)}  # After text, a result.
_PARALLEL_CALLS_PROMPT = 208
_THINKING_PROMPT = 29
_ADAPTIVE_PROMPT = 17
_TASK_BUDGET = 36


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """A `cache_control` on a tool or a system block, with the tokens of its tier up to there."""

    tokens: int
    one_hour: bool


class Head(msgspec.Struct, frozen=True, omit_defaults=True):
    """A request's tools, system prompt and settings, as numbers and flags."""

    definition_tokens: int = 0
    system_tokens: int = 0
    format_tokens: int = 0
    other_tokens: int = 0
    has_tools: bool = False
    has_memory_tool: bool = False
    forces_tool: bool = False
    one_call_a_turn: bool = False
    budgeted_thinking: bool = False
    adaptive_thinking: bool = False
    tool_marks: tuple[Mark, ...] = ()
    system_marks: tuple[Mark, ...] = ()


class HeadTokens(NamedTuple):
    """The head by cache tier. `rest` includes the request's frame."""

    tools: int
    system: int
    rest: int


def count_head(body: Mapping[str, Any], family: Family) -> Head:
    """Count what a request body holds besides `messages` and `context_management`."""
    tools = [as_dict(tool) for tool in as_list(body.get("tools"))]
    tool_ends = list(accumulate(_tool_sizes(tools, family), initial=0))
    system = [as_block(block) for block in as_list(body.get("system"))]
    choice, output = as_dict(body.get("tool_choice")), as_dict(body.get("output_config"))
    schema = as_dict(output.get("format") or body.get("output_format")).get("schema")
    thinking = as_dict(body.get("thinking")).get("type")
    has_servers = bool(body.get("mcp_servers"))
    return Head(
        definition_tokens=tool_ends[-1] + _MCP_PROMPT[family] * has_servers,
        system_tokens=_system_tokens(system, bool(tools), family),
        format_tokens=0 if schema is None else _format_tokens(schema, family),
        other_tokens=_choice_tokens(choice, family) + (_TASK_BUDGET if output.get("task_budget") else 0),
        has_tools=bool(tools) or has_servers,
        has_memory_tool=any(tool_kind(tool) == "memory" for tool in tools),
        forces_tool=choice.get("type") in ("any", "tool"),
        one_call_a_turn=bool(choice.get("disable_parallel_tool_use")),
        budgeted_thinking=thinking == "enabled",
        adaptive_thinking=thinking == "adaptive",
        tool_marks=tuple(Mark(tool_ends[end], one_hour) for end, one_hour in _marked(tools)),
        system_marks=tuple(
            Mark(_system_tokens(system[:end], bool(tools), family), one_hour)
            for end, one_hour in _marked(system)
        ),
    )


def _tool_sizes(tools: list[dict[str, Any]], family: Family) -> list[int]:
    """Size each tool. The first also carries what is paid once."""
    deferred = [bool(tool.get("defer_loading")) for tool in tools]
    texts = [
        definition_text(tool) if tool_kind(tool) == "custom" and not later else ""
        for tool, later in zip(tools, deferred, strict=True)
    ]
    counts = count_texts(texts, family)
    sizes = [
        0 if later else counts[text] + 1 if text else built_in_tokens(tool, family)  # And a line feed.
        for tool, text, later in zip(tools, texts, deferred, strict=True)
    ]
    if sizes:
        sizes[0] += (not any(texts)) + _DEFERRED_TOOLS[family] * any(deferred)
    return sizes


def _system_tokens(blocks: list[dict[str, Any]], after_tools: bool, family: Family) -> int:
    text = "".join(as_text(block.get("text")) for block in blocks)
    if after_tools and text:  # The blank line that parts them absorbs any more line feeds.
        return text_tokens(f"x\n\n{text}", family) - text_tokens("x\n\nx", family) + 1
    return text_tokens(text, family)


def _format_tokens(schema: object, family: Family) -> int:
    return text_tokens(json.dumps(schema, indent=2, default=str), family) + _OUTPUT_FORMAT[family]


def _choice_tokens(choice: dict[str, Any], family: Family) -> int:
    if choice.get("type") != "tool":
        return 0
    name = text_tokens(f'x="{choice.get("name")}"', family) - text_tokens('x=""', family)
    return name + (1 if family == "3.0" else 2)


def _marked(blocks: list[dict[str, Any]]) -> list[tuple[int, bool]]:
    """List where each marked prefix ends, and whether it is kept for an hour."""
    controls = enumerate((block.get("cache_control") for block in blocks), 1)
    return [(end, as_dict(control).get("ttl") == "1h") for end, control in controls if control]


def head_tokens(head: Head, model: Model) -> HeadTokens:
    """Split a head's tokens on one model among the cache tiers."""
    tools = head.definition_tokens + _tool_prompt(head, model)
    settings = head.format_tokens + head.other_tokens + _thinking_prompt(head, model)
    return HeadTokens(
        tools, head.system_tokens, settings + _joints(head, model) + _REQUEST_FRAME[model.family]
    )


def _tool_prompt(head: Head, model: Model) -> int:
    if not head.has_tools:
        return 0
    if head.one_call_a_turn and not head.forces_tool and model.version == (4, 5):
        return model.tool_prompt[0] - _PARALLEL_CALLS_PROMPT
    return model.tool_prompt[head.forces_tool]


def _thinking_prompt(head: Head, model: Model) -> int:
    if head.budgeted_thinking:
        return _THINKING_PROMPT - (model.version == (3, 7)) + (model.version == (4, 0) and head.has_tools)
    is_opus_4_6 = (model.nearest or model.id) == "claude-opus-4-6"
    return _ADAPTIVE_PROMPT if head.adaptive_thinking and is_opus_4_6 and not head.forces_tool else 0


def _joints(head: Head, model: Model) -> int:
    """Count the blank lines between the parts of the head."""
    if model.version >= (4, 6):
        return int(head.system_tokens > 0)
    return max(0, head.has_tools + (head.system_tokens > 0) + (head.format_tokens > 0) - 1)


def head_marks(head: Head, model: Model) -> list[tuple[int, Ttl]]:
    """Give the size of the prefix, and the TTL, at each `cache_control` in tools and system."""
    tiers = (
        (_tool_prompt(head, model), head.tool_marks),
        (head_tokens(head, model).tools, head.system_marks),
    )
    return [
        (start + mark.tokens, "1h" if mark.one_hour else "5m") for start, marks in tiers for mark in marks
    ]


def memory_tool_tokens(head: Head, model: Model, *, calls_tools: bool = False) -> int:
    """Count what the memory tool adds. An agent that `calls_tools` has their preamble, shown or not."""
    if head.has_memory_tool:
        return 0
    if calls_tools:
        head = msgspec.structs.replace(head, has_tools=True, definition_tokens=head.definition_tokens or 1)
    definitions = (head.definition_tokens or 1) + built_in_tokens({"type": "memory"}, model.family)
    with_memory = msgspec.structs.replace(head, has_tools=True, definition_tokens=definitions)
    return sum(head_tokens(with_memory, model)) - sum(head_tokens(head, model))


def tail_tokens(family: Family, after_result: bool) -> int:
    """Count the end of the frame, which stays uncached behind a breakpoint on the final block."""
    return _TAIL[family][after_result]


def compaction_costs(model: Model) -> tuple[int, int]:
    """C4: give what a compaction edit adds to every request, and what the summarising pass adds to that."""
    return (40, 44) if model.family == "4.8" else (71, 97)  # 4.7 has no recording.
