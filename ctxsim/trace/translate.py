"""Restate a request's recorded usage for another model: recount what the log shows, and scale what it hides.

Tools, system and each block grow by a ratio of their own. So a cached prefix keeps its place in the prompt,
and not its share of it.
"""

from bisect import bisect_right

import msgspec

from ctxsim.trace.evidence import Evidence
from ctxsim.transcripts.model import Usage


class Counted(msgspec.Struct, gc=False):
    """One prompt's text, as one model counts it."""

    head: float
    before: list[float]  # For each position in the segment: the blocks up to it.
    start: int
    end: int

    @property
    def tokens(self) -> float:
        """The whole prompt."""
        return self.head + self.before[self.end] - self.before[self.start]


def translate(seen: Evidence | None, old: Counted, new: Counted, rate: float) -> Evidence | None:
    """Return `seen` for the model that counts `new`. `rate` applies to what the log hides."""
    if seen is None:
        return None
    prompt = max(round(new.tokens + rate * (seen.prompt - old.tokens)), 1)
    share = prompt / seen.prompt
    uncached = round(_from_end(seen.uncached, old, new, rate))
    if seen.cached <= old.head:
        cached = round(_from_start(seen.cached, old, new, rate))
    else:
        cached = max(prompt - uncached + round(seen.cached + seen.uncached - seen.prompt), 1)
    read = seen.read_tokens * rate if seen.read_from >= 0 else _from_start(seen.read_tokens, old, new, rate)
    later = seen.later_passes
    return msgspec.structs.replace(
        seen,
        prompt=prompt,
        later_passes=later and Usage(*(round(part * share) for part in msgspec.structs.astuple(later))),
        uncached=uncached,
        cached=cached,
        written_5m=round(seen.written_5m * share),
        written_1h=round(seen.written_1h * share),
        read_tokens=round(read),
    )


def _from_start(tokens: float, old: Counted, new: Counted, rate: float) -> float:
    shown = min(tokens, old.head)
    return shown * new.head / old.head + (tokens - shown) * rate


def _from_end(tokens: float, old: Counted, new: Counted, rate: float) -> float:
    at = old.before[old.end] - tokens
    block = bisect_right(old.before, at, old.start, old.end + 1) - 1
    if block < old.start:
        return new.before[new.end] - new.before[new.start] + (old.before[old.start] - at) * rate
    if block == old.end:
        return 0
    (low, high), (new_low, new_high) = (text.before[block : block + 2] for text in (old, new))
    return new.before[new.end] - new_low - (at - low) * (new_high - new_low) / (high - low)
