"""Read the checks in `ctxsim.toml` or `pyproject.toml`, refusing any that could pass by accident."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ctxsim.config import WhatIf, parse_amount, parse_what_if
from ctxsim.config.validate import suggest
from ctxsim.errors import ConfigError
from ctxsim.files import parse_settings, read_text

CHECKS_FILE = "ctxsim.toml"
BUDGETS = ("max_peak_tokens", "max_cost_usd", "max_cost_vs_off", "max_cache_breaks")
DEFAULT_TOLERANCE = 0.02


class Check(msgspec.Struct, frozen=True, kw_only=True):
    """One `[[check]]`. Nothing that it names has been opened yet."""

    name: str
    place: str  # How messages refer to it.
    folder: Path  # Paths and imports start here.
    config: Any
    transcripts: tuple[str, ...]
    budgets: dict[str, float] = {}
    never_clear: tuple[str, ...] = ()
    baseline: Path | None = None
    tolerance: float = DEFAULT_TOLERANCE
    what_if: WhatIf
    calibration: Path | None = None


def find_checks_file(given: str | None) -> Path:
    """Return the file that is named, or the one with checks in a named folder or the current one."""
    path = Path(given or ".")
    if not path.is_dir():
        return path
    own, project = path / CHECKS_FILE, path / "pyproject.toml"
    if not own.exists() and not has_checks(project):
        cause = f"there is no {CHECKS_FILE} here, and no [tool.ctxsim] in a pyproject.toml"
        raise ConfigError(given or "", cause, "Start one with `ctxsim check --init PATH... --config FILE`.")
    if own.exists() and has_checks(project):
        cause = f"there are checks both here and in {project}"
        raise ConfigError(str(own), cause, "Keep them in one file, or name the one to run.")
    return own if own.exists() else project


def has_checks(project: Path) -> bool:
    """Say whether a `pyproject.toml` has a section for ctxsim."""
    if not project.is_file() or "ctxsim" not in (text := read_text(project)):
        return False
    tool = parse_settings(text, str(project), "toml").get("tool")
    return isinstance(tool, dict) and "ctxsim" in tool


def read_checks(path: Path) -> list[Check]:
    """Return the checks in a file."""
    settings = parse_settings(read_text(path), str(path), "toml")
    header = "[[check]]"
    tool = settings.get("tool")
    if path.name == "pyproject.toml" or (
        isinstance(tool, dict) and "ctxsim" in tool and "check" not in settings
    ):
        settings, header = tool.get("ctxsim") if isinstance(tool, dict) else None, "[[tool.ctxsim.check]]"
    settings = settings if isinstance(settings, dict) else {}
    for key in settings:
        if key != "check":
            raise ConfigError(str(path), f"unknown key {key!r}", f"Start each check with {header}.")
    tables = settings.get("check")
    tables = [tables] if isinstance(tables, dict) else tables
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ConfigError(str(path), "there is no check in it", f"Start each check with {header}.")
    checks = []
    for number, table in enumerate(tables, 1):
        name = str(table.pop("name", "")).strip() or f"check {number}"
        checks.append(parse_check(table, name, f"{path}: check {name!r}", path.parent))
    name, count = Counter(check.name for check in checks).most_common(1)[0]
    if count > 1:
        raise ConfigError(str(path), f"{count} checks are named {name!r}", "Give each its own name.")
    return checks


def parse_check(table: Mapping[str, Any], name: str, place: str, folder: Path) -> Check:
    """Build a check from its keys, other than `name`."""
    values = {}
    for key, value in table.items():
        if key not in _KEYS:
            raise ConfigError(place, f"unknown key {key!r}", suggest(key, ["name", *_KEYS]))
        values[key] = _KEYS[key](value, f"{place}: {key}".removeprefix(": "))
    if "config" not in values:
        raise ConfigError(place, "`config` is missing", 'Name a file or "module:NAME", or write "off".')
    if not values.get("transcripts"):
        raise ConfigError(place, "it has no `transcripts`", 'List them, such as ["traces/*"].')
    budgets = {key: values.pop(key) for key in BUDGETS if key in values}
    if not (budgets or values.get("never_clear") or "baseline" in values):
        fix = f"Add one of: {', '.join(BUDGETS)}, never_clear, baseline."
        raise ConfigError(place, "it has nothing to assert", fix)
    try:
        what_if = parse_what_if({key: values.pop(key) for key in _WHAT_IFS if key in values})
    except ConfigError as error:
        raise ConfigError(f"{place}: {error.place}".strip(": "), error.cause, error.fix) from None
    values |= {key: folder / portable(values[key]) for key in ("baseline", "calibration") if key in values}
    return Check(name=name, place=place, folder=folder, budgets=budgets, what_if=what_if, **values)


def portable(path: str) -> Path:
    """Read a path that may have been typed on another system, or with a tilde."""
    written = Path(path.replace("\\", "/"))
    return written.expanduser() if written.parts[:1] == ("~",) else written


def _as_given(value: Any, place: str) -> Any:
    return value


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ConfigError(place, f"{value!r:.80} is not valid here", "Write a name or a path, in quotes.")
    return value.strip()


def _texts(value: Any, place: str) -> tuple[str, ...]:
    return tuple(_text(item, place) for item in (value if isinstance(value, list | tuple | set) else [value]))


def _dollars(value: Any, place: str) -> float:
    return _number(str(value).strip().removeprefix("$"), value, place)


def _share(value: Any, place: str) -> float:
    text = str(value).strip()
    return _number(text.removesuffix("%"), value, place) / (100 if text.endswith("%") else 1)


def _number(text: str, value: Any, place: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ConfigError(place, f"{value!r:.80} is not valid here", "Write a number from 0 up, such as 0.5.")
    return number


_WHAT_IFS: dict[str, Callable[[Any, str], Any]] = {
    "model": _text,
    "cache": _as_given,
    "summary_tokens": parse_amount,
    "memory_tool": _as_given,
    "client_compact_at": parse_amount,
    "undo_compaction": _as_given,
}
_KEYS: dict[str, Callable[[Any, str], Any]] = {
    "config": _as_given,
    "transcripts": _texts,
    "max_peak_tokens": parse_amount,
    "max_cost_usd": _dollars,
    "max_cost_vs_off": _share,
    "max_cache_breaks": parse_amount,
    "never_clear": _texts,
    "baseline": _text,
    "tolerance": _share,
    "calibration": _text,
    **_WHAT_IFS,
}
