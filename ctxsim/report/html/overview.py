"""Lay out what a comparison says of all its transcripts: the scenarios, the spread and what is sent."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctxsim.analysis.breakdown import Breakdown, Part, Share, merge_shares
from ctxsim.analysis.closeup import CloseUp
from ctxsim.analysis.compare import Comparison, Outcome
from ctxsim.analysis.loss import Loss
from ctxsim.analysis.scenarios import AS_RECORDED
from ctxsim.analysis.words import plural
from ctxsim.engine import Totals
from ctxsim.report.html.names import Names
from ctxsim.report.run import cost_change
from ctxsim.report.text import printable

MOST_ROWS = 5000  # Of the table of transcripts.
_MOST_BARS = 8
_SAME = 0.005  # As a share of the bill.


class Card(NamedTuple):
    """One scenario's figures, to stand beside the others'."""

    name: str
    note: str  # Its config, where the name does not say it.
    totals: Totals
    loss: Loss | None  # None where it is not known.
    ratio: float | None  # Of its cost to the one that it is compared with.
    chosen: bool = False

    @property
    def change(self) -> str:
        """Such as "+46%" or "5.9x"."""
        return "" if self.ratio is None else cost_change(self.ratio)


class Bar(NamedTuple):
    """One tool's or one kind's part of all that is sent."""

    label: str
    share: Share
    fraction: float


class Spread(NamedTuple):
    """How one scenario's cost compares with today's, transcript by transcript."""

    name: str
    cheaper: int
    same: int
    dearer: int
    percentiles: list[float]  # The 10th, 50th and 90th, of the ratio.


def cost_ratio(totals: Totals, mark: Totals) -> float | None:
    """Return one cost as a multiple of another, if both are known."""
    return totals.cost_usd / mark.cost_usd if totals.cost_usd is not None and mark.cost_usd else None


def cards(comparison: Comparison, against: Outcome) -> list[Card]:
    """Return a card for each scenario."""
    made = []
    for outcome in comparison.outcomes:
        config = outcome.scenario.config
        note = config.describe() if config and config.describe() not in outcome.name else ""
        note = {comparison.off.name: "no editing", AS_RECORDED: "what the logs paid"}.get(outcome.name, note)
        loss = None if outcome.name == AS_RECORDED else outcome.tally.loss
        ratio = None if outcome is against else cost_ratio(outcome.totals, against.totals)
        made.append(Card(outcome.name, note, outcome.totals, loss, ratio))
    return made


def scope(comparison: Comparison, names: Names) -> str:
    """Say what was replayed."""
    sources = comparison.sources
    which = names[sources[0]] if len(sources) == 1 else plural(len(sources), "transcript")
    return f"{which}, {plural(comparison.off.totals.requests, 'request')}"


def fills(breakdown: Breakdown) -> dict[str, list[Bar]]:
    """Return what is sent, by kind of block and by tool. A tool's calls and results count together."""
    return {
        "kind": _bars(breakdown, lambda part: part.kind, "other kinds"),
        "tool": _bars(breakdown, lambda part: part.tool, "other tools"),
    }


def _bars(breakdown: Breakdown, label: Callable[[Part], str | None], others: str) -> list[Bar]:
    whole = sum(share.tokens_sent for share in breakdown.values()) or 1
    labelled = ((label(part), share) for part, share in breakdown.items())
    merged = merge_shares({}, ((Part(name, None), share) for name, share in labelled if name is not None))
    ranked = sorted(merged.items(), key=lambda item: (-item[1].tokens_sent, item[0].kind))
    shown = _MOST_BARS + (len(ranked) == _MOST_BARS + 1)
    rest = merge_shares({}, ((Part(others, None), share) for _, share in ranked[shown:]))
    return [
        Bar(part.kind, share, share.tokens_sent / whole)
        for part, share in [*ranked[:shown], *rest.items()]
        if share.tokens_sent > 0
    ]


def lay_out_fleet(
    comparison: Comparison, names: Names, closeups: list[CloseUp], first_closeup: int = 0
) -> dict[str, Any] | None:
    """Return the spread of all transcripts and a row for each of the costliest, or None for a single one."""
    if len(comparison.sources) < 2:
        return None
    links: dict[str, int] = {}
    for number, closeup in enumerate(closeups, first_closeup):
        links.setdefault(closeup.subject.trace.source, number)
    outcomes = [comparison.today, *comparison.candidates]
    costs = np.array([outcome.costs_usd for outcome in outcomes]).T
    peaks = comparison.today.peaks
    rows = [
        {
            "name": names[comparison.sources[index]],
            "peak": int(peaks[index]),
            "costs": [None if cost != cost else cost for cost in costs[index].tolist()],
            "thread": links.get(comparison.sources[index]),
        }
        for index in np.lexsort((-np.array(peaks), -costs[:, 0]))[:MOST_ROWS].tolist()
    ]
    spreads = (_spread(comparison, outcome) for outcome in comparison.candidates)
    return {
        "transcripts": len(comparison.sources),
        "scenarios": [printable(outcome.name) for outcome in outcomes],
        "spreads": [spread._asdict() for spread in spreads if spread],
        "rows": rows,
    }


def _spread(comparison: Comparison, outcome: Outcome) -> Spread | None:
    ratios = np.array(comparison.ratios(outcome))
    ratios = ratios[np.isfinite(ratios)]
    if not len(ratios):
        return None
    cheaper, dearer = int((ratios < 1 - _SAME).sum()), int((ratios > 1 + _SAME).sum())
    percentiles = np.percentile(ratios, [10, 50, 90]).tolist()
    return Spread(printable(outcome.name), cheaper, len(ratios) - cheaper - dearer, dearer, percentiles)
