"""Take a config from wherever users have it: a dict, an SDK object, inline JSON, a file or flags."""

import os
import re
from collections.abc import Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, NamedTuple

from ctxsim.config.schema import CLEAR_THINKING, CLEAR_TOOL_USES, COMPACT, OFF, Config
from ctxsim.config.validate import validate
from ctxsim.errors import ConfigError
from ctxsim.files import parse_settings, plain, read_settings

_FLAGS = {CLEAR_THINKING: "--keep-thinking", COMPACT: "--compact-at"}
_REQUEST_FIELDS = frozenset({"messages", "model", "betas", "extra_headers", "extra_body"})
_AMOUNT = re.compile(r"(\d{1,3}(?:,\d{3})+|\d[\d_]{0,20}(?:\.\d{1,9})?)\s*([km]?)", re.IGNORECASE)


class RawConfig(NamedTuple):
    """A config before validation. `request` is the whole body, if the config came inside one."""

    data: Any
    request: dict[str, Any] | None
    place: str


def as_sent(request: dict[str, Any]) -> dict[str, Any]:
    """Return the body that the SDK makes of its keyword arguments, with `extra_body` merged in."""
    if not isinstance(extra := request.get("extra_body"), dict):
        return request
    return {key: value for key, value in request.items() if key != "extra_body"} | extra


def refuse_misplaced(request: dict[str, Any], place: str) -> None:
    """Refuse a request whose config is misspelt or a level too deep, and so would pass for "off"."""
    if "context_management" in request:
        return
    prefix = f"{place}: " if place else ""
    for key in get_close_matches("context_management", list(map(str, request)), n=1, cutoff=0.8):
        raise ConfigError(f"{prefix}{key}", "unknown field", "Write context_management.")
    for key, value in request.items():
        if isinstance(value, dict) and "context_management" in value:
            path, fix = f"{prefix}{key}.context_management", "Put it at the top level, or pass it alone."
            raise ConfigError(path, "the API does not look for a config here", fix)


def read_config(source: Any) -> RawConfig:
    """Find the `context_management` value in `source`, without validating it."""
    place = ""
    if isinstance(source, str) and source.lstrip().startswith(("{", "[")):
        source = parse_settings(source, place := "inline config", "json")
    elif source == "":
        raise ConfigError("config", "it is empty", "Give a file, inline JSON or off.")
    elif source == "off":
        source = None
    elif isinstance(source, str | os.PathLike):
        source = read_settings(place := os.fspath(source))
    elif isinstance(source, Config):
        source = source.to_api()
    elif isinstance(source, list) and any(hasattr(item, "calls") for item in source[:1]):
        raise ConfigError("config", "these are traces", "Check the order of the arguments.")
    else:
        source = plain(source)
    if isinstance(source, dict) and "edits" not in source:
        if not _REQUEST_FIELDS.isdisjoint(source):
            refuse_misplaced(request := as_sent(source), place)
            return RawConfig(request.get("context_management"), request, place)
        if "context_management" in source:
            return RawConfig(source["context_management"], None, place)
    return RawConfig(source, None, place)


def parse_config(source: Any) -> Config:
    """Return the config in `source`, or raise `ConfigError` with the field's path and the fix."""
    if isinstance(source, Config):
        return source
    if isinstance(source, dict) and "edits" in source:  # A sweep brings thousands: skip the copy.
        config, problems = validate(source)
        if not problems:
            return config
    raw = read_config(source)
    if raw.data is None:
        return OFF
    config, problems = validate(raw.data)
    if problems:
        first = problems[0]
        raise ConfigError(f"{raw.place}: {first.path}" if raw.place else first.path, first.cause, first.fix)
    return config


def parse_amount(text: str | float, flag: str) -> int:
    """Read a count as people type it: 30000, 30,000, 30k or 0.5m."""
    found = _AMOUNT.fullmatch(
        str(int(text) if isinstance(text, float) and text.is_integer() else text).strip()
    )
    if found:
        amount = Decimal(re.sub("[,_]", "", found[1])) * {"": 1, "k": 1000, "m": 10**6}[found[2].lower()]
        if amount == int(amount) and (found[2] or "." not in found[1]):
            return int(amount)
    example = "2 or all" if flag == "--keep-thinking" else "3" if flag == "--keep" else "30000 or 30k"
    raise ConfigError(flag, f"{text!r} is not a whole number from 0 up", f"Write it like {example}.")


def config_from_flags(
    *,
    trigger: str | int | None = None,
    trigger_uses: str | int | None = None,
    keep: str | int | None = None,
    clear_at_least: str | int | None = None,
    exclude_tools: Sequence[str] = (),
    clear_tool_inputs: bool | Sequence[str] = False,
    keep_thinking: str | int | None = None,
    compact_at: str | int | None = None,
) -> dict[str, Any] | None:
    """Spell the command line's flags as the API's config, or return None if none is set."""

    def count(unit: str, text: str | int, flag: str) -> dict[str, Any]:
        return {"type": unit, "value": parse_amount(text, flag)}

    if trigger is not None and trigger_uses is not None:
        raise ConfigError("--trigger-uses", "an edit has one trigger", "Drop this flag or --trigger.")
    tools: dict[str, Any] = {
        field: count(unit, text, flag)
        for field, unit, text, flag in (
            ("trigger", "input_tokens", trigger, "--trigger"),
            ("trigger", "tool_uses", trigger_uses, "--trigger-uses"),
            ("keep", "tool_uses", keep, "--keep"),
            ("clear_at_least", "input_tokens", clear_at_least, "--clear-at-least"),
        )
        if text is not None
    }
    if exclude_tools:
        tools["exclude_tools"] = list(exclude_tools)
    if clear_tool_inputs:
        tools["clear_tool_inputs"] = True if clear_tool_inputs is True else list(clear_tool_inputs)
    edits: list[dict[str, Any]] = []
    if keep_thinking is not None:
        turns = "all" if keep_thinking == "all" else count("thinking_turns", keep_thinking, "--keep-thinking")
        edits.append({"type": CLEAR_THINKING, "keep": turns})
    if tools:
        edits.append({"type": CLEAR_TOOL_USES, **tools})
    if compact_at is not None:
        edits.append({"type": COMPACT, "trigger": count("input_tokens", compact_at, "--compact-at")})
    for problem in validate({"edits": edits})[1]:
        _, index, field, *_ = problem.path.split(".")
        field = "trigger_uses" if field == "trigger" and trigger_uses is not None else field
        flag = _FLAGS.get(edits[int(index)]["type"], f"--{field}")
        raise ConfigError(flag.replace("_", "-"), problem.cause, problem.fix)
    return {"edits": edits} if edits else None
