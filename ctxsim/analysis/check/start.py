"""Write a first `ctxsim.toml`, with budgets that today's figures meet and no transcript text beside it."""

import glob
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ctxsim.analysis.check.configs import config_file, config_source
from ctxsim.analysis.check.corpus import relative_name
from ctxsim.analysis.check.spec import DEFAULT_TOLERANCE, has_checks
from ctxsim.analysis.fleet import Fleet
from ctxsim.config import OFF, Config, WhatIf, parse_config
from ctxsim.engine import Result, Totals
from ctxsim.errors import InputError
from ctxsim.files import toml_value, write_atomic
from ctxsim.trace.export import encode_export, is_export, read_export, store_threads
from ctxsim.transcripts import Source, find_files, open_source

BASELINE_FILE = "ctxsim-baseline.json"
EXPORT_FILE = "ctxsim-traces.json"
_HEADROOM = 1.1


def start_checks(
    file: Path, paths: Sequence[str], config: Any, what_if: WhatIf, calibration: str | None
) -> tuple[list[Path], list[str]]:
    """Write `file`, and an export unless `paths` are exports. Return what was written, and the warnings."""
    folder, export = file.parent, file.with_name(EXPORT_FILE)
    files = [found.path for found in find_files(paths)]
    exported = bool(files) and all(path.suffix == ".json" and is_export(open_source(path)) for path in files)
    for path in (file, folder / BASELINE_FILE, *([] if exported else [export])):
        if path.exists():
            raise InputError(
                str(path), "it exists already, and --init overwrites nothing", "Edit it, or remove it."
            )
    if has_checks(project := folder / "pyproject.toml"):
        raise InputError(str(project), "it has checks already", "Add another one there.")

    # An import starts from the new file's folder, as it will on every run. A path is as the user typed it.
    path_given = config_file(config, Path())
    parsed = parse_config(path_given or config_source(config, folder))
    fleet = Fleet(list(paths), jobs=None)
    text = encode_export(threads for _, threads in fleet.map(store_threads))
    if fleet.unreadable:
        raise InputError("", fleet.warnings[0].removeprefix("Left out "))
    traces = read_export(Source(str(export), text.encode()))
    now, off = Result(traces, parsed, what_if).totals, Result(traces, OFF, what_if.for_off()).totals

    is_inline = not isinstance(config, str) or config.lstrip().startswith("{")
    spelled = (parsed.to_api() or "off") if is_inline else config
    keys = {
        "name": "agent",
        "config": relative_name(path_given, folder) if path_given else spelled,
        "transcripts": [
            glob.escape(relative_name(Path(p), folder)) for p in (paths if exported else [export])
        ],
        **{
            k: v
            for k, v in msgspec.structs.asdict(what_if).items()
            if k != "rules" and v != getattr(WhatIf(), k)
        },
        **({"calibration": relative_name(Path(calibration), folder)} if calibration else {}),
        **_budgets(parsed, now, off),
        "baseline": BASELINE_FILE,
        "tolerance": DEFAULT_TOLERANCE,
    }
    if not exported:
        write_atomic(export, text)
    write_atomic(file, _document(keys))
    return [file, *([] if exported else [export]), folder / BASELINE_FILE], fleet.warnings


def _budgets(config: Config, now: Totals, off: Totals) -> dict[str, Any]:
    budgets: dict[str, Any] = {"max_peak_tokens": math.ceil(now.peak_input_tokens * _HEADROOM / 1000) * 1000}
    if now.cost_usd is not None and off.cost_usd:
        budgets["max_cost_usd"] = math.ceil(now.cost_usd * _HEADROOM * 100) / 100
        ratio = now.cost_usd / off.cost_usd
        budgets["max_cost_vs_off"] = 1.0 if ratio <= 1 else math.ceil(ratio * _HEADROOM * 100) / 100
    budgets["max_cache_breaks"] = math.ceil(now.cache_breaks * _HEADROOM)
    if config.tools and config.tools.exclude_tools:
        budgets["never_clear"] = config.tools.exclude_tools
    return budgets


def _document(keys: Mapping[str, Any]) -> str:
    lines = [
        "# Run `ctxsim check`. After an intended change, run `ctxsim check --update`.",
        f"# The budgets started about {_HEADROOM - 1:.0%} above the figures of the day. Each is optional.",
        "",
        "[[check]]",
        *(f"{key} = {toml_value(value)}" for key, value in keys.items()),
    ]
    return "\n".join(lines) + "\n"
