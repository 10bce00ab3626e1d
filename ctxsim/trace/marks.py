"""Place each request's cache breakpoints: as sent, as its usage implies, or else as assumed."""

from bisect import bisect_left

import msgspec
from msgspec.structs import replace

from ctxsim.config import Cache
from ctxsim.models import get_model
from ctxsim.tokens import head_marks, head_tokens
from ctxsim.trace.evidence import Evidence
from ctxsim.trace.layout import Caching, Mark, Read
from ctxsim.trace.segment import Segment

ASSUMED_MARKS = (
    "Where the log does not show its caching, there is one breakpoint after the system prompt "
    "and one at the end of each request, for 5 minutes."
)
UNCACHED = (
    "Some requests are replayed uncached, as they were sent. Caching would change the answer: try --cache 5m."
)
_FRAMING_TOKENS = 50  # What a write may exceed its new blocks by, with nothing written again.
_UNSEEN_PREFIX = -1  # Stands for the content of a system prompt that the log does not show.


class Sizes(msgspec.Struct):
    """What is needed to turn positions into tokens and back."""

    size: list[float]  # For each call.
    base: list[float]
    scale: list[float]
    row: list[int]
    after_edit: list[bool]
    before: list[float]  # For each position: the blocks up to it, at scale 1.
    tail: list[float]  # For each position: see `Layout.tail`.
    stable_tokens: float | None  # The largest recorded read inside the base.
    added_tokens: float  # What a what-if adds to the tools.


class Marker:
    """Walks a segment's calls in order, since a request that wrote nothing does not show its TTL."""

    def __init__(self, segment: Segment, sizes: Sizes, cache: Cache | None) -> None:
        self.segment = segment
        self.sizes = sizes
        self.cache = cache
        self.assumptions: dict[str, None] = {}
        known = (seen for seen in segment.evidence if seen and seen.written_5m + seen.written_1h)
        self.hour = next((not seen.written_5m for seen in known), False)
        self.heads: dict[tuple[int, str], tuple[list[Mark], int]] = {}
        self.logged_hours: set[bool] = set()  # The TTLs of the call before, as the log has them.
        self.caches_more = -2  # The last call that may cache more in the scenario than it did in the log.

    def caching(self, index: int) -> Caching:
        """Return what call `index` asks of the cache."""
        call, seen = self.segment.calls[index], self.segment.evidence[index]
        model, prefix = self.segment.models[index], self.segment.trace.setups[call.setup].prefix
        caching = Caching(prefix, call.seconds, model.min_cache_tokens, [], [])
        if seen and seen.cached and model is get_model(call.model):  # The log outranks the listed minimum.
            caching.min_tokens = min(caching.min_tokens, seen.cached)
        if self.cache == "off":
            return caching
        caching.head_marks = self._head(index)[0]
        caching.marks = [self._mark(index, position, ttl == "1h") for position, ttl in call.marks]
        if seen and seen.cache_known:
            self._follow_usage(caching, index, seen)
        elif not call.whole:
            caching.head_marks = caching.head_marks or self._system_mark(index, self.hour)
            if not caching.marks:
                caching.marks = [self._mark(index, self.segment.ends[index], self.hour)]
                if not self.cache:
                    self.assumptions[ASSUMED_MARKS] = None
        if self.cache:
            self._switch_ttl(caching, index, self.cache == "1h")
        size = self.sizes.size[index]
        if not (caching.marks or caching.head_marks) and (size >= caching.min_tokens or not seen):
            self.assumptions[UNCACHED] = None
        if caching.head_marks and caching.head_marks[-1].tokens > size:  # The base itself has shrunk.
            caching.head_marks = [replace(mark, tokens=min(mark.tokens, size)) for mark in caching.head_marks]
        return caching

    def _head(self, index: int) -> tuple[list[Mark], int]:
        """Return the breakpoints in tools and system, and the size of the frame that follows them."""
        trace, model, setup = self.segment.trace, self.segment.models[index], self.segment.calls[index].setup
        if (setup, model.id) not in self.heads:
            head = trace.counts[model.family].heads[setup]
            marked = zip(trace.setups[setup].mark_prefixes, head_marks(head, model), strict=False)
            marks = [
                Mark(prefix, size + self.sizes.added_tokens, ttl == "1h") for prefix, (size, ttl) in marked
            ]
            self.heads[setup, model.id] = marks, head_tokens(head, model).rest
        return self.heads[setup, model.id]

    def _system_mark(self, index: int, hour: bool) -> list[Mark]:
        tokens = self.sizes.stable_tokens or round(self.sizes.base[index] - self._head(index)[1])
        return [Mark(_UNSEEN_PREFIX, tokens, hour)]

    def _mark(self, index: int, position: int, hour: bool) -> Mark:
        sizes = self.sizes
        after = sizes.scale[index] * (sizes.before[self.segment.ends[index]] - sizes.before[position])
        return Mark(position, round(sizes.size[index] - after - sizes.tail[position]), hour)

    def _position(self, index: int, tokens_after: float) -> int:
        """Return the position nearest to where `tokens_after` tokens of the prompt are still to come."""
        before, start, end = self.sizes.before, self.segment.start, self.segment.ends[index]
        wanted = before[end] - (tokens_after - self.sizes.tail[end]) / self.sizes.scale[index]
        position = bisect_left(before, wanted, start, end)
        nearer_below = position > start and wanted - before[position - 1] < before[position] - wanted
        return position - 1 if nearer_below else position

    def _follow_usage(self, caching: Caching, index: int, seen: Evidence) -> None:
        sizes, start = self.sizes, self.segment.start
        if not seen.cached:
            if self._was_too_short(caching, index):
                self.caches_more = index
            else:
                caching.head_marks, caching.marks = [], []
            return
        if seen.written_5m + seen.written_1h:
            self.hour = not seen.written_5m
        # The last breakpoint leaves exactly the recorded uncached tokens behind it.
        last = Mark(0, max(sizes.size[index] - seen.uncached, 0), self.hour)
        position = self._position(index, seen.uncached)
        if caching.marks:
            # What the log's own edits took from behind it is not among those, so there the text decides.
            if not self._was_edited(index, seen) or caching.marks[-1].place == self.segment.ends[index]:
                caching.marks[-1] = replace(caching.marks[-1], tokens=last.tokens)
        elif position > start and not self._ends_in_head(caching, index, seen):
            caching.marks = [replace(last, place=position)]
            caching.head_marks = caching.head_marks or self._system_mark(index, self.hour)
            if seen.written_1h and seen.written_5m:
                self._add_hour_mark(caching, index, seen)
        else:
            *earlier, last = caching.head_marks or [replace(last, place=_UNSEEN_PREFIX)]
            caching.head_marks = [*earlier, replace(last, tokens=seen.cached + sizes.added_tokens)]
        row, tokens = -1, seen.read_tokens and seen.read_tokens + sizes.added_tokens
        if seen.read_from >= 0:
            row, tokens = sizes.row[seen.read_from], seen.read_tokens
        ends = self.segment.ends
        new = sizes.scale[index] * (sizes.before[ends[index]] - sizes.before[ends[index - 1]])
        rewrote = seen.written_5m + seen.written_1h > new + _FRAMING_TOKENS
        before = self.segment.evidence[index - 1]
        if not rewrote and 0 <= seen.read_from < index - 1 and before and before.cached:
            # The prompt shrank, and an unlogged request cached it: that entry is new, whatever its length.
            source = self.segment.evidence[seen.read_from]
            row, tokens = (
                sizes.row[index - 1],
                min((source.cached if source else 0) + tokens - before.cached, 0),
            )
        after_what_if = self.caches_more == index - 1 or self._undoes_switch(index)
        caching.read = Read(row, tokens, sizes.after_edit[index], after_what_if, rewrote)

    def _was_too_short(self, caching: Caching, index: int) -> bool:
        """Say whether cache rule 5 is why the marks that a request sent cached nothing."""
        call, marks = self.segment.calls[index], caching.marks or caching.head_marks
        if not (marks and call.recorded):
            return False
        share = min(call.recorded.usage.prompt / max(self.sizes.size[index], 1), 1)
        return marks[-1].tokens * share < get_model(call.model).min_cache_tokens

    def _was_edited(self, index: int, seen: Evidence) -> bool:
        return self.sizes.size[index] - self.sizes.added_tokens != seen.prompt

    def _undoes_switch(self, index: int) -> bool:
        calls, models = self.segment.calls, self.segment.models
        if not index or models[index].id != models[index - 1].id:
            return False
        return get_model(calls[index].model).id != get_model(calls[index - 1].model).id

    def _ends_in_head(self, caching: Caching, index: int, seen: Evidence) -> bool:
        if caching.head_marks and self.segment.calls[index].whole:
            return seen.cached <= 1.1 * self.sizes.base[index]
        return self._was_edited(index, seen) and seen.cached <= self.sizes.base[index]

    def _add_hour_mark(self, caching: Caching, index: int, seen: Evidence) -> None:
        """Cache rule 7: the one-hour part of a write ends at a breakpoint of its own."""
        after = seen.uncached + seen.written_5m
        mark = Mark(self._position(index, after), self.sizes.size[index] - after, True)
        if self.segment.start < mark.place < caching.marks[0].place:
            caching.marks.insert(0, mark)
        else:
            caching.head_marks = [replace(mark, place=_UNSEEN_PREFIX)]

    def _switch_ttl(self, caching: Caching, index: int, hour: bool) -> None:
        """Apply `--cache`: keep the log's breakpoints if they reach the messages, or else add the usual."""
        before, self.logged_hours = self.logged_hours, {m.hour for m in caching.head_marks + caching.marks}
        if not caching.marks:
            caching.marks, caching.read = [self._mark(index, self.segment.ends[index], hour)], None
            self.caches_more = index
        elif caching.read and (not hour) in before | self.logged_hours:
            caching.read = replace(caching.read, other_ttl=True)
        caching.head_marks = [
            replace(mark, hour=hour) for mark in caching.head_marks or self._system_mark(index, hour)
        ]
        caching.marks = [replace(mark, hour=hour) for mark in caching.marks]
