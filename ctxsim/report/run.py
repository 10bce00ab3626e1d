"""The terminal output of `run`: the verdict first, then the table, a chart and the breaks."""

from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from ctxsim.analysis.breakdown import Part, merge_shares
from ctxsim.analysis.compare import Comparison, Outcome
from ctxsim.analysis.contextmap import name_part
from ctxsim.analysis.scenarios import describe_what_if
from ctxsim.analysis.tally import PlacedBreak
from ctxsim.analysis.verdict import REPLAY_CAVEAT, Judged, Judgement
from ctxsim.analysis.words import CAUSES, dollars, percent, plural, tokens
from ctxsim.engine import Totals
from ctxsim.models import prices_date
from ctxsim.report.chart import context_chart
from ctxsim.report.text import heading, paragraph, table

_FEW = 5
_MOST_PARTS = 8


def run_report(comparison: Comparison, judgement: Judgement, in_full: bool) -> Iterator[str]:
    """Yield the report's parts. Only `in_full` are each scenario's breaks and warnings listed."""
    for judged in judgement.scenarios:
        single = len(judgement.scenarios) == 1
        yield paragraph(judged.verdict if single else f"{judged.outcome.name}: {judged.verdict}", bold=True)
    yield paragraph(judgement.advice)
    yield ""
    yield from _scenarios(comparison)
    yield from _chart(judgement)
    if len(comparison.sources) > _FEW:
        yield from _spread(comparison)
    for judged in judgement.scenarios:
        yield from _details(comparison, judged, in_full)
    yield from _breakdown(comparison)
    yield heading("Assumptions")
    doubts = [doubt for judged in judgement.scenarios for doubt in judged.doubts]
    for note in (REPLAY_CAVEAT, *doubts, *comparison.assumptions, f"Prices are those of {prices_date()}."):
        yield paragraph(note, "- ")


def _scenarios(comparison: Comparison) -> Iterator[str]:
    today = comparison.today.totals
    counts = [plural(comparison.off.totals.requests, "request")]
    counts += [plural(len(comparison.sources), "log")] if len(comparison.sources) > 1 else []
    header = [", ".join(counts), "tokens", "peak", "breaks", "summaries", "cost", "change"]
    rows = [[outcome.name, *_figures(outcome.totals, today)] for outcome in comparison.outcomes]
    if not any(outcome.totals.compactions for outcome in comparison.outcomes):
        header, rows = header[:4] + header[5:], [row[:4] + row[5:] for row in rows]
    yield table(header, rows)
    for outcome in comparison.candidates:
        if (config := outcome.scenario.config) and config.describe() not in outcome.name:
            yield paragraph(f"{outcome.name} = {config.describe()}", dim=True)
    what_if = comparison.candidates[0].scenario.what_if
    if changes := describe_what_if(what_if):
        as_run = f' With the log\'s own model and caching, "off" costs {dollars(comparison.as_run.cost_usd)}.'
        known = bool(what_if.model or what_if.cache) and comparison.as_run.cost_usd is not None
        yield paragraph(f"What if: {changes}.{as_run * known}")
    if overflows := comparison.off.totals.overflows:
        yield paragraph(
            f"With editing off, {plural(overflows, 'request')} would overflow the context window."
        )


def _figures(totals: Totals, today: Totals) -> list[str]:
    return [
        tokens(totals.input_tokens),
        tokens(totals.peak_input_tokens),
        f"{totals.cache_breaks:,}",
        f"{totals.compactions:,}",
        dollars(totals.cost_usd),
        ""
        if totals is today or totals.cost_usd is None or not today.cost_usd
        else cost_change(totals.cost_usd / today.cost_usd),
    ]


def cost_change(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio >= 2 else f"{ratio - 1:+.0%}".replace("-0%", "0%").replace("+0%", "0%")


def _chart(judgement: Judgement) -> Iterator[str]:
    if (drawn := judgement.largest_thread) is None:
        return
    name, off, edited = drawn
    yield heading(f"Context over the {len(off.requests):,} requests of {PurePath(off.source).name}")
    behind, front = ([request.input_tokens for request in thread.requests] for thread in (off, edited))
    yield from context_chart(behind, front, [request.cache_break is not None for request in edited.requests])
    yield paragraph(f"█ {name}   ░ off   ^ cache break", " " * 8, dim=True)


def _spread(comparison: Comparison) -> Iterator[str]:
    rows, worst = [], []
    for outcome in comparison.candidates:
        ratios = np.array(comparison.ratios(outcome))
        if priced := np.flatnonzero(np.isfinite(ratios)).tolist():
            spread = np.percentile(ratios[priced], [10, 50, 90, 100])
            peak = tokens(np.percentile(outcome.peaks, 90))
            rows.append(
                [
                    outcome.name,
                    *map(cost_change, spread),
                    percent(float(np.mean(ratios[priced] > 1.005))),
                    peak,
                ]
            )
            extra = np.array(outcome.costs_usd) - comparison.today.costs_usd
            worst += [
                (extra[index], outcome, index) for index in sorted(priced, key=lambda i: -extra[i])[:_FEW]
            ]
    if rows:
        yield heading("Change in cost, transcript by transcript")
        yield table(["", "p10", "median", "p90", "worst", "dearer", "p90 peak"], rows)
    worst = sorted((entry for entry in worst if entry[0] > 0), key=lambda entry: -entry[0])[:_FEW]
    if worst:
        yield heading("The transcripts that suffer most")
        yield table(
            ["transcript", "scenario", "today", "would be"],
            [
                [
                    comparison.sources[i],
                    o.name,
                    dollars(comparison.today.costs_usd[i]),
                    dollars(o.costs_usd[i]),
                ]
                for _, o, i in worst
            ],
            left=(0, 1),
        )


def _details(comparison: Comparison, judged: Judged, in_full: bool) -> Iterator[str]:
    outcome = judged.outcome
    if in_full:
        yield from _breaks(comparison, outcome, every_break=comparison.conversations <= 1)
    if judged.losses:
        yield heading(f"What the agent loses: {outcome.name}")
        yield from (paragraph(line, "- ") for line in judged.losses)
    if judged.findings and in_full:
        yield heading(f"Watch out: {outcome.name}")
        yield from (paragraph(finding.message, "- ") for finding in judged.findings)
    if judged.alternatives:
        today = comparison.today.totals
        rows = [[other.change, *_figures(other.totals, today)] for other in judged.alternatives]
        yield heading(f"Changing {outcome.name}" if len(comparison.candidates) > 1 else "With one change")
        yield table(["", "tokens", "peak", "breaks", "cost", "change"], [row[:4] + row[5:] for row in rows])


def _breaks(comparison: Comparison, outcome: Outcome, every_break: bool) -> Iterator[str]:
    tally, count = outcome.tally, outcome.totals.cache_breaks
    if not count:
        return
    listed = tally.breaks if every_break else tally.dearest_breaks(_FEW)
    yield heading(f"Cache breaks: {outcome.name}")
    if len(listed) < count:
        by_cause = sorted(tally.breaks_by_cause.items(), key=lambda item: -item[1].cost_usd)
        yield paragraph(
            "; ".join(f"{CAUSES[c]}: {s.events:,} for {dollars(s.cost_usd)}" for c, s in by_cause)
            + ". The dearest:"
        )
    several = comparison.threads > 1
    header = ["request", "cause", "msg:block", "rewritten", "cost", "pays back in"]
    rows = [_break_row(broken) for broken in listed]
    if several:
        header, rows = (
            ["transcript", *header[:-1]],
            [[_thread(b), *row[:-1]] for b, row in zip(listed, rows, strict=True)],
        )
    yield table(header, rows, left=(0, 2) if several else (1,))


def _thread(broken: PlacedBreak) -> str:
    return PurePath(broken.source).name + (f" #{broken.thread}" if broken.thread else "")


def _break_row(broken: PlacedBreak) -> list[str]:
    detail = broken.detail
    return [
        str(broken.request),
        CAUSES[detail.cause],
        f"{detail.message}:{detail.block}",
        tokens(detail.rewritten_tokens),
        dollars(detail.cost_usd),
        plural(broken.pays_back_after, "request") if broken.pays_back_after else "",
    ]


def _breakdown(comparison: Comparison) -> Iterator[str]:
    ranked = sorted(comparison.breakdown.items(), key=lambda item: (-item[1].tokens_sent, str(item[0])))
    rest = merge_shares({}, ((Part("everything else", None), share) for _, share in ranked[_MOST_PARTS:]))
    whole = sum(share.tokens_sent for _, share in ranked) or 1
    yield heading("What is sent, with editing off")
    yield table(
        ["", "tokens", "share", "input cost"],
        [
            [
                name_part(*part),
                tokens(share.tokens_sent),
                percent(share.tokens_sent / whole),
                dollars(share.cost_usd),
            ]
            for part, share in [*ranked[:_MOST_PARTS], *rest.items()]
            if share.tokens_sent > 0
        ],
    )
    if subagents := comparison.costliest_subagents:
        named = [
            (f"{PurePath(s.source).name}{f' #{s.thread}' if s.thread else ''}", s.totals)
            for s in subagents[:_FEW]
        ]
        yield ""
        yield table(
            ["sub-agent", "requests", "tokens", "peak", "cost"],
            [
                [
                    name,
                    f"{t.requests:,}",
                    tokens(t.input_tokens),
                    tokens(t.peak_input_tokens),
                    dollars(t.cost_usd),
                ]
                for name, t in [*named, ("all sub-agents", comparison.subagents)]
            ],
        )
