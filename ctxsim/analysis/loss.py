"""Measure what a config takes away from the agent, and put a stated price on getting it back.

A replay cannot predict answer quality. These figures are the evidence that a transcript does hold.
Everything works on many configs at once, and counts billed requests only.
"""

import re
from itertools import starmap
from operator import add
from typing import NamedTuple

import msgspec
import numpy as np

from ctxsim.analysis.revisits import find_revisits
from ctxsim.engine import Result
from ctxsim.engine.decide import Indices
from ctxsim.engine.plan import Plan
from ctxsim.engine.prices import add_usd, tariff_of, to_usd
from ctxsim.engine.replay import Replay
from ctxsim.trace.layout import Bools, Floats, Ints, Layout

# Measured: after each of four recorded compactions, 21k to 24k came back, of which the summary was 3k.
RETURN_TOKENS = 20_000
REFETCH_ASSUMPTION = (
    "Each cleared result that the transcript comes back to is charged one more round trip: "
    "reading the prompt, writing the call, and caching the result."
)
RETURN_ASSUMPTION = (
    f"After each summary {RETURN_TOKENS:,} tokens of context are charged for coming back: "
    "cached once, then read by every later request."
)

_PROTECTED_WORDS = frozenset(
    {"memory", "memories", "mem0", "memorize", "remember", "recall", "skill", "skills"}
    | {"agent", "subagent", "subagents", "subtask", "delegate", "handoff"}
)
_PROTECTED_NAMES = frozenset({"task", "task output", "new task", "run task", "slash command", "oracle"})


def is_protected(tool_name: str) -> bool:
    """Say whether a tool's results are memory, a skill or a sub-agent's report, which no call restores."""

    def words(name: str) -> list[str]:
        return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", name)]

    own = words(re.split(r"__|[.:/]", tool_name)[-1])
    server = set(words(tool_name)) - {"agent"}  # A server with "agent" in its name has ordinary tools.
    return " ".join(own) in _PROTECTED_NAMES or not _PROTECTED_WORDS.isdisjoint(server.union(own))


class Loss(msgspec.Struct, frozen=True):
    """What one config takes away. Dollars are None where a model is unpriced."""

    results: int = 0  # Tool results in the transcript.
    repeated_calls: int = 0  # Calls that the transcript makes again, whatever the config.
    cleared_results: int = 0
    comebacks: int = 0  # Cleared results that a later call went back to.
    survived_requests: int = 0  # The requests that saw each cleared result, added up.
    summarised_tokens: int = 0  # History that passed through a summary.
    refetch_usd: float | None = 0.0  # Fetching the comebacks again.
    refetch_all_usd: float | None = 0.0  # Fetching every cleared result again.
    return_usd: float | None = 0.0  # The context that comes back after summaries.

    def __add__(self, other: Loss) -> Loss:
        pairs = list(zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True))
        return Loss(*starmap(add, pairs[:REFETCH]), *starmap(add_usd, pairs[REFETCH:]))

    @property
    def charge_usd(self) -> float | None:
        """What `tune` adds to the bill."""
        return add_usd(self.refetch_usd, self.return_usd)

    @property
    def mean_survival_requests(self) -> float | None:
        """How many requests saw a result before it was cleared, on average."""
        return self.survived_requests / self.cleared_results if self.cleared_results else None


FIELDS = Loss.__struct_fields__
RESULTS, REPEATED, CLEARED, COMEBACKS, SURVIVED, SUMMARISED, REFETCH, REFETCH_ALL, RETURN = range(len(FIELDS))


class Comeback(msgspec.Struct, frozen=True):
    """A cleared result that the transcript went back to. Requests are numbered within their thread."""

    source: str
    thread: int  # An index into `Result.traces`.
    tool: str
    tokens: int
    lost_at_request: int
    back_at_request: int  # Its reply makes the call.
    refetch_usd: float | None


def measure_loss(result: Result) -> Loss:
    """Return what the config of `result` takes away."""
    sums = sum((sum_loss(run) for runs in result.replays for run in runs), np.zeros((len(FIELDS), 1)))
    return to_loss(sums[:, 0])


def list_comebacks(result: Result) -> list[Comeback]:
    """Return each cleared result that the transcript went back to, in the order in which it did."""
    listed = []
    for thread, runs in enumerate(result.replays):
        for run in (run for run in runs if run.decisions.cleared[-1, 0]):
            layout, stakes = run.plan.layout, _stakes_of(run.plan)
            sent, names = np.flatnonzero(layout.call >= 0), [*layout.trace.tools, "unknown"]
            visits, _, costs = _comebacks(run)
            for visit, cost in zip(visits.tolist(), costs.tolist(), strict=True):
                place, row = stakes.place[visit], stakes.row[visit]
                lost, use = (
                    sent[run.decisions.cleared[sent, 0].searchsorted(place, "right")],
                    run.plan.use[place],
                )
                requests = int(layout.call[lost]), int(layout.call[row])
                tool, size = names[layout.uses.tool[use]], int(stakes.tokens[place])
                listed.append(Comeback(layout.trace.source, thread, tool, size, *requests, to_usd(cost)))
    return sorted(listed, key=lambda comeback: (comeback.thread, comeback.back_at_request))


def to_loss(column: Floats) -> Loss:
    """Return one config's column of `sum_loss` as plain numbers."""
    values = column.tolist()
    return Loss(*map(int, values[:REFETCH]), *map(to_usd, values[REFETCH:]))


def sum_loss(run: Replay) -> Floats:
    """Return one row for each of `FIELDS` and one column per config, money in units."""
    layout, configs = run.plan.layout, len(run.batch.index)
    sums = np.zeros((len(FIELDS), configs))
    arrived = np.diff(layout.uses.result.searchsorted(layout.end), prepend=0)
    sums[RESULTS], sums[REPEATED] = (
        arrived @ _rates_of(layout).billed,
        find_revisits(layout).repeated_calls,
    )
    if run.decisions.cleared[-1].any():
        _, column, costs = _comebacks(run)
        sums[COMEBACKS], sums[REFETCH] = (
            np.bincount(column, None, configs),
            np.bincount(column, costs, configs),
        )
        sums[CLEARED], sums[SURVIVED], sums[REFETCH_ALL] = _clears(run)
    sums[SUMMARISED], sums[RETURN] = _summaries(run)
    return sums


def sum_charge(run: Replay) -> Floats:
    """Return only `Loss.charge_usd`, in units, for each config. A wide search needs no more."""
    _, column, costs = _comebacks(run)
    return np.asarray(np.bincount(column, costs, len(run.batch.index)) + _summaries(run)[1])


class _Rates(NamedTuple):
    """What a token costs at each row, in units, as the request at that stop or the next one is cached."""

    billed: Bools
    usual: Floats  # Along the first axis: to read, to write, and as output.
    long: Floats
    long_above: Floats

    def at(self, row: Ints, prompts: Floats) -> Floats:
        """Return the three rates for prompts of these sizes."""
        return np.where(prompts > self.long_above[row], self.long[:, row], self.usual[:, row])


class _Stakes(NamedTuple):
    """What a plan stands to lose. A *place* is an index into its countable uses."""

    # One entry for each revisit of a countable use:
    place: Ints
    row: Ints
    follows: Bools  # From the second on: the revisit before it is of the same use.
    # One entry for each place:
    tokens: Floats
    call_tokens: Floats


def _rates_of(layout: Layout) -> _Rates:
    if "loss_rates" not in layout.memo:
        sent = np.flatnonzero(layout.call >= 0)
        request = sent[sent.searchsorted(np.arange(len(layout.end)))]
        cachings = (layout.caching[row] for row in request.tolist())
        # Columns of `Tariff.rates`: uncached input, or a write for 5 minutes or an hour.
        write = np.array([2 + c.marks[-1].hour if c and c.marks else 0 for c in cachings])
        tariff = tariff_of(layout)
        band, kinds = tariff.band[request], np.array([np.minimum(write, 1), write, np.full(len(write), 4)])
        prices = tariff.rates[band, kinds], tariff.long_rates[band, kinds], tariff.long_above[band]
        layout.memo["loss_rates"] = _Rates(layout.billed[request], *prices)
    rates: _Rates = layout.memo["loss_rates"]
    return rates


def _stakes_of(plan: Plan) -> _Stakes:
    if "stakes" not in plan.memo:
        layout, revisits = plan.layout, find_revisits(plan.layout)
        places = np.full(len(layout.uses.result), -1)
        places[plan.use] = np.arange(len(plan.use))
        countable = places[revisits.use] >= 0
        place = places[revisits.use[countable]]
        scale = layout.scale[layout.end.searchsorted(plan.result_blocks, "right")]
        calls = layout.uses.call[plan.use]
        plan.memo["stakes"] = _Stakes(
            place,
            revisits.row[countable],
            place[1:] == place[:-1],
            np.rint(layout.tokens[plan.result_blocks] * scale),
            np.rint(layout.tokens[calls] * scale) * (calls != plan.result_blocks),
        )
    stakes: _Stakes = plan.memo["stakes"]
    return stakes


def _refetch_cost(
    layout: Layout, row: Ints, prompts: Floats, results: Floats, calls: Floats, trips: Indices | int = 1
) -> Floats:
    read, write, output = _rates_of(layout).at(row, prompts)
    return np.asarray(trips * prompts * read + results * write + calls * output)


def _comebacks(run: Replay) -> tuple[Ints, Ints, Floats]:
    """Return the revisit, the config and the cost of each first return to a cleared result."""
    stakes, decisions = _stakes_of(run.plan), run.decisions
    gone = decisions.cleared[stakes.row] > stakes.place[:, None]
    gone[1:] &= ~(gone[:-1] & stakes.follows[:, None])
    if summaries := decisions.summaries:  # What a summary hides is charged as context that comes back.
        gone &= summaries.hidden[stakes.row] <= run.plan.result_blocks[stakes.place, None]
        gone &= ~summaries.by_server[stakes.row]
    visit, column = np.divmod(np.flatnonzero(gone), gone.shape[1])
    row, place = stakes.row[visit], stakes.place[visit]
    prompts = decisions.size[row, column]
    return (
        visit,
        column,
        _refetch_cost(run.plan.layout, row, prompts, stakes.tokens[place], stakes.call_tokens[place]),
    )


def _clears(run: Replay) -> list[Floats]:
    """Return, for each config: results cleared, the requests that saw them, and the cost of fetching all."""
    plan, stakes, decisions = run.plan, _stakes_of(run.plan), run.decisions
    steps = np.diff(decisions.cleared, axis=0, prepend=0) * _rates_of(plan.layout).billed[:, None]
    row, column = cells = steps.nonzero()
    last = decisions.cleared[cells]
    first = last - steps[cells]
    if summaries := decisions.summaries:  # C7: clearing goes on counting what a summary has hidden.
        first = np.clip(plan.result_blocks.searchsorted(summaries.hidden[cells]), first, last)

    def total(by_place: Floats | Ints) -> Floats:
        before = np.concatenate(([0.0], np.cumsum(by_place)))
        return np.asarray(before[last] - before[first])

    count, sent = last - first, plan.layout.call >= 0
    number: Ints = np.cumsum(sent) - sent
    arrival = number[plan.layout.end.searchsorted(plan.result_blocks, "right")]
    prompts = decisions.size[cells]
    cost = _refetch_cost(plan.layout, row, prompts, total(stakes.tokens), total(stakes.call_tokens), count)
    parts = count, count * number[row] - total(arrival), cost
    return [np.bincount(column, part, steps.shape[1]).astype(np.float64) for part in parts]


def _summaries(run: Replay) -> Floats:
    """Return, for each config: the history that is summarised, and the cost of what comes back."""
    layout, rates, decisions = run.plan.layout, _rates_of(run.plan.layout), run.decisions
    configs = len(run.batch.index)
    if not (summaries := decisions.summaries):
        return np.zeros((2, configs))
    row, column = cells = summaries.cells
    billed = layout.billed[row]
    returning = np.clip(layout.size - layout.base, 0, RETURN_TOKENS) * layout.billed
    sizes = run.passes.requests.size
    read, write, _ = rates.at(row, sizes[cells])
    written = returning[row] * (write - read)
    first = np.full(configs, len(returning))
    np.minimum.at(first, column, row)
    carried = np.append(np.cumsum((returning * rates.usual[0])[::-1])[::-1], 0)[first]
    if np.isfinite(rates.long_above).any():
        long = (sizes > rates.long_above[:, None]) & (np.arange(len(sizes))[:, None] >= first)
        carried += (returning * (rates.long[0] - rates.usual[0])) @ long
    history = (decisions.size[cells] - layout.base[row] - run.plan.fixed[row]).clip(0) * billed
    return np.array([np.bincount(column, history, configs), np.bincount(column, written, configs) + carried])
