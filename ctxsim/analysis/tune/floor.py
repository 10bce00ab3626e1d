"""The cheapest schedule of clears that hindsight allows, as a bound on what any thresholds can reach.

A clear takes all but the newest `keep` (T4) and breaks every cache entry that holds one of them (T13).
So a request's cost depends only on where the last clear was, and the best schedule is a shortest path.
"""

import numpy as np

from ctxsim.config import Config, WhatIf
from ctxsim.engine.batch import batch_configs
from ctxsim.engine.decide import Decisions
from ctxsim.engine.passes import list_passes
from ctxsim.engine.plan import Plan, make_plan
from ctxsim.engine.prices import price, tariff_of
from ctxsim.trace.layout import Floats, Ints
from ctxsim.trace.model import Trace
from ctxsim.trace.prepare import lay_out

MOST_STARTS = 1000  # A longer context tries this many, evenly spread, so that time stays linear.
_CELLS = 1 << 16


def floor_of(trace: Trace, config: Config, what_if: WhatIf) -> tuple[float, bool]:
    """Return the lowest bill, in units, with the `keep` (1 or more) of `config`, and whether it is exact."""
    (batch,) = batch_configs([Config(config.thinking, config.tools)])
    plans = (make_plan(layout, batch.policy, what_if) for layout in lay_out(trace, what_if))
    found = [_cheapest(plan, int(batch.keep[0])) for plan in plans]
    return sum(cost for cost, _ in found), all(exact for _, exact in found)


def _cheapest(plan: Plan, keep: int) -> tuple[float, bool]:
    rows = len(plan.size)
    target = np.maximum(plan.uses - keep, 0)
    possible = np.flatnonzero(target)
    starts = possible[:: -(-len(possible) // MOST_STARTS) or 1]
    # best[r] is the least that the rows before r can cost. It starts as never clearing.
    best = _running_total(schedule_costs(plan, np.zeros((rows, 1), np.intp)))[:, 0]
    width = max(_CELLS // rows, 16)
    for chunk in (starts[at : at + width] for at in range(0, len(starts), width)):
        once = np.where(np.arange(rows)[:, None] >= chunk, target[chunk], 0)
        totals = _running_total(schedule_costs(plan, once)).T
        for start, total in zip(chunk.tolist(), totals, strict=True):
            np.minimum(best[start:], best[start] + total[start:] - total[start], out=best[start:])
    return float(best[-1]), len(starts) == len(possible)


def schedule_costs(plan: Plan, cleared: Ints) -> Floats:
    """Return the bill of each row, where each column of `cleared` says how far clearing has got."""
    layout, rows = plan.layout, len(cleared)
    size = plan.size[:, None] - np.rint(plan.freed[cleared] * layout.scale[:, None])
    # A schedule has no trigger, so there is no warning before one (M2).
    decisions = Decisions(
        cleared.astype(np.int32),
        np.full(cleared.shape, np.inf),
        np.zeros(cleared.shape, np.bool_),
        size,
        None,
    )
    passes, tariff = list_passes(plan, decisions), tariff_of(layout)
    requests = passes.requests
    costs = price(tariff.rates_for(np.arange(rows)[:, None], requests.size), requests).sum(axis=0)
    for extra in passes.extras:
        cost = price(tariff.rates_for(extra.row, extra.context), extra.tokens)
        costs[extra.row, extra.column] += cost.sum(axis=0)
    return np.where(layout.billed[:, None], costs + tariff.fees[:, None], 0)


def _running_total(costs: Floats) -> Floats:
    return np.concatenate((np.zeros((1, costs.shape[1])), costs.cumsum(axis=0)))
