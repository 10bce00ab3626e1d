"""Choose the scenarios that `run` compares."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ctxsim.config import AS_IS, OFF, ClearToolUses, Compact, Config, Count, WhatIf, parse_config
from ctxsim.config.schema import MIN_COMPACTION_TRIGGER_TOKENS, short_amount
from ctxsim.trace import Trace

OWN = "own config"
AS_RECORDED = "as recorded"


class Scenario(NamedTuple):
    """A named config with its what-ifs. A config of None stands for whatever each thread was sent with."""

    name: str
    config: Config | None
    what_if: WhatIf

    def config_for(self, trace: Trace) -> Config:
        """Return the config under which `trace` is replayed."""
        return own_config(trace) if self.config is None else self.config

    def what_if_for(self, traces: Sequence[Trace]) -> WhatIf:
        """Return the what-ifs for a transcript. Its own config writes summaries as long as it recorded."""
        if self.name != OWN or self.what_if.summary_tokens != AS_IS.summary_tokens:
            return self.what_if
        records = (call.recorded for trace in traces for call in trace.calls if call.recorded)
        sizes = [summary.output for recorded in records for summary in recorded.compactions]
        mean = max(sum(sizes) // len(sizes), 1) if sizes else self.what_if.summary_tokens
        return msgspec.structs.replace(self.what_if, summary_tokens=mean)


def own_config(trace: Trace) -> Config:
    """Return the last config that `trace` was sent with."""
    return next((setup.config for setup in reversed(trace.setups) if setup.config), OFF)


def choose_scenarios(configs: Sequence[Any], what_if: WhatIf) -> list[Scenario]:
    """Return "off", then the configs given or else the API's defaults, then what replaces SDK compaction."""
    scenarios = [Scenario("off", OFF, what_if.for_off())]
    for source in configs:
        config = parse_config(source)
        name = Path(source).stem if _names_file(source) else config.describe()
        scenarios.append(
            Scenario(name + " + SDK compaction" * bool(what_if.client_compact_at), config, what_if)
        )
    if threshold := what_if.client_compact_at:
        if not configs:
            scenarios.append(Scenario(f"SDK compaction at {short_amount(threshold)}", OFF, what_if))
        server = Config(compact=Compact(Count("input_tokens", max(threshold, MIN_COMPACTION_TRIGGER_TOKENS))))
        on_server = msgspec.structs.replace(what_if, client_compact_at=None)
        scenarios.append(Scenario(f"server: {server.describe()}", server, on_server))
    elif not configs:
        scenarios += [
            Scenario(OWN, None, what_if),
            Scenario("clearing", Config(tools=ClearToolUses()), what_if),
            Scenario("compaction", Config(compact=Compact()), what_if),
            Scenario("both", Config(tools=ClearToolUses(), compact=Compact()), what_if),
        ]
    taken = {AS_RECORDED}
    for index, scenario in enumerate(scenarios):
        if scenario.name in taken or (scenario.name == OWN and scenario.config is not None):
            scenarios[index] = scenario._replace(name=f"{scenario.name} ({index})")
        taken.add(scenario.name)
    return scenarios


def _names_file(source: Any) -> bool:
    return isinstance(source, os.PathLike) or (
        isinstance(source, str) and not source.lstrip().startswith(("{", "["))
    )


def describe_what_if(what_if: WhatIf) -> str:
    """Return the what-ifs in a few words, or "" if there are none."""
    words = {
        "model": f"on {what_if.model}",
        "cache": "uncached" if what_if.cache == "off" else f"cached for {what_if.cache}",
        "undo_compaction": "with the client's compactions undone",
        "memory_tool": 'with the memory tool (except "off")',
    }
    return ", ".join(text for name, text in words.items() if name in what_if.changes())
