"""Put into words where two replays part, and what their cache breaks come to."""

import math
from collections import defaultdict

from ctxsim.analysis.check.outcome import Place
from ctxsim.analysis.check.replayed import Replayed
from ctxsim.analysis.words import CAUSES, dollars, percent, plural, tokens
from ctxsim.engine import CacheBreak, RequestResult
from ctxsim.engine.breaks import Cause

_REWRITES = "so all that follows is written to the cache again, at many times the price of reading it."
_REMEDIES: dict[Cause, str] = {
    "tool_clearing": f"Each clear changes the prompt at the oldest result that it removes, {_REWRITES} "
    "A higher clear_at_least clears less often.",
    "thinking_clearing": f"Dropping a turn's thinking changes the prompt at that turn, {_REWRITES} "
    'Keeping "all" thinking avoids it.',
    "compaction": "Each summary replaces the cached history. A higher trigger compacts less often.",
}


def at(place: Place) -> str:
    """Name a request within its transcript."""
    return f"request {place.request}" + (f" of thread {place.thread}" if place.thread else "")


def signed_change(old: float, new: float) -> str:
    """Write a change as " (up 12%)", or as nothing where there is no share to give."""
    return f" ({'up' if new > old else 'down'} {percent(new / old - 1)})" if old and new != old else ""


def token_figures(request: RequestResult) -> tuple[int, ...]:
    """Return what tells one replay of a request from another, whatever the prices."""
    return (
        request.input_tokens,
        request.cache_read_input_tokens,
        request.cache_creation_input_tokens,
        request.cache_creation_1h_input_tokens,
        request.output_tokens,
        request.compaction.output_tokens if request.compaction else 0,
    )


def describe(request: RequestResult) -> str:
    """Say what a request sends, what the cache does with it and what it costs."""
    parts = [f"{request.input_tokens:,} tokens"]
    if cleared := request.cleared("tool_uses"):
        parts.append(f"{plural(cleared, 'result')} cleared")
    if dropped := request.cleared("thinking_turns"):
        parts.append(f"the thinking of {plural(dropped, 'turn')} dropped")
    if broken := request.cache_break:
        parts.append(f"a cache break ({CAUSES[broken.cause]}) that rewrites {broken.rewritten_tokens:,}")
    else:
        parts.append(f"{request.cache_read_input_tokens:,} read from the cache")
    return ", ".join([*parts, dollars(request.cost_usd)])


def first_parting(old: Replayed, new: Replayed, name: str, old_label: str) -> tuple[Place | None, list[str]]:
    """Return the first request of a transcript that differs between two replays, and how it does."""
    partings = [
        (place, before, now)
        for (place, before), (_, now) in zip(old.requests(name), new.requests(name), strict=True)
        if (token_figures(before), before.cost_usd) != (token_figures(now), now.cost_usd)
    ]
    if not partings:
        return None, []
    # A config can add a few tokens to a prompt that it does not edit. Against none, its first edit matters.
    edits = (one for one in partings if not old.config and (one[2].applied_edits or one[2].compaction))
    place, before, now = next(edits, partings[0])
    where = "they first part" if place == partings[0][0] else "the first edit is"
    return place, [f"{name}: {where} at {at(place)}. {old_label}: {describe(before)}. Now: {describe(now)}."]


def explain_breaks(new: Replayed, old: Replayed) -> list[str]:
    """Explain each kind of cache break that `new` has more of than `old`."""
    before = _breaks(old)
    lines = []
    for cause, breaks in _breaks(new).items():
        if len(breaks) <= len(before[cause]):
            continue
        costs = [broken.cost_usd for broken in breaks.values() if broken.cost_usd is not None]
        line = (
            f"Cache breaks ({CAUSES[cause]}): {len(breaks):,}, against {len(before[cause]):,}. They write "
            f"{tokens(sum(broken.rewritten_tokens for broken in breaks.values()))} tokens again"
            + (f", for {dollars(math.fsum(costs))}" if len(costs) == len(breaks) else "")
        )
        if in_a_row := sum(Place(p.transcript, p.thread, p.request - 1) in breaks for p in breaks):
            line += f", and {in_a_row:,} of them directly follow{'s' * (in_a_row == 1)} another"
        lines += [f"{line}.", *([_REMEDIES[cause]] if cause in _REMEDIES else [])]
    return lines


def _breaks(replayed: Replayed) -> defaultdict[Cause, dict[Place, CacheBreak]]:
    by_cause: defaultdict[Cause, dict[Place, CacheBreak]] = defaultdict(dict)
    for place, request in replayed.requests():
        if request.cache_break:
            by_cause[request.cache_break.cause][place] = request.cache_break
    return by_cause
