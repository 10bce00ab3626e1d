"""The outcome of `ctxsim check` as Markdown, for a job summary or a comment on a pull request."""

import re
from collections.abc import Iterator

from ctxsim.analysis.check.outcome import CheckOutcome, Outcome
from ctxsim.analysis.check.why import signed_change
from ctxsim.analysis.words import dollars
from ctxsim.report.check import scope, verdict
from ctxsim.report.text import printable

# All that could start markup, maths or an emoji within a line. An underscore within a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
# GitHub finds links and mentions after it has read escapes, so only a zero-width space stops them.
_AUTOMATIC = re.compile(r"[@#](?=\w)|:(?=[\w/])|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(outcome: Outcome) -> str:
    """Return the report of checks that ran."""
    lines = [
        f"## ctxsim: {verdict(outcome)}",
        "",
        "| Check | Result | Cost | Baseline | Editing off | Peak tokens | Cache breaks |",
        "|---|---|--:|--:|--:|--:|--:|",
        *map(_row, outcome.checks),
    ]
    for check in outcome.checks:
        lines += _section(check)
    if warnings := outcome.warnings:
        lines += ["", f"{len(warnings):,} warning{'s' * (len(warnings) > 1)} in the job's log."]
    lines += [
        "",
        "The figures assume that the agent makes the same calls. They say nothing of answer quality.",
    ]
    return "\n".join(lines) + "\n"


def markdown_error(message: str) -> str:
    """Return the report of a run that bad input stopped."""
    return f"## ctxsim: the checks could not run\n\n**Error:** {escape(message)}\n"


def escape(text: str) -> str:
    """Return `text` so that it shows as itself anywhere but at the start of a line."""
    escaped = _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)
    return _AUTOMATIC.sub(r"\g<0>&#8203;", escaped)


def _row(check: CheckOutcome) -> str:
    cost, old = check.totals.cost_usd, check.baseline_cost_usd
    cells = [
        escape(check.name),
        "passed" if check.passed else "**failed**",
        escape(dollars(cost) + (signed_change(old, cost) if old and cost is not None else "")),
        "" if old is None else escape(dollars(old)),
        escape(dollars(check.off.cost_usd)),
        f"{check.totals.peak_input_tokens:,}",
        f"{check.totals.cache_breaks:,}",
    ]
    return f"| {' | '.join(cells)} |"


def _section(check: CheckOutcome) -> Iterator[str]:
    yield from ["", f"### {escape(check.name)}", "", f"Config: {escape(scope(check))}", ""]
    for assertion in check.assertions:
        result = "ok" if assertion.passed else "**failed**"
        yield f"- {result} `{assertion.rule}`: {escape(assertion.summary)}"
        for detail in assertion.details:
            # A detail can open with a file's name, and that with the mark of a list or a heading.
            yield f"  - {'&#8203;' * (not detail[:1].isalpha())}{escape(detail)}"
