"""The report of `check`."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

from ctxsim.analysis.check.outcome import CheckOutcome, Outcome, Place
from ctxsim.analysis.closeup import CloseUp, Subject, costliest_threads, look_closer
from ctxsim.analysis.compare import Comparison, compare_with_off
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.scenarios import Scenario
from ctxsim.analysis.verdict import REPLAY_CAVEAT
from ctxsim.config import OFF
from ctxsim.files import StrPath
from ctxsim.report.check import scope, verdict
from ctxsim.report.html.detail import lay_out_threads
from ctxsim.report.html.names import Names
from ctxsim.report.html.overview import cards, fills, lay_out_fleet
from ctxsim.report.html.page import write_page
from ctxsim.report.text import printable


def write_checks(path: StrPath, outcome: Outcome, *, include_text: bool) -> None:
    """Write the report, with the failed checks first."""
    checks = sorted(outcome.checks, key=lambda check: check.passed)
    transcripts = [one for check in checks for one in check.transcripts]
    names = Names((one.source for one in transcripts), in_full=include_text)
    for transcript in transcripts:
        names.alias(transcript.name, transcript.source)
    comparisons = list(map(_compare, checks))
    # In turns, so that one check with many transcripts leaves room for the others.
    turns = zip_longest(*map(_subjects, checks, comparisons, strict=True))
    shown = look_closer(filter(None, chain.from_iterable(turns)))
    sections: list[dict[str, Any]] = []
    closeups: list[CloseUp] = []
    labels, fleets = [], []
    for check, comparison in zip(checks, comparisons, strict=True):
        own = [one for one in shown if one.subject.scenarios[1] is comparison.outcomes[1].scenario]
        numbers = {
            (one.subject.trace.source, one.subject.thread): n for n, one in enumerate(own, len(closeups))
        }
        sections.append(
            {
                "check": check,
                "scope": scope(check),
                "cards": cards(comparison, comparison.off),
                "fills": fills(comparison.breakdown),
                "links": {
                    one.place: one.place and numbers.get(_thread_at(check, one.place))
                    for one in check.assertions
                },
            }
        )
        fleets.append(lay_out_fleet(comparison, names, own, len(closeups)))
        closeups += own
        labels += [f"{printable(check.name)}: " * (len(checks) > 1)] * len(own)
    threads = lay_out_threads(closeups, names, include_text=include_text)
    for label, thread in zip(labels, threads, strict=True):
        thread["title"] = label + thread["title"]
    assumptions = dict.fromkeys(note for comparison in comparisons for note in comparison.assumptions)
    write_page(
        path,
        "check.html",
        names,
        {"threads": threads, "fleets": fleets},
        scope=", ".join(check.name for check in checks),
        verdict=verdict(outcome),
        sections=sections,
        assumptions=[REPLAY_CAVEAT, *assumptions],
        warnings=outcome.warnings,
        include_text=include_text,
    )


def _compare(check: CheckOutcome) -> Comparison:
    scenarios = [
        Scenario("off", OFF, check.what_if.for_off()),
        Scenario("checked", check.config, check.what_if),
    ]
    if check.baseline_config not in (None, check.config):
        scenarios.append(Scenario("baseline's config", check.baseline_config, check.what_if))
    return compare_with_off(Fleet(check.traces), scenarios)


def _thread_at(check: CheckOutcome, place: Place) -> tuple[str, int]:
    return next(one.source for one in check.transcripts if one.name == place.transcript), place.thread


def _subjects(check: CheckOutcome, comparison: Comparison) -> Iterator[Subject]:
    """Yield the threads that a failure points at, and then the costliest."""
    scenarios = [outcome.scenario for outcome in comparison.outcomes]
    failing = dict.fromkeys(_thread_at(check, one.place) for one in check.failures if one.place)
    for source, thread in failing:
        yield Subject([trace for trace in check.traces if trace.source == source], thread, scenarios)
    yield from (one for one in costliest_threads(comparison) if (one.trace.source, one.thread) not in failing)
