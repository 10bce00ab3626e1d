"""Bill a thread as it was recorded, with the editing that a replay undoes."""

from typing import Any

import msgspec
import numpy as np

from ctxsim.config import OFF, Config, WhatIf
from ctxsim.config.schema import CLEAR_THINKING, CLEAR_TOOL_USES
from ctxsim.engine.breaks import CacheBreak, Cause, rewriting_cost
from ctxsim.engine.passes import tokens_of
from ctxsim.engine.prices import make_tariff, price, to_usd
from ctxsim.engine.results import Result
from ctxsim.engine.rows import CostParts, RequestResult, ThreadResult, list_compactions, usage_figures
from ctxsim.engine.totals import Totals, add_totals
from ctxsim.models import get_model
from ctxsim.trace.model import Kind, Trace
from ctxsim.transcripts.model import Recorded, Usage


def was_edited(trace: Trace, what_if: WhatIf) -> bool:
    """Say whether a replay of `trace` undoes anything that the log did."""
    for call in trace.calls:
        recorded = call.recorded
        if call.client_cleared or (what_if.undo_compaction and call.start != trace.calls[0].start):
            return True
        if recorded and (
            recorded.compactions or recorded.cleared_tool_uses or recorded.cleared_thinking_turns
        ):
            return True
    return Kind.SUMMARY in trace.blocks.kind[trace.offsets[trace.calls[0].start] + 1 :]


def has_own_bill(trace: Trace, what_if: WhatIf) -> bool:
    """Say whether to show what the log paid. Under another model or cache that is no fair mark."""
    return not (what_if.model or what_if.cache) and was_edited(trace, what_if)


def as_recorded(trace: Trace, what_if: WhatIf) -> ThreadResult:
    """Return the recorded usage at today's prices. A thread without any is replayed as it was sent."""
    as_run = WhatIf(rules=what_if.rules, prices=what_if.prices)
    if not any(call.recorded for call in trace.calls):
        config = trace.setups[trace.calls[-1].setup].config
        sent = Config(config.thinking, config.tools)  # Its compactions are the blocks in the history.
        return Result([trace], sent, as_run, undo_summaries=False).threads[0]
    replayed = {request.index: request for request in Result([trace], OFF, as_run).threads[0].requests}
    requests, totals = [], []
    previous: Recorded | None = None
    for index, call in enumerate(trace.calls):
        request = replayed.get(index)
        if call.billed and call.recorded:
            request, total = _bill(trace, index, request, previous, as_run)
            totals.append(total)
        elif request:
            totals.append(_totals(request, [_usage(request)], request.input_tokens))
        if request:
            requests.append(request)
        previous = call.recorded
    return ThreadResult(trace.source, trace.kind, add_totals(totals), requests)


def _bill(
    trace: Trace, index: int, replayed: RequestResult | None, previous: Recorded | None, what_if: WhatIf
) -> tuple[RequestResult, Totals]:
    call = trace.calls[index]
    recorded, model = call.recorded, get_model(call.model).priced(what_if.prices)
    assert recorded
    usage = recorded.usage
    if replayed and not recorded.output_complete:
        usage = msgspec.structs.replace(usage, output=replayed.output_tokens)
    if replayed and not recorded.cache_known:
        share = usage.prompt / max(replayed.input_tokens, 1)
        read, write, hour = (int(part * share) for part in msgspec.structs.astuple(_usage(replayed))[1:4])
        usage = Usage(usage.prompt - read - write, read, write, hour, usage.output)
    passes = [usage, *recorded.compactions, *recorded.later_passes]
    tokens = tokens_of(passes)
    context = tokens.size.copy()
    if recorded.summed and replayed:
        context[0] = min(context[0], replayed.input_tokens)
    tariff = make_tariff([model], [recorded])
    rates = tariff.rates_for(np.zeros(len(passes), np.intp), context)
    costs = price(rates, tokens)
    parts = costs.sum(axis=1)
    parts[3] += tariff.fees[0]
    broken = None
    if cause := _break_cause(trace, index, replayed, previous):
        until = np.array([usage.cache_read + usage.cache_write], np.float64)
        if previous and cause != "compaction":
            until = until.clip(max=previous.usage.cache_read + previous.usage.cache_write)
        assert tokens.hour is not None
        cost = rewriting_cost(rates[:, :1], tokens.read[:1], np.minimum(tokens.hour[:1], until), until)
        broken = CacheBreak(cause, call.start, 0, int(until[0]) - usage.cache_read, to_usd(cost.item()))
    window = replayed.window_tokens if replayed else model.window_tokens
    request = RequestResult(
        index,
        call.id,
        model.id,
        *usage_figures(tokens)[0],
        to_usd(parts.sum().item()),
        CostParts(*map(to_usd, parts.tolist())),
        _recorded_edits(recorded),
        broken,
        list_compactions(tokens, costs)[1] if recorded.compactions else None,
        False,
        window,
    )
    totals = _totals(request, passes, int(context[: 1 + len(recorded.compactions)].max()))
    return request, msgspec.structs.replace(totals, compactions=len(recorded.compactions))


def _break_cause(
    trace: Trace, index: int, replayed: RequestResult | None, previous: Recorded | None
) -> Cause | None:
    call = trace.calls[index]
    assert call.recorded
    now = call.recorded.usage
    if not now.cache_write or not previous:
        return None
    if call.recorded.compactions:
        return "compaction"
    if previous.compactions or now.cache_read >= previous.usage.cache_read + previous.usage.cache_write:
        return None
    if call.client_cleared or call.recorded.cleared_tool_uses != previous.cleared_tool_uses:
        return "tool_clearing"
    if call.recorded.cleared_thinking_turns != previous.cleared_thinking_turns:
        return "thinking_clearing"
    return replayed.cache_break.cause if replayed and replayed.cache_break else "unexplained"


def _recorded_edits(recorded: Recorded) -> list[dict[str, Any]]:
    edits: list[dict[str, Any]] = [
        {"type": kind, unit: count, "cleared_input_tokens": 0}
        for kind, unit, count in (
            (CLEAR_THINKING, "cleared_thinking_turns", recorded.cleared_thinking_turns),
            (CLEAR_TOOL_USES, "cleared_tool_uses", recorded.cleared_tool_uses),
        )
        if count
    ]
    if edits:  # The trace keeps the server's estimate for both edits together.
        edits[-1]["cleared_input_tokens"] = recorded.cleared_input_tokens
    return edits


def _usage(request: RequestResult) -> Usage:
    read, write = request.cache_read_input_tokens, request.cache_creation_input_tokens
    hour = request.cache_creation_1h_input_tokens
    return Usage(request.input_tokens - read - write, read, write, hour, request.output_tokens)


def _totals(request: RequestResult, passes: list[Usage], peak: int) -> Totals:
    cost, output_cost = request.cost_usd, request.cost_parts_usd.output
    return Totals(
        requests=1,
        input_tokens=sum(usage.prompt for usage in passes),
        cache_read_input_tokens=sum(usage.cache_read for usage in passes),
        cache_creation_input_tokens=sum(usage.cache_write for usage in passes),
        output_tokens=sum(usage.output for usage in passes),
        peak_input_tokens=peak,
        cache_breaks=int(request.cache_break is not None),
        input_cost_usd=None if cost is None or output_cost is None else cost - output_cost,
        cost_usd=cost,
    )
