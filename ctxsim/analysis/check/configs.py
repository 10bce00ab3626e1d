"""Fetch the config that a check names: a file, a table, or the object that the application really sends."""

import importlib
import re
import sys
from contextlib import redirect_stdout
from operator import attrgetter
from pathlib import Path
from typing import Any

from ctxsim.analysis.check.spec import portable
from ctxsim.errors import ConfigError

_IMPORT = re.compile(r"(\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")


def config_file(config: Any, folder: Path) -> Path | None:
    """Return the file that `config` names, if it is a path."""
    if isinstance(config, Path):
        return folder / config
    if not isinstance(config, str) or config in ("off", "") or config.lstrip().startswith(("{", "[")):
        return None
    return None if _IMPORT.fullmatch(config.strip()) else folder / portable(config.strip())


def config_source(config: Any, folder: Path) -> Any:
    """Return `config` in a form that `parse_config` and `lint` take."""
    if isinstance(config, str) and (named := _IMPORT.fullmatch(config.strip())):
        return _imported(named[1], named[2], folder)
    return config_file(config, folder) or config


def _imported(module: str, name: str, folder: Path) -> Any:
    place = f"{module}:{name}"
    roots = [str(folder.resolve()), str(folder.resolve() / "src")]
    sys.path[:0] = roots
    # Python takes bytecode for current by size and second, so it would miss a quick edit of one digit.
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for the report.
            value = attrgetter(name)(importlib.import_module(module))
    except (Exception, SystemExit) as error:
        cause = f"importing it from {folder.resolve().name}/ failed with {type(error).__name__}: {error}"
        raise ConfigError(place, cause, "Check the name, and run ctxsim in the app's environment.") from None
    finally:
        sys.dont_write_bytecode = was_off
        for root in set(roots).intersection(sys.path):
            sys.path.remove(root)
    if callable(value):
        raise ConfigError(place, "this is a function or a class", "Name a variable that holds the config.")
    return value
