"""The outcome of `ctxsim check` as JUnit XML: a test case for each check, with no times in it."""

from xml.etree import ElementTree

from ctxsim.analysis.check.outcome import Assertion, Outcome
from ctxsim.report.text import printable


def junit(outcome: Outcome) -> str:
    """Return the report of checks that ran."""
    cases = []
    for check in outcome.checks:
        cases.append(case := _case(check.name))
        if failures := check.failures:
            message = _text(f"{failures[0].rule}: {failures[0].summary}")
            failure = ElementTree.SubElement(case, "failure", type=failures[0].rule, message=message)
            failure.text = _explained(failures)
        ElementTree.SubElement(case, "system-out").text = _explained(
            [a for a in check.assertions if a.passed]
        )
    return _document(cases)


def junit_error(message: str) -> str:
    """Return the report of a run that bad input stopped, so that CI shows neither nothing nor an old pass."""
    case = _case("ctxsim check")
    ElementTree.SubElement(case, "error", type="input", message=_text(message)).text = _text(message)
    return _document([case])


def _case(name: str) -> ElementTree.Element:
    return ElementTree.Element("testcase", classname="ctxsim", name=_text(name))


def _explained(assertions: list[Assertion]) -> str:
    lines = ([f"{a.rule}: {a.summary}", *(f"  - {detail}" for detail in a.details)] for a in assertions)
    return "\n".join(_text(line) for group in lines for line in group)


def _text(text: str) -> str:
    """XML 1.0 has no way to hold control characters or these two."""
    return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def _document(cases: list[ElementTree.Element]) -> str:
    counts = {f"{tag}s": str(sum(c.find(tag) is not None for c in cases)) for tag in ("failure", "error")}
    attributes = {"name": "ctxsim", "tests": str(len(cases)), **counts}
    root = ElementTree.Element("testsuites", attributes)
    ElementTree.SubElement(root, "testsuite", attributes, skipped="0").extend(cases)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
