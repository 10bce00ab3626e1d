"""`load`, `simulate`, `sweep` and `run` as users call them, with traces and configs in any form."""

import os
from collections.abc import Iterable
from typing import Any
lazy from concurrent.futures import Executor

from ctxsim import trace
from ctxsim.config import AS_IS, parse_config, parse_what_if
from ctxsim.engine import Result, Sweep
from ctxsim.engine.lookup import find_entries
from ctxsim.engine.prices import tariff_of
from ctxsim.errors import ConfigError
from ctxsim.trace import Trace
from ctxsim.trace.prepare import lay_out
lazy from ctxsim.analysis.compare import Comparison, compare
lazy from ctxsim.analysis.fleet import Fleet
lazy from ctxsim.analysis.scenarios import choose_scenarios


def load(source: Any, *, format: str | None = None) -> list[Trace]:
    """Read a path, a list of paths, a request body or a list of messages: one trace for each thread.

    All that no config affects is worked out here, once, so that every replay afterwards is quick.
    """
    traces = trace.load(source, format=format)
    for layout in (layout for one in traces for layout in lay_out(one, AS_IS)):
        find_entries(layout, layout.dropped_by_default)
        tariff_of(layout)
    return traces


def simulate(traces: Any, config: Any = None, **what_if: Any) -> Result:
    """Replay `traces` (or anything that `load` takes) under one config. None is "off".

    What-ifs: `model`, `cache` ("5m", "1h" or "off"), `summary_tokens`, `memory_tool`,
    `client_compact_at`, `undo_compaction`, and `rules` (a calibration file or a dict).
    """
    parsed = parse_config(config), parse_what_if(what_if)
    return Result(trace.load(traces), *parsed)


def run(
    traces: Any, configs: Iterable[Any] | None = None, *, executor: Executor | None = None, **what_if: Any
) -> Comparison:
    """Compare `configs` with "off", as `ctxsim run` does. Paths are streamed, on any `executor`."""
    listed = [configs] if isinstance(configs, str | dict | os.PathLike) else list(configs or ())
    scenarios = choose_scenarios(listed, parse_what_if(what_if))
    return compare(Fleet(traces, executor=executor), scenarios)


def sweep(traces: Any, configs: Iterable[Any], **what_if: Any) -> Sweep:
    """Replay `traces` under many configs. Each total is an array with one value per config."""
    if isinstance(configs, str | dict | os.PathLike):
        raise ConfigError("configs", "this is one config", "Pass a list of them, or call `simulate`.")
    parsed = []
    for index, config in enumerate(configs):
        try:
            parsed.append(parse_config(config))
        except ConfigError as error:
            raise ConfigError(f"configs[{index}]: {error.place}", error.cause, error.fix) from None
    return Sweep(trace.load(traces), parsed, parse_what_if(what_if))
