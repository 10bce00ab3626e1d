"""The report of `run`."""

from ctxsim.analysis.closeup import costliest_threads, look_closer
from ctxsim.analysis.compare import Comparison
from ctxsim.analysis.scenarios import describe_what_if
from ctxsim.analysis.verdict import REPLAY_CAVEAT, Judgement
from ctxsim.files import StrPath
from ctxsim.report.html.detail import lay_out_threads
from ctxsim.report.html.names import Names
from ctxsim.report.html.overview import Card, cards, cost_ratio, fills, lay_out_fleet, scope
from ctxsim.report.html.page import write_page


def write_comparison(
    path: StrPath,
    comparison: Comparison,
    judgement: Judgement,
    *,
    include_text: bool,
    format: str | None = None,
) -> None:
    """Write the report. `format` is the one that the transcripts were read in, if it was named."""
    names = Names(comparison.sources, in_full=include_text)
    closeups = look_closer(costliest_threads(comparison))
    threads = lay_out_threads(closeups, names, include_text=include_text, format=format)
    today = comparison.today.totals
    alternatives = [
        [
            Card(other.change, "", other.totals, other.loss, cost_ratio(other.totals, today))
            for other in judged.alternatives
        ]
        for judged in judgement.scenarios
    ]
    # The advice may name a config that is none of the scenarios. Its figures belong beside theirs.
    advised = {
        other.config.describe(): card._replace(name="with one change", note=other.config.describe())
        for judged, own in zip(judgement.scenarios, alternatives, strict=True)
        for other, card in zip(judged.alternatives, own, strict=True)
        if f'"{other.config.describe()}"' in judgement.advice
    }
    doubts = [doubt for judged in judgement.scenarios for doubt in judged.doubts]
    write_page(
        path,
        "run.html",
        names,
        {"threads": threads, "fleets": [lay_out_fleet(comparison, names, closeups)]},
        scope=scope(comparison, names),
        judgement=judgement,
        alternatives=alternatives,
        cards=[*cards(comparison, comparison.today), *advised.values()],
        today=comparison.today.name,
        what_if=describe_what_if(comparison.candidates[0].scenario.what_if),
        fills=fills(comparison.breakdown),
        assumptions=[REPLAY_CAVEAT, *doubts, *comparison.assumptions],
        warnings=comparison.warnings,
        include_text=include_text,
    )
