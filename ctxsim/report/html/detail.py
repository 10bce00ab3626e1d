"""Lay out close-ups as data for the page's scripts."""

import base64
import gzip
import json
from typing import Any

import msgspec

from ctxsim.analysis.closeup import CloseUp, Course
from ctxsim.analysis.contextmap import ZONES
from ctxsim.analysis.excerpts import read_excerpts
from ctxsim.analysis.words import CAUSES, dollars, plural
from ctxsim.engine.rows import CostParts
from ctxsim.report.html.names import Names
from ctxsim.report.text import printable

_KINDS = {"main": "", "subagent": "sub-agent", "branch": "branch"}


def lay_out_threads(
    closeups: list[CloseUp], names: Names, *, include_text: bool, format: str | None = None
) -> list[dict[str, Any]]:
    """Return one entry per close-up. Excerpts are not packed, so that a search of the file finds them."""
    subjects = [(one.subject.trace, one.subject.thread) for one in closeups]
    excerpts = read_excerpts(subjects, format) if include_text else [[]] * len(closeups)
    return [
        {
            "title": _title(one, names),
            "outline": one.outline._replace(labels=list(map(printable, one.outline.labels)))._asdict(),
            "excerpts": list(map(printable, texts)),
            "packed": _pack({"zones": ZONES, "courses": list(map(_course, one.courses))}),
        }
        for one, texts in zip(closeups, excerpts, strict=True)
    ]


def _title(closeup: CloseUp, names: Names) -> str:
    subject, off = closeup.subject, closeup.courses[0].thread.totals
    name = names[subject.trace.source] + f", thread {subject.thread}" * (len(subject.traces) > 1)
    facts = [_KINDS[subject.trace.kind], plural(off.requests, "request"), dollars(off.cost_usd)]
    return f"{name} ({', '.join(filter(None, facts))})"


def _course(course: Course) -> dict[str, Any]:
    """Return a column for each figure. Events are listed by step, which is a place in those columns."""
    requests, tools, compact = course.thread.requests, course.config.tools, course.config.compact
    triggers = {"clears": tools and tools.trigger, "compacts": compact and compact.trigger}
    return {
        "name": printable(course.name),
        "cost": course.thread.totals.cost_usd,
        "index": [request.index for request in requests],
        "tokens": [request.input_tokens for request in requests],
        "window": [request.window_tokens for request in requests],
        "parts": {
            part: [getattr(request.cost_parts_usd, part) for request in requests]
            for part in CostParts.__struct_fields__
        },
        "triggers": {verb: trigger for verb, trigger in triggers.items() if trigger},
        "clears": [step for step, one in enumerate(course.explanations) if one.cleared_tools],
        "compactions": [step for step, request in enumerate(requests) if request.compaction],
        "breaks": {
            step: {"cause": CAUSES[broken.cause], "tokens": broken.rewritten_tokens}
            for step, request in enumerate(requests)
            if (broken := request.cache_break)
        },
        "balance": course.balance and course.balance._asdict(),
        "map": course.map and course.map._asdict(),
        "sentences": [list(map(printable, one.sentences)) for one in course.explanations],
    }


def _pack(value: Any) -> str:
    """The sentences of thousands of requests differ only in their numbers, and shrink about tenfold."""
    text = json.dumps(msgspec.to_builtins(value), separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
