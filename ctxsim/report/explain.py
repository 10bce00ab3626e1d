"""The terminal output of `explain`: one request in full, or the story of a whole thread."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePath

from ctxsim.analysis.explain import Explanation
from ctxsim.analysis.words import tokens
from ctxsim.engine import Result
from ctxsim.report.text import heading, paragraph

_QUIET = {
    "off": "nothing is cleared",
    "under_trigger": "not above the trigger, so nothing new is cleared",
    "nothing_old_enough": "above the trigger, but keep covers every result that could go",
    "short_of_clear_at_least": "above the trigger, but a clear would free less than clear_at_least",
}


def explain_report(
    result: Result, explanations: list[Explanation], *, in_full: bool, thread: int, threads: int
) -> Iterator[str]:
    """Yield the report's parts. Unless `in_full`, runs of uneventful requests take one line."""
    which = f", thread {thread} (--thread takes 0 to {threads - 1})" if threads > 1 else ""
    yield paragraph(f"{PurePath(result.traces[0].source).name}{which}: {result.config.describe()}", bold=True)
    for outcome, group in groupby(
        explanations, lambda one: None if in_full or _eventful(one) else one.outcome
    ):
        if outcome is None:
            for one in group:
                yield heading(f"Request {one.request.index}")
                yield from (paragraph(sentence, "- ") for sentence in one.sentences)
            continue
        first, *others = (one.request for one in group)
        span = f"Request {first.index}, at {tokens(first.input_tokens)}"
        if others:
            sizes = f"{tokens(first.input_tokens)} to {tokens(others[-1].input_tokens)}"
            span = f"Requests {first.index} to {others[-1].index}, from {sizes}"
        yield "\n" + paragraph(f"{span} tokens: {_QUIET[outcome]}.")


def _eventful(one: Explanation) -> bool:
    request = one.request
    return bool(one.outcome == "cleared" or request.cache_break or request.compaction or request.overflow)
