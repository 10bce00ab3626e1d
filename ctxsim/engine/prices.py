"""Put a price on passes.

Money is counted in whole units of 1e-10 dollars. Whole numbers add up exactly in a float, so a total
is the same in any order and however the work is split. An unpriced model gives NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ctxsim.engine.passes import Tokens
from ctxsim.models import WEB_SEARCH_USD, Model, Rates
from ctxsim.trace.layout import Floats, Ints, Layout
from ctxsim.transcripts.model import Recorded

UNITS_PER_USD = 1e10
BATCH_FACTOR = 0.5
US_ONLY_FACTOR = 1.1


class Tariff(NamedTuple):
    """The prices of some requests. Requests with the same prices share a band."""

    band: Ints  # For each request.
    fees: Floats  # For each request: web searches.
    rates: Floats  # By band: input, cache read, 5-minute write, 1-hour write and output, per token.
    long_rates: Floats
    long_above: Floats

    def rates_for(self, request: Ints, context: Floats) -> Floats:
        """Return the five rates, along the first axis, for passes of `context` tokens."""
        band = self.band[request]
        return np.where(context > self.long_above[band], self.long_rates.T[:, band], self.rates.T[:, band])


def make_tariff(models: Sequence[Model], records: Sequence[Recorded | None]) -> Tariff:
    """Return the tariff of requests made on `models`."""
    bands: dict[tuple[str, float], int] = {}
    table: list[tuple[float, ...]] = []
    band, fees = [], []
    for model, recorded in zip(models, records, strict=True):
        factor = 1.0
        if recorded:
            factor = BATCH_FACTOR**recorded.batch * US_ONLY_FACTOR**recorded.us_only
        if (model.id, factor) not in bands:
            bands[model.id, factor] = len(table)
            prices = model.prices
            rates = prices.usd_per_mtok if prices else None
            long_rates = (prices.long_usd_per_mtok if prices else None) or rates
            above = (prices and prices.long_above_tokens) or np.inf
            table.append((*_per_token(rates, factor), *_per_token(long_rates, factor), above))
        band.append(bands[model.id, factor])
        fees.append(round(recorded.web_searches * WEB_SEARCH_USD * UNITS_PER_USD) if recorded else 0)
    columns = np.array(table)
    return Tariff(
        np.array(band), np.array(fees, np.float64), columns[:, :5], columns[:, 5:10], columns[:, 10]
    )


def tariff_of(layout: Layout) -> Tariff:
    """Return the tariff of each row, which the layout remembers."""
    if "tariff" not in layout.memo:
        calls = layout.trace.calls
        records = [calls[call].recorded if call >= 0 else None for call in layout.call.tolist()]
        layout.memo["tariff"] = make_tariff(layout.models, records)
    tariff: Tariff = layout.memo["tariff"]
    return tariff


def _per_token(rates: Rates | None, factor: float) -> list[float]:
    if rates is None:
        return [np.nan] * 5
    return [round(rate * factor * UNITS_PER_USD / 1e6) for rate in msgspec.structs.astuple(rates)]


def price(rates: Floats, tokens: Tokens) -> Floats:
    """Return the cost of `tokens` along a new first axis: uncached, cache reads, cache writes, output."""
    uncached, read, write_5m, write_1h, output = rates
    hour = tokens.read if tokens.hour is None else tokens.hour
    parts = np.empty((4, *tokens.size.shape))
    parts[0] = (tokens.size - tokens.cached) * uncached
    parts[1] = tokens.read * read
    parts[2] = (hour - tokens.read) * write_1h + (tokens.cached - hour) * write_5m
    parts[3] = tokens.output * output
    return parts


def to_usd(units: float) -> float | None:
    """Return dollars, or None if an unpriced model is among them."""
    return None if units != units else units / UNITS_PER_USD


def add_usd(first: float | None, second: float | None) -> float | None:
    """Add dollars in whole units. With an unpriced one among them there is no sum."""
    if first is None or second is None:
        return None
    return (round(first * UNITS_PER_USD) + round(second * UNITS_PER_USD)) / UNITS_PER_USD
