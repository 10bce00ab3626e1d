"""Put a config through every rule."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.lint import replayed
from ctxsim.analysis.lint.advice import advice
from ctxsim.analysis.lint.breakpoints import is_cached
from ctxsim.analysis.lint.finding import Finding, error
from ctxsim.analysis.lint.history import read_history
from ctxsim.analysis.lint.observed import Observed, observe
from ctxsim.analysis.lint.request import request_findings
from ctxsim.analysis.lint.subject import Subject, read_subject
from ctxsim.config import AS_IS, OFF, Config, WhatIf
from ctxsim.engine import Result, Totals
from ctxsim.models import Model, get_model
from ctxsim.trace import Trace
from ctxsim.transcripts.values import objects


def lint(config_source: Any, traces: Any = None, what_if: WhatIf = AS_IS) -> list[Finding]:
    """Return the findings, errors first. `traces` may be a `Fleet`. A malformed config is not replayed."""
    subject = read_subject(config_source)
    name = what_if.model or subject.request.get("model")
    model = get_model(name) if isinstance(name, str) else None
    found = [
        error(rule, subject.path(path), _upper(cause), fix) for rule, path, cause, fix in subject.problems
    ]
    found += request_findings(subject, model, what_if.rules)
    if not subject.problems:
        rejected = tuple(finding.path for finding in found if finding.severity == "error")
        # Advice on an edit that has to go or change would only distract.
        found += [f for f in _warnings(subject, model, traces, what_if) if not f.path.startswith(rejected)]
    return sorted(found, key=lambda finding: finding.severity)


def _upper(cause: str) -> str:
    """Open a sentence, unless its first word is a name or a value."""
    return cause[0].upper() + cause[1:] if cause.startswith(("it ", "the ", "this ", "unknown ")) else cause


def _warnings(subject: Subject, model: Model | None, traces: Any, what_if: WhatIf) -> Iterator[Finding]:
    names = subject.tool_names
    if traces is None or traces == []:
        messages, _ = read_history(subject.request)
        # Without a whole request to say otherwise, an agent is taken to cache.
        cached = is_cached(subject.request, messages) or not messages
        cached = what_if.cache != "off" if what_if.cache else cached
        yield from advice(subject, model, cached=cached, has_memory=what_if.memory_tool or "memory" in names)
        # A toolset hides its names.
        if names and all("name" in tool for tool in objects(subject.request["tools"])):
            yield from replayed.unmatched_names(subject, names, "in the request")
        return
    observed, off = Observed(), Totals()
    fleet = traces if isinstance(traces, Fleet) else Fleet(traces)
    for _, (more, more_off) in fleet.map(partial(_replay, subject.config, what_if)):
        observed, off = observed + more, off + more_off
    yield from transcript_warnings(subject, model, observed, off)


def transcript_warnings(
    subject: Subject, model: Model | None, observed: Observed, off: Totals
) -> Iterator[Finding]:
    """Yield every warning for a config that has been replayed."""
    has_memory = "memory" in observed.tools | subject.tool_names
    yield from advice(subject, model, cached=observed.cached, has_memory=has_memory)
    yield from replayed.findings(observed, subject, off)


def _replay(config: Config, what_if: WhatIf, traces: list[Trace]) -> tuple[Observed, Totals]:
    return observe(Result(traces, config, what_if)), Result(traces, OFF, what_if.for_off()).totals
