"""Offline simulator of the Claude API's context editing and compaction.

Each name is imported on first use, so that `--help` and the pytest plugin start at once.
"""

lazy from ctxsim.analysis.lint.api import lint
lazy from ctxsim.analysis.tune import tune
lazy from ctxsim.api import load, run, simulate, sweep
lazy from ctxsim.errors import InputError
lazy from ctxsim.live import record
lazy from ctxsim.requests import apply, count_tokens
lazy from ctxsim.tokens import count_text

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
