"""Check raw `context_management` data as the API would, and build a `Config` from it.

Every fault is found, not only the first, so that `lint` can list them all.
"""

import difflib
import json
from collections.abc import Collection
from numbers import Real
from typing import Any, NamedTuple

from ctxsim.config.schema import (
    CLEAR_THINKING,
    CLEAR_TOOL_USES,
    COMPACT,
    MIN_COMPACTION_TRIGGER_TOKENS,
    ClearThinking,
    ClearToolUses,
    Compact,
    Config,
    Count,
)

MAX_COUNT = 2**53  # The engine's arithmetic is exact up to here.
_EDITS: dict[str, Any] = {CLEAR_THINKING: ClearThinking, CLEAR_TOOL_USES: ClearToolUses, COMPACT: Compact}
# Field: its units, the least value, and whether null is allowed.
_COUNTS: dict[str, dict[str, tuple[tuple[str, ...], int, bool]]] = {
    CLEAR_TOOL_USES: {
        "trigger": (("input_tokens", "tool_uses"), 1, False),
        "keep": (("tool_uses",), 0, False),
        "clear_at_least": (("input_tokens",), 0, True),
    },
    CLEAR_THINKING: {"keep": (("thinking_turns",), 1, False)},  # V8
    COMPACT: {"trigger": (("input_tokens",), MIN_COMPACTION_TRIGGER_TOKENS, True)},  # V3
}
# Field: the types that it takes, and how to say so.
_PLAIN: dict[str, tuple[tuple[type, ...], str]] = {
    "exclude_tools": ((list, tuple, type(None)), 'a list of tool names, such as ["memory"]'),
    "clear_tool_inputs": ((bool, list, tuple, type(None)), "true, false or a list of tool names"),
    "pause_after_compaction": ((bool,), "true or false"),
    "instructions": ((str, type(None)), "a string"),
}


class Problem(NamedTuple):
    """One reason for the API to reject a config. `rule` is its stable name in `lint`."""

    rule: str
    path: str
    cause: str
    fix: str


def validate(raw: Any) -> tuple[Config, list[Problem]]:
    """Return the valid part of `raw` and what is wrong with the rest."""
    problems: list[Problem] = []
    edits: dict[str, Any] = {}
    for index, raw_edit in enumerate(_edit_list(raw, problems)):
        path = f"edits.{index}"
        kind = raw_edit.get("type") if isinstance(raw_edit, dict) else None
        if not isinstance(raw_edit, dict):
            problems.append(_malformed(path, raw_edit, f'an object such as {{"type": "{CLEAR_TOOL_USES}"}}'))
        elif not isinstance(kind, str) or kind not in _EDITS:
            cause = f"unknown edit type {_show(kind)}" if "type" in raw_edit else "the edit has no type"
            problems.append(Problem("unknown-edit", f"{path}.type", cause, suggest(kind, _EDITS)))
        elif kind in edits:
            problems.append(Problem("repeated-edit", path, f"{kind} is given twice", "Keep one of them."))
        else:
            if kind == CLEAR_THINKING and index:  # V1
                cause = f"{kind} must be the first edit"
                problems.append(Problem("thinking-not-first", path, cause, "Move it to the top of `edits`."))
            edits[kind] = _edit(kind, raw_edit, path, problems)
    return Config(edits.get(CLEAR_THINKING), edits.get(CLEAR_TOOL_USES), edits.get(COMPACT)), problems


def _edit_list(raw: Any, problems: list[Problem]) -> Collection[Any]:
    if isinstance(raw, list) or (isinstance(raw, dict) and "type" in raw and "edits" not in raw):
        problems.append(
            Problem("malformed-field", "edits", "it is missing", 'Wrap edits as {"edits": [...]}.')
        )
    elif not isinstance(raw, dict):
        problems.append(_malformed("context_management", raw, 'an object: {"edits": [...]}'))
    else:
        for key in raw:
            if key != "edits":
                problems.append(Problem("unknown-field", str(key), "unknown field", suggest(key, ["edits"])))
        edits = raw.get("edits", ())
        if isinstance(edits, (list, tuple)):
            return edits
        problems.append(_malformed("edits", edits, "a list of edits"))
    return ()


def _edit(kind: str, raw: dict[str, Any], path: str, problems: list[Problem]) -> Any:
    edit_type, counts = _EDITS[kind], _COUNTS[kind]
    fields: dict[str, Any] = {}
    for key, value in raw.items():
        if key == "type":
            continue
        if shape := counts.get(key):
            units, least, nullable = shape
            if kind == CLEAR_THINKING and value in ("all", {"type": "all"}):
                fields[key] = "all"
            elif (value is not None or not nullable) and (
                count := _count(value, units, least, path, key, problems)
            ):
                fields[key] = count
        elif key in edit_type.__struct_fields__:
            types, expected = _PLAIN[key]
            names = tuple(value) if isinstance(value, list | tuple) else None
            if not isinstance(value, types) or not all(isinstance(name, str) for name in names or ()):
                problems.append(_malformed(f"{path}.{key}", value, expected))
            elif value is not None:
                fields[key] = value if names is None else names
        else:
            fix = suggest(key, edit_type.__struct_fields__)
            problems.append(Problem("unknown-field", f"{path}.{key}", f"{kind} has no such field", fix))
    return edit_type(**fields)


def _count(
    raw: Any, units: tuple[str, ...], least: int, edit_path: str, key: str, problems: list[Problem]
) -> Count | None:
    if not isinstance(raw, dict) or len(raw) != 2 or "type" not in raw or "value" not in raw:
        number = raw if type(raw) is int else "N"
        problem = _malformed(f"{edit_path}.{key}", raw, f'{{"type": "{units[0]}", "value": {number}}}')
    elif raw["type"] not in units:
        problem = _malformed(f"{edit_path}.{key}.type", raw["type"], " or ".join(map(json.dumps, units)))
    elif type(value := raw["value"]) is not int and type(value := _whole(value)) is not int:
        problem = _malformed(f"{edit_path}.{key}.value", value, "a whole number, without quotes")
    elif not least <= value <= MAX_COUNT:
        bound = f"at least {least}" if value < least else f"at most {MAX_COUNT}"
        problem = Problem(
            "out-of-range", f"{edit_path}.{key}.value", f"{value} is out of range", f"Make it {bound}."
        )
    else:
        return Count(raw["type"], value)
    problems.append(problem)
    return None


def _whole(value: Any) -> Any:
    """Take 1e5, 100000.0 and numpy's numbers as the integer that they spell."""
    if isinstance(value, int):
        return value
    return int(value) if isinstance(value, Real) and float(value).is_integer() else value  # type: ignore[call-overload]


def _malformed(path: str, value: Any, expected: str) -> Problem:
    return Problem("malformed-field", path, f"{_show(value)} is not valid here", f"Write {expected}.")


def suggest(word: Any, known: Collection[str]) -> str:
    """Return the fix for a name that is not among those `known`."""
    close = difflib.get_close_matches(str(word)[:80].lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."


def _show(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return "this object" if isinstance(value, dict) else "this list"
    return json.dumps(value, default=str)[:80]
