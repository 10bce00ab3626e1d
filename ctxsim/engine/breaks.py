"""Say why each cache break of one config happened, where, and what it cost."""

from typing import Literal

import msgspec
import numpy as np

from ctxsim.engine.cache import freed_beyond, routes_of
from ctxsim.engine.lookup import Miss
from ctxsim.engine.passes import Tokens
from ctxsim.engine.prices import price, tariff_of, to_usd
from ctxsim.engine.replay import Replay
from ctxsim.trace.layout import Floats, Ints

Cause = Literal["tool_clearing", "thinking_clearing", "compaction", "client_compaction"] | Miss


class CacheBreak(msgspec.Struct, frozen=True, gc=False):
    """A request that writes again what was cached before.

    `message` and `block` are where the prompt first differs or, if nothing differs, where the read ends.
    `cost_usd` is what writing those tokens cost beyond reading them.
    """

    cause: Cause
    message: int
    block: int
    rewritten_tokens: int
    cost_usd: float | None


def describe_breaks(run: Replay) -> dict[int, CacheBreak]:
    """Return the breaks of a single config, by row."""
    layout = run.plan.layout
    rows = np.flatnonzero(run.passes.breaks[:, 0] & layout.billed)
    if not len(rows):
        return {}
    causes, blocks = _causes(run, rows)
    requests = run.passes.requests
    read = requests.read[rows, 0]
    whole = np.isin(causes, ("compaction", "client_compaction"))
    until = np.maximum(requests.cached[rows, 0] - np.where(whole, 0, _new_tokens(run, rows)), read)
    hour = None if requests.hour is None else np.minimum(requests.hour[rows, 0], until)
    rates = tariff_of(layout).rates_for(rows, requests.size[rows, 0])
    costs = rewriting_cost(rates, read, hour, until)
    return {
        row: CacheBreak(cause, *layout.trace.locate(block), int(tokens), to_usd(cost))
        for row, cause, block, tokens, cost in zip(
            rows.tolist(), causes, blocks, (until - read).tolist(), costs.tolist(), strict=True
        )
    }


def rewriting_cost(rates: Floats, read: Floats, hour: Floats | None, until: Floats) -> Floats:
    """Return what it costs to write the prefix from `read` to `until`, beyond reading it."""
    written = price(rates, Tokens(until, read, hour, until, np.zeros(len(read)))).sum(axis=0)
    return np.asarray(written - until * rates[1])


def _new_tokens(run: Replay, rows: Ints) -> Floats:
    """Return the cached tokens that the request before did not have, and so are not written *again*."""
    plan, summaries = run.plan, run.decisions.summaries
    layout, lookups = plan.layout, routes_of(plan).lookups
    previous = lookups.previous[rows]
    then, now = lookups.place[previous], lookups.place[rows]
    absent = (summaries.absent if summaries else run.decisions.cleared)[rows]
    freed = freed_beyond(plan, rows, then, absent) - freed_beyond(plan, rows, now, absent)
    before = np.concatenate(([0], np.cumsum(layout.tokens)))
    added = np.rint(layout.scale[rows] * (before[now] - before[np.maximum(then, layout.start)]))
    # The marks also hold the growth that no block accounts for, unless history shrank between them.
    marked = np.maximum(lookups.tokens, lookups.head_cached[lookups.row])
    new: Floats = np.where(now > 0, np.maximum(added, marked[rows] - marked[previous]) - freed[:, 0], 0)
    return new.clip(min=0)


def _causes(run: Replay, rows: Ints) -> tuple[list[Cause], list[int]]:
    plan, summaries = run.plan, run.decisions.summaries
    layout, lookups = plan.layout, routes_of(plan).lookups
    absent = (summaries.absent if summaries else run.decisions.cleared)[:, 0]
    can_read = set(lookups.reader.tolist())
    causes: list[Cause] = []
    blocks = []
    for row, previous in zip(rows.tolist(), lookups.previous[rows].tolist(), strict=True):
        edits: list[tuple[int, Cause]] = []
        hidden = int(summaries.hidden[row, 0]) if summaries else 0
        if absent[row] > absent[previous]:
            edits.append((int(plan.change[absent[previous] : absent[row]].min()), "tool_clearing"))
        dropped = layout.thoughts.block[plan.dropped[previous] : plan.dropped[row]]
        edits += [(block, "thinking_clearing") for block in dropped[dropped >= hidden][:1].tolist()]
        miss = lookups.misses.get(row)
        start = max(layout.start, hidden)
        cause: Cause
        compacts = summaries and (summaries.by_server[row, 0] or summaries.by_client[row, 0])
        if compacts or (row in layout.summaries and not miss):
            block, cause = start, "compaction"
        elif row == previous:
            block, cause = start, "client_compaction"
        elif edits and (miss is None or row in can_read):  # An edit on a request that misses anyway is free.
            block, cause = min(edits)
        else:
            block, cause = max(_read_ends_at(run, row), start), miss or "unexplained"
        causes.append(cause)
        blocks.append(block)
    return causes, blocks


def _read_ends_at(run: Replay, row: int) -> int:
    lookups = routes_of(run.plan).lookups
    first = int(lookups.reader.searchsorted(row))
    reads_entry = run.passes.requests.read[row, 0] > lookups.floor[row] and first < len(lookups.reader)
    return int(lookups.place[lookups.entry[first]]) if reads_entry else 0
