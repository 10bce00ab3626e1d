"""Add passes up into totals: one value for each config, or one `Totals` for a single config."""

from collections.abc import Iterable
from itertools import starmap

import msgspec
import numpy as np

from ctxsim.engine.passes import Extra, Passes, Tokens
from ctxsim.engine.prices import Tariff, add_usd, price, to_usd
from ctxsim.trace.layout import Bools, Floats


class Totals(msgspec.Struct, frozen=True):
    """What some requests come to. All but `requests` include the further calls that they cause."""

    requests: int = 0
    input_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    output_tokens: int = 0
    peak_input_tokens: int = 0
    cache_breaks: int = 0
    compactions: int = 0
    overflows: int = 0
    input_cost_usd: float | None = 0.0  # None if an unpriced model is among them.
    cost_usd: float | None = 0.0

    def __add__(self, other: Totals) -> Totals:
        pairs = list(zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True))
        sums = [mine + theirs for mine, theirs in pairs[:INPUT_COST]]
        sums[PEAK] = max(pairs[PEAK])
        return Totals(*sums, *starmap(add_usd, pairs[INPUT_COST:]))


FIELDS = Totals.__struct_fields__
REQUESTS, INPUT, READ, WRITE, OUTPUT, PEAK, BREAKS, COMPACTIONS, OVERFLOWS, INPUT_COST, COST = range(
    len(FIELDS)
)


def no_sums(configs: int) -> Floats:
    """Return empty *sums*: one row for each of `FIELDS`, one column per config, money in units."""
    return np.zeros((len(FIELDS), configs))


def add_sums(sums: Floats, more: Floats) -> Floats:
    """Return the sums of two sets of requests together."""
    both = sums + more
    both[PEAK] = np.maximum(sums[PEAK], more[PEAK])
    return both


def to_totals(column: Floats) -> Totals:
    """Return one config's sums as plain numbers."""
    *counts, input_cost, cost = column.tolist()
    return Totals(*map(int, counts), to_usd(input_cost), to_usd(cost))  # type: ignore[call-arg]


def add_totals(parts: Iterable[Totals]) -> Totals:
    """Return the totals of several sets of requests together, the same in any order."""
    return sum(parts, Totals())


def sum_passes(passes: Passes, tariff: Tariff, billed: Bools, window: Floats) -> Floats:
    """Return the sums of the `billed` rows."""
    requests, largest = passes.requests, passes.largest
    configs = largest.shape[1]
    sums = no_sums(configs)
    rows = np.flatnonzero(billed)
    if not len(rows):
        return sums
    span = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows
    sums[REQUESTS] = len(rows)
    sums[PEAK] = largest[span].max(axis=0)
    sums[BREAKS] = passes.breaks[span].view(np.uint8).sum(axis=0, dtype=np.int32)
    sums[COST] = tariff.fees[span].sum()
    peak = sums[PEAK].max()
    if peak > window.min():
        sums[OVERFLOWS] = (largest[span] > window[span, None]).sum(axis=0)  # V11
    for band in range(len(tariff.rates)):
        chosen = billed & (tariff.band == band)
        if not chosen.any():
            continue
        weights = chosen.astype(np.float64)
        tokens = Tokens._make(None if part is None else weights @ part for part in requests)
        cost = price(tariff.rates[band], tokens)
        if peak > tariff.long_above[band]:
            long = requests.size > tariff.long_above[band]
            dear = Tokens._make(None if part is None else weights @ (part * long) for part in requests)
            cost += price(tariff.long_rates[band] - tariff.rates[band], dear)
        _add(sums, tokens, cost)
    for extra in passes.extras:
        _add_extra(sums, extra, tariff, billed[extra.row])
    return sums


def _add_extra(sums: Floats, extra: Extra, tariff: Tariff, billed: Bools) -> None:
    def by_config(values: Floats) -> Floats:
        return np.bincount(extra.column[billed], values[billed], sums.shape[1]).astype(np.float64)

    cost = price(tariff.rates_for(extra.row, extra.context), extra.tokens)
    tokens = Tokens._make(None if part is None else by_config(part) for part in extra.tokens)
    _add(sums, tokens, np.array([by_config(part) for part in cost]))
    if extra.reason == "summary":
        sums[COMPACTIONS] += by_config(np.ones(len(billed)))


def _add(sums: Floats, tokens: Tokens, cost: Floats) -> None:
    input_cost = cost[0] + cost[1] + cost[2]
    sums[INPUT] += tokens.size
    sums[READ] += tokens.read
    sums[WRITE] += tokens.cached - tokens.read
    sums[OUTPUT] += tokens.output
    sums[INPUT_COST] += input_cost
    sums[COST] += input_cost + cost[3]
