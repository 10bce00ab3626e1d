"""Say why each request did or did not clear, and what broke its cache. The decisions are the engine's."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from ctxsim.analysis.payback import newly_freed_tokens, requests_to_pay_back
from ctxsim.analysis.words import CAUSES, dollars, plural
from ctxsim.engine import RequestResult, Result
from ctxsim.engine.reasons import Outcome, Reason, clearing_reason
from ctxsim.engine.replay import Replay

_MOST_TOOLS = 6


class Explanation(msgspec.Struct):
    """One request: its figures, the clearing rule's outcome there, and all of it in sentences."""

    request: RequestResult
    outcome: Outcome
    cleared_tools: dict[str, int]  # The results that this request is the first to lose.
    sentences: list[str]


def explain_thread(result: Result, thread: int) -> list[Explanation]:
    """Return an explanation of each billed request of one thread of `result`."""
    requests = result.threads[thread].requests
    rows = [
        (run, row)
        for run in result.replays[thread]
        for row in np.flatnonzero(run.plan.layout.billed).tolist()
    ]
    explanations = []
    for index, (request, (run, row)) in enumerate(zip(requests, rows, strict=True)):
        before = requests[index - 1] if index and rows[index - 1][0] is run else None
        reason = clearing_reason(run.plan, run.batch, run.decisions, row)
        tools = _newly_cleared(run, row)
        sentences = [
            _describe_size(run, row, request),
            *_describe_thinking(request, before),
            *_describe_clearing(run, row, reason, tools),
            *_describe_compaction(run, row, request),
            *_describe_cache(run, request, before),
        ]
        explanations.append(Explanation(request, "cleared" if tools else reason.outcome, tools, sentences))
    return explanations


def _newly_cleared(run: Replay, row: int) -> dict[str, int]:
    plan, cleared = run.plan, run.decisions.cleared[:, 0]
    previous = row - 1
    while previous >= 0 and plan.layout.call[previous] < 0:
        previous -= 1
    first = cleared[previous] if previous >= 0 else 0
    if run.decisions.summaries and not plan.resends:
        first = max(first, plan.result_blocks.searchsorted(run.decisions.summaries.hidden[row, 0]))
    names = [*plan.layout.trace.tools, "(call missing)"]
    return dict(
        Counter(names[tool] for tool in plan.layout.uses.tool[plan.use[first : cleared[row]]]).most_common()
    )


def _describe_size(run: Replay, row: int, request: RequestResult) -> str:
    layout = run.plan.layout
    dropped = layout.scale[row] * run.plan.freed_thinking[layout.dropped_by_default[row]]
    unedited = int(layout.size[row] - np.rint(dropped))
    size = f"It sends {request.input_tokens:,} tokens"
    size += f" ({unedited:,} without editing)" if unedited != request.input_tokens else ""
    size += f" to {request.model}" + (
        "" if request.cost_usd is None else f" and costs {dollars(request.cost_usd)}"
    )
    return f"{size}." + (
        f" That overflows the window of {request.window_tokens:,}." if request.overflow else ""
    )


def _describe_thinking(request: RequestResult, before: RequestResult | None) -> Iterator[str]:
    now, then = (r.cleared("thinking_turns") if r else 0 for r in (request, before))
    if now:
        yield f"The thinking of {plural(now, 'turn')} is dropped, {now - then or 'none'} for the first time."


def _describe_clearing(run: Replay, row: int, reason: Reason, tools: dict[str, int]) -> Iterator[str]:
    if reason.outcome == "off":
        return
    batch = run.batch
    unit = "tool uses" if batch.policy.counts_uses else "tokens"
    level, trigger = f"{reason.level:,} {unit}", f"the trigger of {int(batch.trigger[0]):,}"
    old = f"{plural(reason.old_uses, 'result')} beyond the newest {batch.keep[0]}"
    above, freeable = f"{level} is above {trigger}", f"{reason.freeable_tokens:,} tokens"
    if reason.outcome == "cleared":
        yield f"It clears: {above}. Clearing {old} frees {freeable}."
    elif reason.outcome == "under_trigger":
        yield f"No new clear: {level} is not above {trigger}."
    elif reason.outcome == "nothing_old_enough":
        live = plural(reason.live_uses, "result")
        yield f"No new clear: {above}, but keep {batch.keep[0]} covers the {live} that could go."
    else:
        yield (
            f"No new clear: {above}, but {old} would free {freeable}, "
            f"short of clear_at_least ({int(batch.clear_at_least[0]):,})."
        )
    if tools:
        yield f"Newly cleared: {name_tools(tools)}."
    if run.passes.warned[row, 0]:
        yield f"Near the trigger, the server adds a {run.plan.what_if.rules.warning_tokens}-token warning."


def name_tools(tools: dict[str, int]) -> str:
    """Write "Read x3, Bash"."""
    named = [f"{tool} x{count}" if count > 1 else tool for tool, count in list(tools.items())[:_MOST_TOOLS]]
    return ", ".join(named + (["and more"] if len(tools) > _MOST_TOOLS else []))


def _describe_compaction(run: Replay, row: int, request: RequestResult) -> Iterator[str]:
    size, summaries = int(run.decisions.size[row, 0]), run.decisions.summaries
    if summary := request.compaction:
        why = "with the reply, it reaches the SDK's threshold"
        if summaries and summaries.by_server[row, 0]:
            why = f"{size:,} tokens is above the trigger of {int(run.batch.compact_at[0]):,}"
        yield (
            f"It compacts: {why}. The summarising call reads {summary.input_tokens:,} tokens, "
            f"writes {summary.output_tokens:,} and costs {dollars(summary.cost_usd)}."
        )
    elif run.plan.can_compact[row]:
        yield f"No compaction: {size:,} tokens is not above the trigger of {int(run.batch.compact_at[0]):,}."
    elif run.plan.policy.compacts:
        yield f"No compaction: {request.model} does not support it."


def _describe_cache(run: Replay, request: RequestResult, before: RequestResult | None) -> Iterator[str]:
    read, written = request.cache_read_input_tokens, request.cache_creation_input_tokens
    if not read + written:
        yield "Nothing is cached: it has no breakpoint, or is shorter than the model's minimum."
        return
    uncached = request.input_tokens - read - written
    yield f"The cache: {read:,} read, {written:,} written, {uncached:,} uncached."
    if broken := request.cache_break:
        yield (
            f"Cache break ({CAUSES[broken.cause]}) at message {broken.message}, block {broken.block}: "
            f"{broken.rewritten_tokens:,} tokens are written again, "
            f"for {dollars(broken.cost_usd)} more than a read."
        )
        if payback := requests_to_pay_back(request, before, run.plan.what_if):
            freed = newly_freed_tokens(request, before)
            yield f"At {freed:,} fewer tokens a request, that takes {plural(payback, 'request')} to pay back."
