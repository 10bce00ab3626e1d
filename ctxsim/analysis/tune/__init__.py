"""Find the config to use, and the trade-offs around it.

In order: `survey`, `search` (over `space`, `scores`, `choose`, `stress` and `holdout`), `confirm` with the
`floor`, and `tuning`, which puts their figures into the records of `results` and the words of `verdict`.
"""

from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any

from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.tune.limits import Limits, parse_limits
from ctxsim.analysis.tune.results import Outcome, Tuning
from ctxsim.analysis.tune.tuning import tune_fleet
from ctxsim.config import parse_what_if

__all__ = ["Limits", "Outcome", "Tuning", "parse_limits", "tune", "tune_fleet"]


def tune(
    traces: Any,
    *,
    max_peak: int | str | None = None,
    min_keep: int = 3,
    protect: Iterable[str] = (),
    compaction: bool = True,
    max_compactions: int | None = None,
    compact_from: int | str | None = None,
    allow_inputs: bool = False,
    allow_thinking: bool = False,
    allow_protected: bool = False,
    executor: Executor | None = None,
    **what_if: Any,
) -> Tuning:
    """Return the config with the lowest bill plus charge for what it loses, on traces or paths.

    The limits are the flags of `ctxsim tune`, and the what-ifs are those of `simulate`. If no config meets
    the limits, `unmet` says which one binds, and `recommended` is only the nearest.
    """
    limits = parse_limits(
        max_peak=max_peak,
        min_keep=min_keep,
        protect=protect,
        compaction=compaction,
        max_compactions=max_compactions,
        compact_from=compact_from,
        allow_inputs=allow_inputs,
        allow_thinking=allow_thinking,
        allow_protected=allow_protected,
    )
    parsed = parse_what_if(what_if)
    return tune_fleet(Fleet(traces, executor=executor), limits, parsed)
