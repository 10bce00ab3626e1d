"""Compare scenarios over any number of transcripts: the figures behind `ctxsim run`.

Each transcript is replayed where it is read. What comes back is added up here, so that memory holds
totals, two numbers per transcript and scenario, and the costliest transcripts, never all of them.
"""

import heapq
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from ctxsim.analysis.breakdown import Breakdown, merge_shares
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.scenarios import AS_RECORDED, OWN, Scenario
from ctxsim.analysis.tally import Render, Tally, TranscriptTally, tally_transcript
from ctxsim.config import OFF
from ctxsim.engine import Totals
from ctxsim.engine.tables import html_table
from ctxsim.trace import Trace

MOST_DETAILED = 200
MOST_SUBAGENTS = 20


class Outcome(NamedTuple):
    """One scenario over all the transcripts."""

    scenario: Scenario
    tally: Tally
    costs_usd: Sequence[float]  # One for each of `Comparison.sources`; NaN where unpriced.
    peaks: Sequence[float]

    @property
    def name(self) -> str:
        """The scenario's name."""
        return self.scenario.name

    @property
    def totals(self) -> Totals:
        """The scenario's totals."""
        return self.tally.totals


class Detailed(NamedTuple):
    """A transcript that was kept for a closer look. Its traces have no text."""

    number: int  # An index into `Comparison.sources`.
    source: str
    traces: list[Trace]


class Subagent(NamedTuple):
    """One sub-agent's thread, under "off"."""

    source: str
    thread: int
    totals: Totals


class Comparison(msgspec.Struct):
    """The outcome of each scenario: "off" first, and "as recorded" last if a log was edited."""

    outcomes: list[Outcome]
    sources: list[str]
    threads: int
    conversations: int  # Threads that are neither a sub-agent nor a branch.
    breakdown: Breakdown  # Of "off".
    subagents: Totals  # All of them together, under "off".
    costliest_subagents: list[Subagent]
    detailed: list[Detailed]  # The costliest transcripts, costliest first.
    warnings: list[str]
    assumptions: list[str]
    as_run: Totals = Totals()  # "Off" with the logs' own models and caching, whatever the what-ifs.

    @property
    def off(self) -> Outcome:
        """No editing."""
        return self.outcomes[0]

    @property
    def today(self) -> Outcome:
        """What the user pays now, which is what a verdict compares with."""
        return self.outcomes[-1] if self.outcomes[-1].name == AS_RECORDED else self.off

    @property
    def candidates(self) -> list[Outcome]:
        """The scenarios that the user asked about."""
        return [outcome for outcome in self.outcomes[1:] if outcome.name != AS_RECORDED]

    def ratios(self, outcome: Outcome) -> list[float]:
        """Return each transcript's cost under `outcome` as a multiple of today's; NaN where it has none."""
        today = np.array(self.today.costs_usd)
        ratios: list[float] = (np.array(outcome.costs_usd) / np.where(today > 0, today, np.nan)).tolist()
        return ratios

    def rows(self) -> list[dict[str, object]]:
        """Return one flat dict per scenario, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        return [
            {"scenario": outcome.name, **msgspec.structs.asdict(outcome.totals)} for outcome in self.outcomes
        ]

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(outcome.name for outcome in self.outcomes)}>"

    def _repr_html_(self) -> str:
        return html_table(self.rows())


def compare(
    fleet: Fleet,
    scenarios: list[Scenario],
    render: Render | None = None,
    keep: Callable[[str, list[str]], None] | None = None,
) -> Comparison:
    """Replay every transcript under every scenario, of which the first is "off".

    `render` turns each thread's result into text where it is replayed, and `keep` is handed that text
    with its scenario's name, transcript by transcript.
    """
    everything = [*scenarios, Scenario(AS_RECORDED, None, scenarios[0].what_if)]
    outcomes = [Outcome(scenario, Tally(), array("d"), array("d")) for scenario in everything]
    whole = Comparison(outcomes, [], 0, 0, {}, Totals(), [], [], [], [])
    costliest: list[tuple[float, int, Detailed]] = []
    edited = False
    for source, part in fleet.map(partial(tally_transcript, scenarios=scenarios, render=render)):
        number = len(whole.sources)
        _add(whole, source, part)
        edited |= part.edited
        if keep:
            for outcome, texts in zip(outcomes, part.rendered, strict=True):
                keep(outcome.name, texts)
        entry = (_weight(part.tallies[0].totals), -number, Detailed(number, source, part.traces))
        (heapq.heappush if len(costliest) < MOST_DETAILED else heapq.heappushpop)(costliest, entry)
    whole.detailed = [entry[2] for entry in sorted(costliest, reverse=True)]
    whole.outcomes = [outcome for outcome in map(_settle, outcomes[:-1]) if outcome] + outcomes[-1:] * edited
    whole.warnings = _distinct(fleet.warnings, *(outcome.tally.warnings for outcome in whole.outcomes))
    whole.assumptions = _distinct(*(outcome.tally.assumptions for outcome in whole.outcomes))
    return whole


def compare_with_off(fleet: Fleet, scenarios: list[Scenario]) -> Comparison:
    """Do as `compare`, for `tune` and `check`, which measure against "off" whatever a log recorded."""
    comparison = compare(fleet, scenarios)
    del comparison.outcomes[len(scenarios) :]
    return comparison


def _add(whole: Comparison, source: str, part: TranscriptTally) -> None:
    whole.sources.append(source)
    whole.as_run += part.as_run
    whole.threads += len(part.traces)
    whole.conversations += sum(trace.kind == "main" for trace in part.traces)
    for outcome, tally in zip(whole.outcomes, part.tallies, strict=True):
        outcome.tally.add(tally)
        assert isinstance(outcome.costs_usd, array) and isinstance(outcome.peaks, array)
        outcome.costs_usd.append(np.nan if tally.totals.cost_usd is None else tally.totals.cost_usd)
        outcome.peaks.append(tally.totals.peak_input_tokens)
    merge_shares(whole.breakdown, part.breakdown.items())
    for thread, totals in part.subagents:
        whole.subagents += totals
        whole.costliest_subagents.append(Subagent(source, thread, totals))
    whole.costliest_subagents = heapq.nlargest(
        MOST_SUBAGENTS, whole.costliest_subagents, lambda s: _weight(s.totals)
    )


def _weight(totals: Totals) -> float:
    """Order by dollars, and the unpriced by tokens."""
    return totals.input_tokens / 1e6 if totals.cost_usd is None else totals.cost_usd


def _settle(outcome: Outcome) -> Outcome | None:
    """Drop "own config" if no transcript has one, and name the config if all have the same."""
    if outcome.name != OWN:
        return outcome
    configs = outcome.tally.configs
    if configs == {OFF}:
        return None
    return (
        outcome._replace(scenario=outcome.scenario._replace(config=next(iter(configs))))
        if len(configs) == 1
        else outcome
    )


def _distinct(*notes: Sequence[str] | dict[str, None]) -> list[str]:
    return list(dict.fromkeys(note for group in notes for note in group))
