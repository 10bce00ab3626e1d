"""Errors in a request's `cache_control` marks (cache rules 2, 3 and 7)."""

from collections.abc import Iterator
from typing import Any

from ctxsim.analysis.lint.finding import Finding, error
from ctxsim.analysis.lint.history import blocks_in
from ctxsim.transcripts.marks import MAX_MARKS, takes_a_mark
from ctxsim.transcripts.messages import Block
from ctxsim.transcripts.model import Message
from ctxsim.transcripts.values import mapping


def is_cached(request: dict[str, Any], messages: list[Message]) -> bool:
    """Say whether the request has a breakpoint anywhere."""
    return any(_ttl(part) for part in (request, *(block for _, block in _parts(request, messages))))


def breakpoint_errors(request: dict[str, Any], messages: list[Message]) -> Iterator[Finding]:
    """Yield each reason for the API to reject the request's breakpoints."""
    parts = list(_parts(request, messages))
    marks = [(f"{path}.cache_control", ttl) for path, block in parts if (ttl := _ttl(block))]
    for path, block in parts:
        if _ttl(block) and not takes_a_mark(block):
            cause = "Thinking and empty text cannot carry a breakpoint"
            yield error("breakpoint-misplaced", f"{path}.cache_control", cause, "Move it to another block.")
    if automatic := _ttl(request):
        on_last = next((_ttl(block) for _, block in reversed(parts) if takes_a_mark(block)), None)
        if on_last and on_last != automatic:
            cause = f"It asks for {automatic}, and the last block has a breakpoint for {on_last}"
            yield error("breakpoint-ttl", "cache_control", cause, "Give both the same `ttl`, or drop one.")
        elif not on_last:
            marks.append(("cache_control", automatic))
    if len(marks) > MAX_MARKS:
        cause = f"The request has {len(marks)} cache breakpoints, and the API takes {MAX_MARKS}"
        yield error("too-many-breakpoints", marks[MAX_MARKS][0], cause, "Remove those on older turns.")
    short = next((index for index, (_, ttl) in enumerate(marks) if ttl == "5m"), len(marks))
    if late := next((path for path, ttl in marks[short:] if ttl == "1h"), None):
        cause = f"This one-hour breakpoint follows a five-minute one ({marks[short][0]})"
        yield error("breakpoint-ttl", late, cause, "Put the one-hour breakpoints first.")


def _parts(request: dict[str, Any], messages: list[Message]) -> Iterator[tuple[str, Block]]:
    """Yield all that can be marked, in the order of the prompt."""
    for field in ("tools", "system"):
        yield from _listed(field, request.get(field))
    for place, block in blocks_in(messages):
        yield from _listed(f"{place}.content", block.get("content"))
        yield str(place), block


def _listed(path: str, items: Any) -> Iterator[tuple[str, Block]]:
    for index, item in enumerate(items if isinstance(items, list) else ()):
        yield f"{path}.{index}", mapping(item)


def _ttl(part: dict[str, Any]) -> str | None:
    mark = part.get("cache_control")
    return ("1h" if mark.get("ttl") == "1h" else "5m") if isinstance(mark, dict) else None
