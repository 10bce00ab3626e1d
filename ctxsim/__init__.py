"""Offline simulator of the Claude API's context editing and compaction.

Each name is imported on first use, so that `--help` and the pytest plugin start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctxsim.analysis.lint.api import lint
    from ctxsim.analysis.tune import tune
    from ctxsim.api import load, run, simulate, sweep
    from ctxsim.errors import InputError
    from ctxsim.live import record
    from ctxsim.requests import apply, count_tokens
    from ctxsim.tokens import count_text

_HOMES = {
    "InputError": "errors",
    "apply": "requests",
    "count_text": "tokens",
    "count_tokens": "requests",
    "lint": "analysis.lint.api",
    "load": "api",
    "record": "live",
    "run": "api",
    "simulate": "api",
    "sweep": "api",
    "tune": "analysis.tune",
}

__all__ = [
    "InputError",
    "apply",
    "count_text",
    "count_tokens",
    "lint",
    "load",
    "record",
    "run",
    "simulate",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ctxsim' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"ctxsim.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
