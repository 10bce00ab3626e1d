"""`ctxsim.lint`, which takes what-ifs as `simulate` does."""

from typing import Any

from ctxsim.analysis.lint import Finding, run
from ctxsim.config import parse_what_if


def lint(config: Any, traces: Any = None, **what_if: Any) -> list[Finding]:
    """Return what the API would reject in a config or a whole request, and what would work but hurt.

    With `traces` (or anything that `load` takes), also judge what it does to them. What-ifs are those
    of `simulate`. A sound config gives an empty list.
    """
    return run.lint(config, traces, parse_what_if(what_if))
