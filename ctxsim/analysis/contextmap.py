"""Say what becomes of each block in each request of one thread. The decisions are the engine's.

The cache holds prefixes, so a request is a few zones from the top down, and clearing never gives a block
back. The whole map is therefore a few numbers per request and one per block, never one per cell.
"""

from typing import Literal, NamedTuple

import numpy as np

from ctxsim.analysis.breakdown import LABELS
from ctxsim.engine import RequestResult, Result
from ctxsim.engine.cache import freed_beyond, routes_of
from ctxsim.engine.replay import Replay
from ctxsim.trace.layout import Floats, Ints
from ctxsim.trace.model import Kind, Trace

State = Literal["summarised", "cached", "rewritten", "written", "uncached", "cleared"]
ZONES: tuple[State, ...] = ("summarised", "cached", "rewritten", "written", "uncached")


class ContextMap(NamedTuple):
    """A block is "cleared" from `cleared_at` on, unless it is summarised. Otherwise it is as its zone."""

    # One entry for each billed request:
    zones: list[list[int]]  # The position at which each of `ZONES` ends. The last is the prompt's end.
    head: list[State]  # Of the system prompt and tools, which stand above the first block.
    # One entry for each block: an index into those, or their number if it is never cleared.
    cleared_at: list[int]


class Outline(NamedTuple):
    """The blocks of one thread, without their text."""

    head_tokens: int
    tokens: list[int]
    labels: list[str]  # Such as "Read results" or "thinking".
    label: list[int]  # For each block, an index into `labels`.
    message_blocks: list[int]


def outline_thread(result: Result) -> Outline:
    """Return the blocks that the one thread of `result` sends, each at the size at which it arrived."""
    (trace,), (runs,) = result.traces, result.replays
    tokens = np.zeros(runs[-1].plan.layout.end[-1])
    for layout in (run.plan.layout for run in runs):
        blocks = np.arange(layout.start, layout.end[-1])
        tokens[blocks] = layout.tokens[blocks] * layout.scale[layout.end.searchsorted(blocks, "right")]
    labels: dict[str, int] = {}
    label = [
        labels.setdefault(
            name_part(LABELS[Kind(kind)], trace.tools[tool] if tool >= 0 else None), len(labels)
        )
        for kind, tool in zip(trace.blocks.kind[: len(tokens)], trace.blocks.tool, strict=False)
    ]
    sizes = np.rint(tokens).clip(min=0).astype(np.int64).tolist()
    return Outline(int(runs[0].plan.layout.base[0]), sizes, list(labels), label, trace.message_blocks)


def name_part(kind: str, tool: str | None) -> str:
    """Write "Read results", or the kind alone where it has no tool."""
    return kind if tool is None else f"{tool} {kind.removeprefix('tool ')}"


def map_thread(result: Result) -> ContextMap:
    """Return the map of the one thread of `result`."""
    (thread,), (runs,) = result.threads, result.replays
    requests = thread.requests
    zones: list[list[int]] = []
    head: list[State] = []
    cleared_at = np.full(runs[-1].plan.layout.end[-1], len(requests))
    for run in runs:
        rows, first = np.flatnonzero(run.plan.layout.billed), len(zones)
        if not len(rows):
            continue
        own = requests[first : first + len(rows)]
        zones.extend(_zones(run, rows, own).tolist())
        head.extend(map(_head, own, run.plan.layout.base[rows].tolist(), strict=True))
        for blocks, steps in _removals(run, rows):
            cleared_at[blocks] = np.where(steps < len(rows), first + steps, len(requests))
    return ContextMap(zones, head, cleared_at.tolist())


def _removals(run: Replay, rows: Ints) -> list[tuple[Ints, Ints]]:
    """Return results, inputs and thinking, each with the first of `rows` that goes without it."""
    plan, layout = run.plan, run.plan.layout
    uses = run.decisions.cleared[rows, 0].searchsorted(np.arange(len(plan.use)), "right")
    thoughts = np.arange(len(layout.thoughts.block))
    return [
        (plan.result_blocks, uses),
        (layout.uses.call[plan.use][plan.clears_input], uses[plan.clears_input]),
        (layout.thoughts.block, np.maximum.accumulate(plan.dropped[rows]).searchsorted(thoughts, "right")),
    ]


def _head(request: RequestResult, tokens: float) -> State:
    """The head is one band, which takes the state of the greater part of it."""
    read = request.cache_read_input_tokens
    if read > tokens / 2:
        return "cached"
    if read + request.cache_creation_input_tokens <= tokens / 2:
        return "uncached"
    return "rewritten" if request.cache_break else "written"


def _zones(run: Replay, rows: Ints, requests: list[RequestResult]) -> Ints:
    layout, summaries, lookups = run.plan.layout, run.decisions.summaries, routes_of(run.plan).lookups
    hidden = np.full(len(layout.end), layout.start)
    if summaries:
        compacted = summaries.by_server[:, 0] | summaries.by_client[:, 0]
        hidden = np.where(compacted, layout.end, np.maximum(hidden, summaries.hidden[:, 0]))
    reaches_messages = run.passes.requests.cached[:, 0] > lookups.head_cached
    cached = np.maximum(lookups.place[: len(hidden)] * reaches_messages, hidden)
    old = np.clip(cached[lookups.previous], hidden, cached)[rows]
    # Unless the cache broke, a request reads what the one before it left there.
    broken = np.array([request.cache_break is not None for request in requests])
    cold = broken | (lookups.previous[rows] == rows)
    shares = np.array(list(map(_share_read, requests, layout.base[rows].tolist(), strict=True)))
    intact = np.clip([_intact_until(request, layout.trace) for request in requests], hidden[rows], old)
    read = np.where(cold, np.minimum(_positions(run, rows, hidden[rows], old, shares), intact), old)
    return np.column_stack((hidden[rows], read, np.where(broken, old, read), cached[rows], layout.end[rows]))


def _intact_until(request: RequestResult, trace: Trace) -> int:
    broken = request.cache_break
    return trace.offsets[broken.message] + broken.block if broken else trace.offsets[-1]


def _share_read(request: RequestResult, head_tokens: float) -> float:
    """Return how much of the history that could have come from the cache did."""
    broken, read = request.cache_break, request.cache_read_input_tokens - head_tokens
    unread = broken.rewritten_tokens if broken else request.cache_creation_input_tokens
    return read / (read + unread) if read > 0 else 0.0


def _positions(run: Replay, rows: Ints, start: Ints, end: Ints, shares: Floats) -> Ints:
    """Return, for each row, the edge of a block nearest to a share of its tokens from `start` to `end`.

    A share and not a count, because a recorded prompt also holds tokens that no block accounts for.
    """
    plan, summaries = run.plan, run.decisions.summaries
    absent = (summaries.absent if summaries else run.decisions.cleared)[rows]
    before = np.concatenate(([0], np.cumsum(plan.layout.tokens)))

    def depth(places: Ints) -> Floats:
        freed = freed_beyond(plan, rows, places, absent)[:, 0]
        return np.asarray(plan.layout.scale[rows] * before[places] + freed)

    wanted = depth(start) * (1 - shares) + depth(end) * shares
    while (end - start > 1).any():
        middle = (start + end) // 2
        short = depth(middle) < wanted
        start, end = np.where(short, middle, start), np.where(short, end, middle)
    return np.where(wanted - depth(start) <= depth(end) - wanted, start, end)
