"""Turn one config's matrices into a record for each request."""

from typing import Any, Literal

import msgspec
import numpy as np

from ctxsim.engine.breaks import CacheBreak, describe_breaks
from ctxsim.engine.passes import Tokens
from ctxsim.engine.prices import price, tariff_of, to_usd
from ctxsim.engine.reasons import applied_edits
from ctxsim.engine.replay import Replay
from ctxsim.engine.totals import Totals
from ctxsim.trace.layout import Floats


class Compaction(msgspec.Struct, frozen=True, gc=False):
    """The call that wrote a summary."""

    input_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    cache_creation_1h_input_tokens: int
    output_tokens: int
    cost_usd: float | None


class CostParts(msgspec.Struct, frozen=True, gc=False):
    """Dollars by kind of token. Web search fees are under `output`."""

    uncached: float | None
    cache_read: float | None
    cache_write: float | None
    output: float | None


class RequestResult(msgspec.Struct, gc=False):
    """One request. The token figures are those of the pass that answers it; the costs cover all its calls."""

    index: int  # Within its thread, from 0.
    id: str | None
    model: str
    input_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    cache_creation_1h_input_tokens: int
    output_tokens: int
    cost_usd: float | None
    cost_parts_usd: CostParts
    applied_edits: list[dict[str, Any]]
    cache_break: CacheBreak | None
    compaction: Compaction | None
    overflow: bool  # V11: the API would refuse it as too long.
    window_tokens: int

    def cleared(self, what: Literal["tool_uses", "thinking_turns", "input_tokens"]) -> int:
        """Return how much its `applied_edits` have cleared in all."""
        return sum(edit.get(f"cleared_{what}", 0) for edit in self.applied_edits)


class ThreadResult(msgspec.Struct):
    """One thread under one config."""

    source: str
    kind: str
    totals: Totals
    requests: list[RequestResult]


def list_requests(run: Replay) -> list[RequestResult]:
    """Return the billed requests of a single config."""
    layout, passes = run.plan.layout, run.passes
    tariff, rows = tariff_of(layout), np.flatnonzero(layout.billed)
    requests = Tokens._make(None if part is None else part[:, 0] for part in passes.requests)
    costs = price(tariff.rates_for(np.arange(len(layout.end)), requests.size), requests)
    costs[3] += tariff.fees
    compactions: dict[int, Compaction] = {}
    for extra in passes.extras:
        cost = price(tariff.rates_for(extra.row, extra.context), extra.tokens)
        costs[:, extra.row] += cost
        if extra.reason == "summary":
            compactions |= zip(extra.row.tolist(), list_compactions(extra.tokens, cost), strict=True)
    breaks, edits = describe_breaks(run), applied_edits(run.plan, run.decisions)
    calls, indices = layout.trace.calls, layout.call.tolist()
    figures, windows = usage_figures(requests), layout.window.astype(np.int64).tolist()
    overflows = (passes.largest[:, 0] > layout.window).tolist()
    return [
        RequestResult(
            indices[row],
            calls[indices[row]].id,
            layout.models[row].id,
            *figures[row],
            to_usd(sum(parts)),
            CostParts(*map(to_usd, parts)),
            edits[row],
            breaks.get(row),
            compactions.get(row),
            overflows[row],
            windows[row],
        )
        for row, parts in zip(rows.tolist(), costs.T[rows].tolist(), strict=True)
    ]


def usage_figures(tokens: Tokens) -> list[tuple[int, int, int, int, int]]:
    """Return each pass as the API reports it: prompt, read, written, written for an hour, output."""
    hour = tokens.read if tokens.hour is None else tokens.hour
    columns = (tokens.size, tokens.read, tokens.cached - tokens.read, hour - tokens.read, tokens.output)
    return list(zip(*np.rint(columns).astype(np.int64).tolist(), strict=True))


def list_compactions(tokens: Tokens, cost: Floats) -> list[Compaction]:
    """Return a record of each summarising pass."""
    pairs = zip(usage_figures(tokens), cost.sum(axis=0).tolist(), strict=True)
    return [Compaction(*figures, to_usd(units)) for figures, units in pairs]
