"""List, for each request, the cache entries that it could read if no edit stood in the way.

Breakpoints, lookback, expiry and recorded misses depend on no threshold, so this runs once for a
layout. `cache` then decides which of these entries each config has left intact.
"""

from bisect import bisect_right, insort
from functools import partial
from typing import Literal

import msgspec
import numpy as np

from ctxsim.trace.layout import Bools, Caching, Floats, Ints, Layout, Mark
from ctxsim.trace.model import SERVER_TOOL, Kind

LOOKBACK_POSITIONS = 20  # Cache rule 4.
TTL_SECONDS = {False: 300.0, True: 3600.0}  # Cache rule 6, by whether the mark is for an hour.
NOTHING = -1e15  # The length of an entry that is not there: it stays below 0 whatever is added.

Miss = Literal["model_switch", "prefix_changed", "expired", "lookback", "unexplained"]


class Lookups(msgspec.Struct):
    """An *entry* is a breakpoint in one request's messages. Entry i is the last one of row i."""

    # One item for each entry:
    row: Ints
    place: Ints  # 0 for a row with no breakpoint in its messages.
    tokens: Floats
    # One item for each row:
    min_tokens: Floats
    head_cached: Floats  # Up to the last breakpoint in tools and system.
    head_hour: Floats  # Up to the last one-hour breakpoint there.
    hour_entry: Ints  # The last one-hour breakpoint in the messages, or -1.
    floor: Floats  # What is read whatever happens to the messages.
    previous: Ints  # The row of the request before, or its own for the first.
    # One item for each entry that a row can reach, longest first:
    reader: Ints
    entry: Ints
    extra: Floats  # What a recorded read has beyond the entry.
    logged: Bools  # It is the read that the log has.
    shrunk: dict[int, float]  # By how much a row reads less than was cached, without writing anything again.
    misses: dict[int, Miss]  # Why a row does not read all that the request before it cached.


class _Stored(msgspec.Struct, gc=False):
    entry: int
    tokens: float
    ttl: float
    touched: float


class _Shelf(msgspec.Struct):
    """The entries that share one model, tools, system and settings."""

    places: list[int] = []
    stored: dict[int, _Stored] = {}
    heads: dict[int, _Stored] = {}
    used: float = 0.0


def find_entries(layout: Layout, dropped: Ints) -> Lookups:
    """Return the lookups of `layout`, whose rows have lost `dropped` thinking blocks."""
    known: dict[bytes, Lookups] = layout.memo.setdefault("lookups", {})
    if (key := dropped.tobytes()) not in known:
        known[key] = _Walk(layout, dropped).run()
    return known[key]


class _Walk:
    """The cache as it stands, request after request."""

    def __init__(self, layout: Layout, dropped: Ints) -> None:
        self.layout = layout
        self.dropped: list[int] = dropped.tolist()
        self.slots, self.thoughts = _count_positions(layout)
        self.shelves: dict[tuple[str, int], _Shelf] = {}
        self.heads: dict[tuple[str, int], _Stored] = {}
        count = len(layout.end)
        self.entries = [(row, 0, NOTHING) for row in range(count)]
        self.head_cached = [0.0] * count
        self.now = 0.0

    def run(self) -> Lookups:
        layout = self.layout
        rows: list[tuple[float, ...]] = []
        reach: list[tuple[int, int, float, bool]] = []
        shrunk: dict[int, float] = {}
        misses: dict[int, Miss] = {}
        previous = -1
        for row, caching in enumerate(layout.caching):
            if caching is None:
                rows.append((0, 0, -1, 0, row))
                continue
            before = self.now
            if caching.seconds is not None:
                self.now = max(before, caching.seconds)
            model = layout.models[row].id
            shelf = self.shelves.get((model, caching.prefix))
            if shelf is None:
                shelf = self.shelves[model, caching.prefix] = _Shelf(used=before)
            idle, shelf.used = self.now - shelf.used, self.now
            head_marks = [mark for mark in caching.head_marks if mark.tokens >= caching.min_tokens]
            found, floor = (
                self._look_up(row, caching, shelf),
                self._look_up_head(row, caching, shelf, head_marks),
            )
            self.head_cached[row] = head_marks[-1].tokens if head_marks else 0.0
            reads, floor = self._follow_record(row, caching, found, floor, previous, idle)
            finds_previous = any(
                entry == previous or self._same_place(entry, previous) for entry, *_ in reads
            )
            if previous >= 0 and not (finds_previous and reads[0][1] >= 0):
                misses[row] = self._why_missed(row, previous, caching, self.now - before, previous in found)
            reach += [(row, *read) for read in reads]
            if (
                (logged := caching.read)
                and logged.row == previous >= 0 > logged.tokens
                and not logged.rewrote
            ):
                shrunk[row] = -logged.tokens
            head_hour = max((mark.tokens for mark in head_marks if mark.hour), default=0.0)
            hour_entry = self._store(row, caching.marks, shelf)
            rows.append((caching.min_tokens, head_hour, hour_entry, floor, row if previous < 0 else previous))
            previous = row
        entry_row, place, tokens = np.array(self.entries, np.float64).T
        min_tokens, head_hours, hour_entries, floors, earlier = np.array(rows, np.float64).T
        reader, entry, extra, in_log = np.array(reach, np.float64).reshape(-1, 4).T
        return Lookups(
            entry_row.astype(np.intp),
            place.astype(np.intp),
            tokens,
            min_tokens,
            np.array(self.head_cached, np.float64),
            head_hours,
            hour_entries.astype(np.intp),
            floors,
            earlier.astype(np.intp),
            reader.astype(np.intp),
            entry.astype(np.intp),
            extra,
            in_log > 0,
            shrunk,
            misses,
        )

    def _same_place(self, entry: int, other: int) -> bool:
        return self.entries[entry][1] == self.entries[other][1]

    def _slot(self, row: int, place: int) -> int:
        """The number of lookback positions up to `place`, in the prompt of `row`."""
        if dropped := self.dropped[row]:
            return self.slots[place] - min(dropped, self.thoughts[place])
        return self.slots[place]

    def _renew(self, stored: _Stored) -> bool:
        """Say whether an entry is alive. Finding it renews it (assumed; rule 6 says that a read does)."""
        if alive := self.now - stored.touched <= stored.ttl:
            stored.touched = self.now
        return alive

    def _look_up(self, row: int, caching: Caching, shelf: _Shelf) -> list[int]:
        found = []
        index = len(shelf.places)
        for mark in reversed(caching.marks):
            index = bisect_right(shelf.places, mark.place, 0, index)
            # Places rise with their slots, so the reach is a slice.
            farthest, last = self._slot(row, mark.place) - LOOKBACK_POSITIONS, index
            slot = partial(self._slot, row) if self.dropped[row] else self.slots.__getitem__
            index = bisect_right(shelf.places, farthest, 0, last, key=slot)
            reached = (shelf.stored[place] for place in reversed(shelf.places[index:last]))
            found += [stored.entry for stored in reached if self._renew(stored)]
        return found

    def _look_up_head(self, row: int, caching: Caching, shelf: _Shelf, marks: list[Mark]) -> float:
        """Read from tools and system, and leave this request's entries there."""
        reach = marks[-1].tokens if marks else 0.0
        if caching.marks and self._slot(row, caching.marks[0].place) < LOOKBACK_POSITIONS:
            reach = np.inf
        model = self.layout.models[row].id
        near = [stored for stored in shelf.heads.values() if stored.tokens <= reach]
        floor = max((stored.tokens for stored in near if self._renew(stored)), default=0.0)
        for mark in marks:
            stored = self.heads.get((model, mark.place))
            if stored is None:
                stored = self.heads[model, mark.place] = _Stored(-1, 0, 0, self.now)
            elif self._renew(stored):
                floor = max(floor, mark.tokens)
            stored.tokens, stored.ttl, stored.touched = mark.tokens, TTL_SECONDS[mark.hour], self.now
            shelf.heads[mark.place] = stored
        return floor

    def _follow_record(
        self, row: int, caching: Caching, found: list[int], floor: float, previous: int, idle: float
    ) -> tuple[list[tuple[int, float, bool]], float]:
        """Put the recorded read, if there is one, in place of the lookup's."""
        read, entries, layout = caching.read, self.entries, self.layout
        if read is None:
            return [(entry, 0.0, False) for entry in found], max(floor, layout.warm_tokens)
        place = entries[read.row][1] if read.row >= 0 else 0
        if place:
            kept = min(self.head_cached[row], entries[read.row][2] + read.tokens)
        else:
            kept = read.tokens + (self.head_cached[read.row] if read.row >= 0 else 0)
        # After an edit, the length of a read in the messages does not say where it ends, so the rules do.
        by_rule = read.after_what_if or (read.after_edit and place > 0)
        if read.other_ttl and idle > TTL_SECONDS[False]:
            if not (caching.marks or caching.head_marks)[-1].hour:  # All has expired but what others share.
                return [], min(kept, max(floor, layout.warm_tokens))
            # An hour saves no entry whose content has changed.
            by_rule |= layout.scale[row] >= layout.scale[previous] and not self._head_changed(row)
        # A miss is no miss without its cause. An edit explains the loss of the last entry, and of no other.
        missed = found if by_rule else [previous] if read.after_edit and previous in found else []
        reads = [(entry, 0.0, False) for entry in missed if entries[entry][1] >= place + (read.tokens >= 0)]
        if place:
            reads.append((read.row, read.tokens, True))
            if read.tokens >= 0 or by_rule:
                reads += [(entry, 0.0, False) for entry in found if entries[entry][1] < place]
        return reads, max(kept, floor) if by_rule else kept

    def _head_changed(self, row: int) -> bool:
        """Whether the server said so, of tools and system that the log does not hold."""
        recorded = self.layout.trace.calls[self.layout.call[row]].recorded
        return recorded is not None and recorded.miss_reason in ("tools_changed", "system_changed")

    def _store(self, row: int, marks: list[Mark], shelf: _Shelf) -> int:
        """Leave an entry at each breakpoint (rule 2). Return the last one that is for an hour."""
        hour_entry = -1
        for mark in marks:
            if mark is marks[-1]:
                entry, self.entries[row] = row, (row, mark.place, mark.tokens)
            else:
                entry = len(self.entries)
                self.entries.append((row, mark.place, mark.tokens))
            if mark.place not in shelf.stored:
                insort(shelf.places, mark.place)
            shelf.stored[mark.place] = _Stored(entry, mark.tokens, TTL_SECONDS[mark.hour], self.now)
            hour_entry = entry if mark.hour else hour_entry
        return hour_entry

    def _why_missed(self, row: int, previous: int, caching: Caching, gap: float, in_reach: bool) -> Miss:
        layout, before = self.layout, self.layout.caching[previous]
        assert before
        if layout.models[row].id != layout.models[previous].id:
            return "model_switch"
        if caching.prefix != before.prefix:
            return "prefix_changed"
        if (marks := before.marks or before.head_marks) and gap > TTL_SECONDS[marks[-1].hour]:
            return "expired"
        if self._head_changed(row):
            return "prefix_changed"
        # Logs from before a run of calls counted as one position miss after 20 new blocks of any kind.
        too_far = not in_reach or layout.end[row] - layout.end[previous] >= LOOKBACK_POSITIONS
        return "lookback" if before.marks and too_far else "unexplained"


def _count_positions(layout: Layout) -> tuple[list[int], list[int]]:
    """Return, for each position, the lookback positions and the thinking blocks before it."""
    blocks, span = layout.trace.blocks, slice(layout.start, layout.end[-1])
    kinds = np.array(blocks.kind[span], np.intp)
    # Cache rule 4: a run of calls is one position, and so is a run of results.
    runs = ((kinds == Kind.CALL) | (kinds == Kind.RESULT)) & (
        np.array(blocks.flags[span], np.intp) & SERVER_TOOL == 0
    )
    counts = ~layout.undone[span]
    counts[1:] &= ~(runs[1:] & runs[:-1] & (kinds[1:] == kinds[:-1]))
    padding = [0] * (layout.start + 1)
    thoughts = (kinds == Kind.THINKING) & ~layout.undone[span]
    return padding + np.cumsum(counts).tolist(), padding + np.cumsum(thoughts).tolist()
