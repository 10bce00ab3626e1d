"""Version 1 of the baseline file: each check's figures, and all that is needed to reproduce them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from ctxsim.config import Config, WhatIf, parse_config, parse_what_if
from ctxsim.errors import ConfigError
from ctxsim.files import read_text, write_atomic
from ctxsim.models import Prices

FORMAT = "ctxsim-baseline"
VERSION: Literal[1] = 1
UPDATE = "Run `ctxsim check --update` (in pytest, --ctxsim-update)"
_NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)
_OPENING = re.compile(r'(?:<{7}.*\n)?\{\s*"checks": \{')


class Figures(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One transcript under one check."""

    cost_usd: float | None
    input_tokens: int
    cache_creation_input_tokens: int
    peak_input_tokens: int
    cache_breaks: int
    compactions: int
    requests: int
    fingerprint: str  # Of the transcript's file: if it is the same, a change came from elsewhere.
    trail: str  # Two characters for each request, which follow its token figures.


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One check."""

    config: dict[str, Any] | None
    what_if: dict[str, Any]
    rules: dict[str, Any]
    prices: dict[str, Prices]
    transcripts: dict[str, Figures]

    def scenario(self) -> tuple[Config, WhatIf]:
        """Return what the figures were replayed under."""
        return parse_config(self.config), parse_what_if(
            {**self.what_if, "rules": self.rules, "prices": self.prices}
        )


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: Literal[1]
    checks: dict[str, Entry]


def read_entry(path: Path, name: str) -> Entry:
    """Return the baseline of the check called `name`."""
    if not path.exists():
        raise ConfigError(str(path), "the baseline is missing", f"{UPDATE} to write it, and commit it.")
    require_replaceable(path)
    try:
        if entry := msgspec.convert(_parse(path), _File).checks.get(name):
            entry.scenario()
    except (*_NOT_JSON, msgspec.ValidationError, ConfigError) as error:
        cause = f"the baseline is damaged: {error.cause if isinstance(error, ConfigError) else error}"
        raise ConfigError(str(path), cause, f"{UPDATE} to write it anew.") from None
    if entry is None:
        raise ConfigError(str(path), f"the baseline has no check {name!r}", f"{UPDATE} to add it.")
    return entry


def require_replaceable(path: Path) -> None:
    """Refuse a file that is something else, or a newer version. A merge conflict may be written over."""
    if not path.exists() or not (text := read_text(path)).strip():
        return
    try:
        stored = _parse(path)
    except _NOT_JSON:
        stored = {"format": FORMAT} if _OPENING.match(text) else None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ConfigError(str(path), "this is not a baseline", "Name another file as `baseline`.")
    if type(version := stored.get("version")) is int and version > VERSION:
        cause = f"baseline version {version} is newer than this ctxsim reads (version {VERSION})"
        raise ConfigError(str(path), cause, "Upgrade ctxsim.")


def _parse(path: Path) -> Any:
    # Unlike `json`, this refuses NaN, with which no figure would ever count as moved.
    return msgspec.json.decode(read_text(path))


def write_baseline(path: Path, entries: Mapping[str, Entry]) -> None:
    """Write `entries` with sorted keys and one figure a line."""
    stored = msgspec.to_builtins(_File(FORMAT, VERSION, dict(entries)))
    write_atomic(path, json.dumps(stored, indent=2, sort_keys=True) + "\n")
