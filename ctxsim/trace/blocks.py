"""Say what each block of a thread is, which call each result answers, and which calls repeat."""

from collections.abc import Hashable
from typing import Any

from ctxsim.trace.model import ERROR, SERVER_TOOL, TINY_IN_BYTES, TINY_IN_CHARACTERS, Blocks, Kind
from ctxsim.transcripts.model import UNSEEN, Message

TINY_RESULT_LENGTH = 46  # T5 (reported)

_KINDS = {
    "thinking": Kind.THINKING,
    "redacted_thinking": Kind.THINKING,
    "tool_use": Kind.CALL,
    "server_tool_use": Kind.CALL,
    "mcp_tool_use": Kind.CALL,
    "tool_result": Kind.RESULT,
    "image": Kind.MEDIA,
    "document": Kind.MEDIA,
    UNSEEN: Kind.UNSEEN,
}
_TARGET_KEYS = ("file_path", "filePath", "notebook_path", "filename", "file", "url", "uri", "path")
_SEARCH_KEYS = frozenset({"pattern", "query", "regex"})


def describe_blocks(messages: list[Message]) -> tuple[Blocks, list[str]]:
    """Return the blocks of `messages` as numbers, and the tool names that those refer to."""
    kinds: list[int] = []
    details: list[tuple[int, int, int]] = []  # Flags, tool and call offset.
    tools: dict[str, int] = {}
    open_calls: dict[str, tuple[int, int]] = {}
    calls: dict[Hashable, list[int]] = {}
    targets: dict[Hashable, list[int]] = {}
    for message in messages:
        from_model = message["role"] == "assistant"
        for block in message["content"]:
            index, kind, detail = len(kinds), _kind(block, from_model), (0, -1, 0)
            if kind is Kind.CALL:
                tool = tools.setdefault(str(block.get("name")), len(tools))
                open_calls[str(block.get("id"))] = index, tool
                detail = (SERVER_TOOL * (block["type"] != "tool_use"), tool, 0)
                arguments = block.get("input")
                calls.setdefault((tool, _spelling(arguments)), []).append(index)
                if target := _target(arguments):
                    targets.setdefault(target, []).append(index)
            elif kind is Kind.RESULT:
                call, tool = open_calls.get(str(block.get("tool_use_id")), (index, -1))
                detail = (_result_flags(block), tool, index - call)
            kinds.append(kind.value)
            details.append(detail)
    flags, tool_of, offsets = ([detail[column] for detail in details] for column in range(3))
    groups = _number_repeats(calls, len(kinds)), _number_repeats(targets, len(kinds))
    return Blocks(kinds, flags, tool_of, offsets, *groups), list(tools)


def _kind(block: dict[str, Any], from_model: bool) -> Kind:
    name = str(block.get("type"))
    if name in _KINDS:
        return _KINDS[name]
    if name.endswith("_tool_result"):
        return Kind.RESULT
    if name == "compaction" and block.get("content") is not None:  # C9: a null summary is ignored.
        return Kind.SUMMARY
    return Kind.REPLY if from_model else Kind.PROMPT


def _result_flags(block: dict[str, Any]) -> int:
    flags = ERROR * bool(block.get("is_error"))
    if block["type"] != "tool_result":
        return flags | SERVER_TOOL
    text = block.get("content")
    if isinstance(text, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in text):
        text = "".join(str(part.get("text", ""))[: TINY_RESULT_LENGTH + 1] for part in text)
    if isinstance(text, str) and 0 < len(text) <= TINY_RESULT_LENGTH:
        in_bytes = len(text.encode("utf-8", "replace")) <= TINY_RESULT_LENGTH
        flags |= TINY_IN_CHARACTERS | TINY_IN_BYTES * in_bytes
    return flags


def _spelling(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return repr(arguments)
    # A shell command's `description` is a caption that differs from one run of it to the next.
    caption = "description" if "command" in arguments else None
    return repr([(key, arguments[key]) for key in sorted(arguments, key=str) if key != caption])


def _target(arguments: Any) -> str | None:
    """Return the file or URL that a call is about. A search is not about the place that it looks in."""
    if isinstance(arguments, dict) and _SEARCH_KEYS.isdisjoint(arguments):
        for key in _TARGET_KEYS:
            if isinstance(target := arguments.get(key), str):
                return target
    return None


def _number_repeats(groups: dict[Hashable, list[int]], length: int) -> list[int]:
    numbers = [0] * length
    for number, members in enumerate((group for group in groups.values() if len(group) > 1), 1):
        for index in members:
            numbers[index] = number
    return numbers
