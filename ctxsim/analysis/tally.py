"""Reduce one transcript's replays to figures that add up across transcripts."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from ctxsim.analysis.breakdown import Breakdown, break_down
from ctxsim.analysis.lint.replayed import Observed, observe
from ctxsim.analysis.loss import Comeback, Loss, list_comebacks, measure_loss
from ctxsim.analysis.payback import requests_to_pay_back
from ctxsim.analysis.scenarios import AS_RECORDED, Scenario
from ctxsim.config import OFF, Config, WhatIf
from ctxsim.engine import CacheBreak, Result, ThreadResult, Totals
from ctxsim.engine.breaks import Cause
from ctxsim.engine.recorded import as_recorded, has_own_bill
from ctxsim.engine.totals import add_totals
from ctxsim.trace import Trace

MOST_LISTED = 2000  # Breaks and comebacks kept for each scenario, the dearest first.
MOST_NOTES = 200

# Turns a scenario's name, a thread's number within its transcript and its result into text.
Render = Callable[[str, int, ThreadResult], str]


class PlacedBreak(NamedTuple):
    """A cache break and where it is."""

    source: str
    thread: int
    request: int
    detail: CacheBreak
    pays_back_after: int | None  # Requests, for a clear.


class Spend(NamedTuple):
    """A number of events and their cost."""

    events: int = 0
    cost_usd: float = 0.0  # NaN if unpriced.

    def plus(self, events: int, cost_usd: float | None) -> Spend:
        """Return this with more events."""
        return Spend(
            self.events + events, round(self.cost_usd + (float("nan") if cost_usd is None else cost_usd), 10)
        )


class Tally(msgspec.Struct):
    """What one scenario comes to."""

    totals: Totals = Totals()
    configs: set[Config] = set()
    breaks_by_cause: dict[Cause, Spend] = {}
    breaks: list[PlacedBreak] = []
    summaries: Spend = Spend()
    loss: Loss = msgspec.field(default_factory=Loss)
    comebacks: list[Comeback] = []
    observed: Observed | None = None
    rival_totals: dict[str, Totals] = {}  # By the setting that is read the other way.
    warnings: dict[str, None] = {}
    assumptions: dict[str, None] = {}

    def add(self, other: Tally) -> None:
        """Add another transcript's tally."""
        for setting in self.rival_totals | other.rival_totals:
            mine, theirs = (tally.rival_totals.get(setting, tally.totals) for tally in (self, other))
            self.rival_totals[setting] = mine + theirs
        self.totals += other.totals
        self.configs = self.configs | other.configs if len(self.configs) < MOST_NOTES else self.configs
        for cause, spend in other.breaks_by_cause.items():
            self.breaks_by_cause[cause] = self.breaks_by_cause.get(cause, Spend()).plus(*spend)
        self.breaks += other.breaks
        if len(self.breaks) > 2 * MOST_LISTED:
            self.breaks = self.dearest_breaks(MOST_LISTED)
        self.summaries = self.summaries.plus(*other.summaries)
        self.loss += other.loss
        self.comebacks += other.comebacks[: MOST_LISTED - len(self.comebacks)]
        if other.observed is not None:
            self.observed = other.observed if self.observed is None else self.observed + other.observed
        for notes, more in ((self.warnings, other.warnings), (self.assumptions, other.assumptions)):
            notes.update(more if len(notes) < MOST_NOTES else {})

    def dearest_breaks(self, count: int) -> list[PlacedBreak]:
        """Return the breaks that cost most."""
        return heapq.nlargest(
            count, self.breaks, lambda b: (b.detail.cost_usd or 0, b.detail.rewritten_tokens)
        )


class TranscriptTally(NamedTuple):
    """One transcript under each scenario, and then as recorded."""

    tallies: list[Tally]
    rendered: list[list[str]]
    edited: bool  # "As recorded" differs from "off".
    as_run: Totals  # "Off" with the log's own model and caching.
    breakdown: Breakdown
    subagents: list[tuple[int, Totals]]
    traces: list[Trace]


def tally_transcript(
    traces: list[Trace], scenarios: list[Scenario], render: Render | None
) -> TranscriptTally:
    """Replay one transcript under `scenarios`, of which the first is "off"."""
    what_if = scenarios[0].what_if
    off = Result(traces, OFF, what_if)
    tallies, threads = [_tally(off)], [off.threads]
    for scenario in scenarios[1:]:
        configs = [scenario.config_for(trace) for trace in traces]
        if not any(configs) and scenario.what_if == what_if:
            tallies.append(tallies[0])
            threads.append(off.threads)
            continue
        results = _replay(traces, configs, scenario.what_if_for(traces))
        tallies.append(Tally())
        for result in results:
            tallies[-1].add(_tally(result))
        threads.append([thread for result in results for thread in result.threads])
    switched = bool(what_if.model or what_if.cache)
    edited = [has_own_bill(trace, what_if) for trace in traces]
    recorded = [
        as_recorded(trace, what_if) if differs else thread
        for trace, thread, differs in zip(traces, off.threads, edited, strict=True)
    ]
    tallies.append(_tally_threads(recorded, what_if) if any(edited) else tallies[0])
    names = [*(scenario.name for scenario in scenarios), AS_RECORDED]
    rendered = [
        [render(name, number, thread) for number, thread in enumerate(results)] if render else []
        for name, results in zip(names, [*threads, recorded], strict=True)
    ]
    subagents = [
        (number, thread.totals) for number, thread in enumerate(off.threads) if thread.kind == "subagent"
    ]
    as_run = (
        Result(traces, OFF, msgspec.structs.replace(what_if, model=None, cache=None)) if switched else off
    )
    kept = [trace.without_text() for trace in traces]
    return TranscriptTally(tallies, rendered, any(edited), as_run.totals, break_down(off), subagents, kept)


def _replay(traces: list[Trace], configs: list[Config], what_if: WhatIf) -> list[Result]:
    if len(set(configs)) == 1:
        return [Result(traces, configs[0], what_if)]
    return [Result([trace], config, what_if) for trace, config in zip(traces, configs, strict=True)]


def _tally(result: Result) -> Tally:
    tally = _tally_threads(result.threads, result.what_if)
    tally.configs = {result.config}
    of_input = {warning for trace in result.traces for warning in trace.warnings}
    tally.warnings = dict.fromkeys(warning for warning in result.warnings if warning not in of_input)
    tally.assumptions = dict.fromkeys(result.assumptions)
    if result.config or result.what_if.client_compact_at:
        tally.loss, tally.comebacks = measure_loss(result), list_comebacks(result)[:MOST_LISTED]
        tally.observed = observe(result)
    if any(run.decisions.cleared[-1, 0] for runs in result.replays for run in runs):
        # The rules that are inferred and can move a bill.
        for setting in ["trigger_level", *["resends_compacted"] * (result.totals.compactions > 0)]:
            what_if = msgspec.structs.replace(result.what_if, rules=result.what_if.rules.rival(setting))
            tally.rival_totals[setting] = Result(result.traces, result.config, what_if).totals
    return tally


def _tally_threads(threads: list[ThreadResult], what_if: WhatIf) -> Tally:
    tally = Tally(add_totals(thread.totals for thread in threads))
    for number, thread in enumerate(threads):
        for index, request in enumerate(thread.requests):
            if broken := request.cache_break:
                spend = tally.breaks_by_cause.get(broken.cause, Spend())
                tally.breaks_by_cause[broken.cause] = spend.plus(1, broken.cost_usd)
                payback = requests_to_pay_back(
                    request, thread.requests[index - 1] if index else None, what_if
                )
                tally.breaks.append(PlacedBreak(thread.source, number, request.index, broken, payback))
            if request.compaction:
                tally.summaries = tally.summaries.plus(1, request.compaction.cost_usd)
    return tally
