"""The outcome of `ctxsim check` for a terminal, and as JSON."""

from collections.abc import Iterator
from typing import Any

import typer

from ctxsim.analysis.check.outcome import Assertion, CheckOutcome, Outcome
from ctxsim.analysis.words import plural
from ctxsim.report.text import paragraph


def verdict(outcome: Outcome) -> str:
    """Say how many checks passed or failed."""
    failed, checks = sum(not check.passed for check in outcome.checks), plural(len(outcome.checks), "check")
    return f"{failed:,} of {checks} failed" if failed else f"{checks} passed"


def scope(check: CheckOutcome) -> str:
    """Say what a check replayed."""
    sizes = f"{plural(len(check.transcripts), 'transcript')}, {plural(check.totals.requests, 'request')}"
    return f"{check.config.describe()} ({sizes})"


def assertion_lines(assertion: Assertion) -> Iterator[str]:
    """Yield an assertion and its explanation, wrapped and without styles."""
    yield paragraph(f"{assertion.rule}: {assertion.summary}", "  ok    " if assertion.passed else "  FAIL  ")
    for detail in assertion.details:
        yield paragraph(detail, "        - ")


def check_lines(outcome: Outcome) -> Iterator[str]:
    """Yield the report for a terminal."""
    for check in outcome.checks:
        yield paragraph(f"{check.name}: {scope(check)}", bold=True)
        for assertion in check.assertions:
            first, *details = assertion_lines(assertion)
            yield from [first if assertion.passed else typer.style(first, fg="red"), *details]
        yield ""
    yield paragraph(f"{verdict(outcome)}.", fg="green" if outcome.passed else "red", bold=True)


def check_json(outcome: Outcome) -> dict[str, Any]:
    """Return what `--json` prints."""
    checks = [
        {
            "name": check.name,
            "passed": check.passed,
            "config": check.config.to_api(),
            "totals": check.totals,
            "off": check.off,
            "baseline_cost_usd": check.baseline_cost_usd,
            "assertions": check.assertions,
            "transcripts": [
                {"name": one.name, "totals": one.totals, "off": one.off, "baseline": one.baseline}
                for one in check.transcripts
            ],
        }
        for check in outcome.checks
    ]
    return {"schema": 1, "passed": outcome.passed, "checks": checks, "warnings": outcome.warnings}
