"""Lay out lint findings."""

from collections.abc import Iterator, Sequence

from ctxsim.analysis.lint import Finding
from ctxsim.analysis.words import plural
from ctxsim.report.text import paragraph


def lint_text(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield each finding and then a tally."""
    for finding in findings:
        colour = "red" if finding.severity == "error" else "yellow"
        yield paragraph(f"{finding.severity}[{finding.rule}] {finding.path}", fg=colour, bold=True)
        yield paragraph(finding.message, "  ") + "\n"
    errors = sum(finding.severity == "error" for finding in findings)
    yield f"{plural(errors, 'error')}, {plural(len(findings) - errors, 'warning')}"
