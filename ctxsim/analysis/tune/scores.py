"""Replay many candidates on a transcript, and keep the few figures by which they are judged."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import msgspec
import numpy as np

from ctxsim.analysis.loss import RETURN_TOKENS, sum_charge
from ctxsim.analysis.tune.space import Candidate
from ctxsim.analysis.tune.survey import with_stand_in_prices
from ctxsim.config import Cache, WhatIf
from ctxsim.engine import totals
from ctxsim.engine.batch import Batch, batch_configs
from ctxsim.engine.prices import UNITS_PER_USD
from ctxsim.engine.replay import Replay, replay
from ctxsim.trace.layout import Floats, Ints
from ctxsim.trace.model import Trace
from ctxsim.trace.prepare import lay_out

# The rows of *scores*, which have one column per candidate. Money is in dollars, at stand-in prices
# where there are none. Up to PEAK they add up over transcripts; from there on the largest counts.
COST, CHARGE, OVERFLOWS, COMPACTIONS, CRAMPED, PEAK, WINDOW_SHARE, MOST_COMPACTIONS, CLEARED = range(9)
_ROOM_TOKENS = 20_000  # A compaction is *cramped* if it leaves less than this before the next one.


class Trial:
    """Candidates in batches, under one set of what-ifs. It can be sent to another process."""

    def __init__(self, candidates: Sequence[Candidate], what_if: WhatIf) -> None:
        self.count, self.what_if = len(candidates), what_if
        by_cache: dict[Cache | None, list[int]] = {}
        for index, candidate in enumerate(candidates):
            by_cache.setdefault(candidate.cache, []).append(index)
        self.caches = set(by_cache)
        self.groups: list[tuple[Cache | None, Ints, list[Batch]]] = [
            (cache, np.array(indices), batch_configs(candidates[index].config for index in indices))
            for cache, indices in by_cache.items()
        ]

    def runs(self, trace: Trace, what_if: WhatIf) -> Iterator[tuple[Ints, Replay]]:
        """Yield each replay of `trace`, with the columns of its candidates."""
        for cache, columns, batches in self.groups:
            changes = cache and not (None in self.caches and _is_cached_so(trace, what_if, cache))
            for run in replay(trace, batches, with_cache(what_if, cache) if changes else what_if):
                yield columns[run.config], run

    def __call__(self, traces: list[Trace]) -> Floats:
        """Return the scores of one transcript."""
        what_if = with_stand_in_prices(self.what_if, traces)
        return combine(score_trace(self.runs(trace, what_if), self.count) for trace in traces)


def score_trace(runs: Iterable[tuple[Ints, Replay]], count: int) -> Floats:
    """Return the scores of one thread, from what `Trial.runs` yields."""
    scores = np.zeros((CLEARED + 1, count))
    for columns, run in runs:
        scores[:, columns] = _add(scores[:, columns], _scores_of(run)[:, run.column])
    scores[MOST_COMPACTIONS] = scores[COMPACTIONS]
    return scores


def with_cache(what_if: WhatIf, cache: Cache | None) -> WhatIf:
    """Return the what-ifs under a candidate's TTL."""
    return msgspec.structs.replace(what_if, cache=cache) if cache else what_if


def _is_cached_so(trace: Trace, what_if: WhatIf, cache: Cache) -> bool:
    """Say whether a TTL is what the thread has already, which saves laying it out again."""
    return all(
        sent.marks
        and sent.head_marks
        and {mark.hour for mark in sent.marks + sent.head_marks} == {cache == "1h"}
        for layout in lay_out(trace, what_if)
        for sent in layout.caching
        if sent
    )


def combine(parts: Iterable[Floats]) -> Floats:
    """Return the scores of several transcripts together."""
    return reduce(_add, parts)


def weighted(scores: Floats, weight: float) -> Floats:
    """Return the scores of a transcript that stands for `weight` like it."""
    return np.concatenate((scores[:PEAK] * weight, scores[PEAK:]))


def objective(scores: Floats) -> Floats:
    """Return what is minimised: the bill plus the charge for what is lost."""
    return np.asarray(scores[COST] + scores[CHARGE])


def _add(scores: Floats, more: Floats) -> Floats:
    return np.concatenate((scores[:PEAK] + more[:PEAK], np.maximum(scores[PEAK:], more[PEAK:])))


def _scores_of(run: Replay) -> Floats:
    plan, sums = run.plan, run.sums
    compactions = sums[totals.COMPACTIONS]
    cramped = run.batch.compact_at < plan.summarised_size.max() + RETURN_TOKENS + _ROOM_TOKENS
    return np.array(
        [
            sums[totals.COST] / UNITS_PER_USD,
            sum_charge(run) / UNITS_PER_USD,
            sums[totals.OVERFLOWS],
            compactions,
            compactions * cramped,
            sums[totals.PEAK],
            sums[totals.PEAK] / plan.layout.window.max(),
            compactions,
            run.decisions.cleared[-1],
        ]
    )
