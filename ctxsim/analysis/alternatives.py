"""Price the obvious mends of a clearing config: a trigger that fires, fewer clears, tools left alone."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ctxsim.analysis.compare import Comparison, Outcome
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.lint.advice import SMALLEST_SOUND_GATE_TOKENS
from ctxsim.analysis.loss import FIELDS as LOSS_FIELDS
from ctxsim.analysis.loss import Loss, sum_loss, to_loss
from ctxsim.analysis.scenarios import Scenario
from ctxsim.config import ClearToolUses, Config, Count, WhatIf
from ctxsim.config.schema import short_amount
from ctxsim.engine.batch import batch_configs
from ctxsim.engine.replay import replay
from ctxsim.engine.totals import Totals, add_sums, no_sums, to_totals
from ctxsim.trace import Trace
from ctxsim.trace.layout import Floats

_WIDER_GATES_TOKENS = (20_000, 40_000)

_Figures = tuple[Floats, Floats]  # Sums and losses, with one column per config.


class Alternative(NamedTuple):
    """A config near one that has a fault, and what it comes to."""

    change: str
    config: Config
    totals: Totals
    loss: Loss


def price_alternatives(comparison: Comparison, jobs: int | None) -> list[list[Alternative]]:
    """Return each candidate's mends. A fleet too large to have been kept gets none: that is `tune`'s job."""
    mends = [_mended_configs(outcome, comparison.off.totals) for outcome in comparison.candidates]
    if not any(mends) or len(comparison.detailed) < len(comparison.sources):
        return [[] for _ in mends]
    tried = [
        (outcome.scenario, list(mended.values()))
        for outcome, mended in zip(comparison.candidates, mends, strict=True)
    ]
    fleet = Fleet([trace for transcript in comparison.detailed for trace in transcript.traces], jobs=jobs)
    sums, losses = reduce(_add, (figures for _, figures in fleet.map(partial(_price_all, tried))))
    priced = zip(map(to_totals, sums.T), map(to_loss, losses.T), strict=True)
    return [[Alternative(*mend, *next(priced)) for mend in mended.items()] for mended in mends]


def _price_all(tried: list[tuple[Scenario, list[Config]]], traces: list[Trace]) -> _Figures:
    parts = [_price(traces, configs, scenario.what_if_for(traces)) for scenario, configs in tried if configs]
    return np.hstack([sums for sums, _ in parts]), np.hstack([losses for _, losses in parts])


def _price(traces: list[Trace], configs: list[Config], what_if: WhatIf) -> _Figures:
    batches = batch_configs(configs)
    sums, losses = no_sums(len(configs)), np.zeros((len(LOSS_FIELDS), len(configs)))
    for run in (run for trace in traces for run in replay(trace, batches, what_if)):
        sums[:, run.config] = add_sums(sums[:, run.config], run.sums[:, run.column])
        losses[:, run.config] += sum_loss(run)[:, run.column]
    return sums, losses


def _add(first: _Figures, second: _Figures) -> _Figures:
    return add_sums(first[0], second[0]), first[1] + second[1]


def _mended_configs(outcome: Outcome, off: Totals) -> dict[str, Config]:
    config = outcome.scenario.config
    if not (config and config.tools):
        return {}
    mends = _mends(config.tools, outcome, off)
    return {change: replace(config, tools=replace(config.tools, **fields)) for change, fields in mends}


def _mends(tools: ClearToolUses, outcome: Outcome, off: Totals) -> Iterator[tuple[str, dict[str, Any]]]:
    if tools.trigger.type == "input_tokens" and off.peak_input_tokens <= tools.trigger.value:
        for share in (0.75, 0.5):
            trigger = _round_tokens(off.peak_input_tokens * share)
            gate = _round_tokens(max(trigger.value / 2, min(trigger.value, SMALLEST_SOUND_GATE_TOKENS)))
            change = f"trigger {short_amount(trigger.value)}, clear_at_least {short_amount(gate.value)}"
            yield change, {"trigger": trigger, "clear_at_least": gate}
    elif (outcome.totals.cost_usd or 0) + (outcome.tally.loss.refetch_usd or 0) > (off.cost_usd or 0):
        least = tools.clear_at_least.value if tools.clear_at_least else 0
        for wider in (gate for gate in _WIDER_GATES_TOKENS if gate > least):
            yield f"clear_at_least {short_amount(wider)}", {"clear_at_least": Count("input_tokens", wider)}
    if outcome.tally.observed and (lost := sorted(outcome.tally.observed.lost)):
        yield f"exclude_tools {', '.join(lost)}", {"exclude_tools": (*tools.exclude_tools, *lost)}


def _round_tokens(amount: float) -> Count:
    step = 5000 if amount >= 20_000 else 1000
    return Count("input_tokens", max(round(amount / step), 1) * step)
