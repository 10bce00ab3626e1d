"""Split each prompt into cache reads, cache writes and uncached tokens, given what was edited.

T13: the cache matches the edited prompt. An entry is intact if nothing has been cleared since it was
written, or if it is *clean*: no clear since then has changed a block inside it.
"""

from typing import NamedTuple

import numpy as np

from ctxsim.engine.decide import Decisions, Indices, Summaries
from ctxsim.engine.lookup import NOTHING, Lookups, find_entries
from ctxsim.engine.plan import Plan
from ctxsim.trace.layout import Bools, Floats, Ints


class Split(NamedTuple):
    """Prefix lengths, one row per stop and one column per config. `read` <= `hour` <= `cached`."""

    read: Floats
    hour: Floats | None  # Read, or written for an hour. None if no breakpoint is for an hour.
    cached: Floats  # Read or written.


class Routes:
    """The lookups of one plan, sorted by how they have to be checked."""

    def __init__(self, plan: Plan) -> None:
        layout = plan.layout
        lookups = self.lookups = find_entries(layout, plan.dropped)
        count, row, place = len(layout.end), lookups.row, lookups.place
        # The two differ where an entry ends between calls whose input is cleared and their results.
        self.results_inside = np.searchsorted(plan.result_blocks, place)
        self.uses_inside = np.searchsorted(plan.first_change, place)
        self.behind = (layout.size[row] - lookups.tokens)[:, None]
        self.inner = np.flatnonzero((place > 0) & (place < layout.end[row]))
        # Marks sit at least a frame's tail before the end, and no edit takes the prompt below its base.
        self.small = np.flatnonzero(
            layout.base[row] - self.behind[:, 0].clip(max=100) < lookups.min_tokens[row]
        )
        reader, entry, extra, hides = _worth_checking(plan, lookups)
        writer = row[entry]
        # Most rows need one check: their longest entry, for whether anything was cleared since.
        leads = np.diff(reader, prepend=-1) > 0
        first = leads & (hides == 0)
        self.first_entry, self.first_extra = np.arange(count), np.full((count, 1), NOTHING)
        self.first_entry[reader[first]], self.first_extra[reader[first], 0] = entry[first], extra[first]
        # An entry that is older than the one listed before it can outlast that one only by being clean.
        older = np.zeros(len(reader), np.bool_)
        older[1:] = ~leads[1:] & (writer[1:] <= writer[:-1]) & (hides[:-1] == 0)
        adds_nothing = older.copy()
        same_uses = self.results_inside[entry[1:]] == self.uses_inside[entry[:-1]]
        adds_nothing[1:] &= same_uses & (extra[:-1] >= 0)
        # Nor does it hold what is sent now, if the history has shrunk since.
        stale = older & (layout.scale[writer] != layout.scale[reader]) & (extra == 0)
        kept = ~(adds_nothing | stale)
        self.reader, self.entry, self.extra, self.hides = reader[kept], entry[kept], extra[kept], hides[kept]
        self.only_if_clean = (first | older)[kept]


def routes_of(plan: Plan) -> Routes:
    """Return the routes, which the plan remembers."""
    if "routes" not in plan.memo:
        plan.memo["routes"] = Routes(plan)
    routes: Routes = plan.memo["routes"]
    return routes


def _worth_checking(plan: Plan, lookups: Lookups) -> tuple[Ints, Ints, Floats, Ints]:
    """Return the reachable entries, each with the position that a summary must hide for it to hold.

    H5: dropping thinking breaks every entry that holds it, unless the model never saw that thinking.
    """
    reader, entry, thoughts = lookups.reader, lookups.entry, plan.layout.thoughts.block
    inside = np.searchsorted(thoughts, lookups.place[entry])
    writer, by_default = lookups.row[entry], plan.dropped == plan.layout.dropped_by_default
    then, now = (np.minimum(plan.dropped[rows], inside) for rows in (writer, reader))
    # An unlogged side request can write the prefix without the dropped thinking, just ahead of its use.
    as_logged = lookups.logged & by_default[writer] & by_default[reader] & (lookups.extra < 0)
    hides = np.where((then == now) | as_logged, 0, np.concatenate(([0], thoughts + 1))[np.maximum(then, now)])
    possible = (hides == 0) | plan.summarises
    return reader[possible], entry[possible], lookups.extra[possible], hides[possible]


class _State(NamedTuple):
    """What editing has removed from each prompt."""

    absent: Indices
    hidden: Indices | None


def split_prompts(plan: Plan, decisions: Decisions, size: Floats) -> tuple[Split, Floats]:
    """Return each request's split as it arrives, and what it would read had nothing broken the cache."""
    routes = routes_of(plan)
    lookups, count = routes.lookups, len(plan.size)
    summaries = decisions.summaries
    now = then = _State(summaries.absent, summaries.hidden) if summaries else _State(decisions.cleared, None)
    entries = _entry_sizes(plan, routes, size, *now)
    cached = left = np.maximum(entries[:count], lookups.head_cached[:, None])
    hour = None
    if (lookups.hour_entry >= 0).any() or lookups.head_hour.any():
        hour = entries.take(lookups.hour_entry, axis=0)
        hour[lookups.hour_entry < 0] = 0
    if summaries:
        left = cached.copy()
        then = _leave_summaries(plan, summaries, entries, left)

    writer = lookups.row[routes.first_entry]
    intact = then.absent.take(writer, axis=0) == now.absent
    if then.hidden is not None:
        intact &= then.hidden.take(writer, axis=0) == now.hidden
    read = entries.take(routes.first_entry, axis=0)
    read += routes.first_extra
    read *= intact
    np.maximum(read, lookups.floor[:, None], out=read)
    _read_other_entries(plan, read, entries, then, now)
    np.minimum(read, cached, out=read)
    if hour is not None:
        # Cache rule 7: what lies between the read and the last one-hour breakpoint is written for an hour.
        np.maximum(hour, lookups.head_hour[:, None], out=hour)
        np.minimum(np.maximum(hour, read, out=hour), cached, out=hour)
    expected = left.take(lookups.previous, axis=0)
    for row, tokens in lookups.shrunk.items():
        expected[row] -= tokens
    return Split(read, hour, cached), expected


def split_summaries(plan: Plan) -> Split:
    """Return the split of each row's prompt if it is only a summary. C6: a system breakpoint survives."""
    lookups, count = routes_of(plan).lookups, len(plan.size)
    whole = plan.summarised_size - plan.layout.tail
    read = np.minimum(lookups.head_cached, whole)
    cached = np.where((lookups.place[:count] > 0) & (whole >= lookups.min_tokens), whole, read)
    return Split(read, np.where(lookups.hour_entry == np.arange(count), cached, read), cached)


def _leave_summaries(plan: Plan, summaries: Summaries, entries: Floats, left: Floats) -> _State:
    """Put what a compacted request leaves in the cache in place of its own entry. Return the state of that.

    C6: the next request writes a summary again, unless the client itself sent it (C8, K4).
    """
    after = split_summaries(plan)
    row, column = summaries.cells
    sent = summaries.by_client[row, column] | plan.policy.pauses
    left[row, column] = np.where(sent, after.cached[row], after.read[row])
    if not sent.any():
        return _State(summaries.absent, summaries.hidden)
    absent, hidden, row, column = summaries.absent.copy(), summaries.hidden.copy(), row[sent], column[sent]
    entries[row, column], absent[row, column], hidden[row, column] = (
        after.cached[row],
        plan.uses[row],
        plan.layout.end[row],
    )
    count = len(hidden)  # The request's other entries hold history that no later request sends.
    entries[count:] *= (hidden == summaries.hidden)[routes_of(plan).lookups.row[count:]]
    return _State(absent, hidden)


def _entry_sizes(plan: Plan, routes: Routes, size: Floats, absent: Indices, hidden: Indices | None) -> Floats:
    """Return each entry's length as its request wrote it, or at most 0 where none was written."""
    lookups = routes.lookups
    entries = (size if len(lookups.row) == len(size) else size[lookups.row]) - routes.behind
    if len(inner := routes.inner):
        row, place = lookups.row[inner], lookups.place[inner]
        entries[inner] = np.minimum(entries[inner] + freed_beyond(plan, row, place, absent[row]), size[row])
        if hidden is not None:
            # C8 (assumed): a client that paused moves a mark on the last hidden block to the summary.
            entries[inner] = np.where(hidden[row] >= place[:, None] + plan.policy.pauses, 0, entries[inner])
    small = np.union1d(routes.small, inner) if len(inner) else routes.small
    if len(small):  # Cache rule 5.
        sizes = entries[small]
        entries[small] = np.where(sizes < lookups.min_tokens[lookups.row[small], None], 0, sizes)
    return entries


def freed_beyond(plan: Plan, row: Ints, place: Ints, absent: Indices) -> Floats:
    """Return the tokens that each `row` has lost after `place`, given its `absent` uses."""
    results = np.minimum(absent, np.searchsorted(plan.result_blocks, place)[:, None])
    calls = np.minimum(absent, np.searchsorted(plan.first_change, place)[:, None])
    inside = plan.freed[results] - plan.freed_inputs[results] + plan.freed_inputs[calls]
    dropped = plan.dropped[row]
    thoughts = np.minimum(dropped, np.searchsorted(plan.layout.thoughts.block, place))
    thinking = plan.freed_thinking[dropped] - plan.freed_thinking[thoughts]
    return np.rint(plan.layout.scale[row, None] * (plan.freed[absent] - inside + thinking[:, None]))


def _read_other_entries(plan: Plan, read: Floats, entries: Floats, then: _State, now: _State) -> None:
    """Raise `read` to any further entry that is intact, checking only those that some config can use."""
    routes = routes_of(plan)
    lookups = routes.lookups
    ever_clean: Bools = then.absent.max(axis=1)[lookups.row] >= routes.results_inside
    wanted = np.flatnonzero(ever_clean[routes.entry] | ~routes.only_if_clean)
    if not len(wanted):
        return
    readers = routes.reader[wanted]
    rank = np.arange(len(wanted)) - np.searchsorted(readers, readers)
    for turn in range(int(rank.max()) + 1):  # No row twice in one turn.
        which = wanted[rank == turn]
        reader, entry = routes.reader[which], routes.entry[which]
        writer = lookups.row[entry]
        absent = then.absent[writer]
        intact = _is_clean(plan, entry, absent, now.absent[reader])
        intact |= (absent == now.absent[reader]) & ~routes.only_if_clean[which, None]
        if then.hidden is not None and now.hidden is not None:
            hidden = now.hidden[reader]
            intact &= (then.hidden[writer] == hidden) & (hidden >= routes.hides[which, None])
        read[reader] = np.maximum(read[reader], (entries[entry] + routes.extra[which, None]) * intact)


def _is_clean(plan: Plan, entry: Ints, then: Indices, now: Indices) -> Bools:
    """Say whether clearing the uses from `then` up to `now` changes no block inside each entry."""
    routes = routes_of(plan)
    results, uses = routes.results_inside[entry, None], routes.uses_inside[entry, None]
    clean = then >= uses
    if (results < uses).any():
        inputs = np.concatenate(([0], np.cumsum(plan.clears_input)))
        clean |= (then >= results) & (inputs[then] == inputs[now])
    return clean
