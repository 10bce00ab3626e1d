"""Hold a replay's totals to a check's budgets, and trace each excess to a transcript and a request."""

from collections.abc import Callable, Mapping

from ctxsim.analysis.check.outcome import Assertion
from ctxsim.analysis.check.replayed import Replayed
from ctxsim.analysis.check.why import at, describe, explain_breaks, first_parting
from ctxsim.analysis.words import CAUSES, dollars, plural
from ctxsim.engine import RequestResult
from ctxsim.errors import ConfigError


def assert_budgets(budgets: Mapping[str, float], now: Replayed, off: Replayed) -> list[Assertion]:
    """Return an assertion for each budget. A figure that equals its budget is within it."""
    return [_BUDGETS[key](limit, now, off) for key, limit in budgets.items()]


def _peak(limit: float, now: Replayed, off: Replayed) -> Assertion:
    rule, peak = "max_peak_tokens", now.totals.peak_input_tokens
    summary = f"peak of {peak:,} tokens, budget {limit:,}"
    if peak <= limit:
        return Assertion(rule, True, summary)
    peaks = {name: result.totals.peak_input_tokens for name, result in now.results.items()}
    name = max(peaks, key=peaks.__getitem__)
    line = (
        f"{name} peaks at {peak:,} tokens ({off.results[name].totals.peak_input_tokens:,} with editing off)."
    )
    # A pass around a server tool can be larger than any request's own prompt.
    place, request = max(now.requests(name), key=lambda pair: min(_largest_prompt(pair[1]), limit + 1))
    if _largest_prompt(request) > limit:
        summarised = (
            f"summarises {_largest_prompt(request):,}, then sends " if request.compaction else "sends "
        )
        line += f" The first over budget is {at(place)}, which {summarised}{describe(request)}."
    others = sum(size > limit for size in peaks.values()) - 1
    more = [f"The budget is also passed in {plural(others, 'other transcript')}."] if others else []
    return Assertion(rule, False, summary, (line, *more), place)


def _largest_prompt(request: RequestResult) -> int:
    return max(request.input_tokens, request.compaction.input_tokens if request.compaction else 0)


def _cost(limit: float, now: Replayed, off: Replayed) -> Assertion:
    rule = "max_cost_usd"
    costs, total = _priced(rule, now)
    summary = f"cost {dollars(total)}, budget {dollars(limit)}"
    if total <= limit:
        return Assertion(rule, True, summary)
    name = max(costs, key=costs.__getitem__)
    unedited = dollars(off.results[name].totals.cost_usd)
    line = f"{name} costs the most: {dollars(costs[name])} ({unedited} with editing off)."
    place, parting = first_parting(off, now, name, "With editing off")
    details = (line, *parting, *explain_breaks(now, off))
    return Assertion(rule, False, f"{summary}, over by {dollars(total - limit)}", details, place)


def _cost_vs_off(limit: float, now: Replayed, off: Replayed) -> Assertion:
    rule = "max_cost_vs_off"
    (costs, total), (off_costs, off_total) = _priced(rule, now), _priced(rule, off)
    ratio = f", or {total / off_total:.3f} times" if off_total else ""
    summary = f"cost {dollars(total)} against {dollars(off_total)} with editing off{ratio}, budget {limit:g}"
    if total <= limit * off_total:
        return Assertion(rule, True, summary)
    name = max(costs, key=lambda name: costs[name] - limit * off_costs[name])
    line = f"{name} is furthest over: {dollars(costs[name])} against {dollars(off_costs[name])}."
    place, parting = first_parting(off, now, name, "With editing off")
    parting = parting or [f"{name}: no edit fires, so nothing is saved."]
    return Assertion(rule, False, summary, (line, *parting, *explain_breaks(now, off)), place)


def _priced(rule: str, replayed: Replayed) -> tuple[dict[str, float], float]:
    """Return the cost of each transcript and of all, or refuse a budget that cannot be tested."""
    if (total := replayed.totals.cost_usd) is None:
        place, request = next(pair for pair in replayed.requests() if pair[1].cost_usd is None)
        cause = f"the model of {place.transcript}, {request.model!r}, has no known price"
        raise ConfigError(rule, cause, "Name a priced one with `model`, or drop this budget.")
    return {name: result.totals.cost_usd or 0.0 for name, result in replayed.results.items()}, total


def _cache_breaks(limit: float, now: Replayed, off: Replayed) -> Assertion:
    rule, count = "max_cache_breaks", now.totals.cache_breaks
    summary = (
        f"{plural(count, 'cache break')} ({off.totals.cache_breaks:,} with editing off), budget {limit:,}"
    )
    if count <= limit:
        return Assertion(rule, True, summary)
    counts = {name: result.totals.cache_breaks for name, result in now.results.items()}
    name = max(counts, key=counts.__getitem__)
    breaks = [(place, request.cache_break) for place, request in now.requests(name) if request.cache_break]
    anyway = {place for place, request in off.requests(name) if request.cache_break}
    place, broken = next((one for one in breaks if one[0] not in anyway), breaks[0])
    which = "Its first" if place == breaks[0][0] else "The first that the config adds"
    line = f"{name} has the most: {counts[name]:,}. {which} is at {at(place)} ({CAUSES[broken.cause]})."
    why = explain_breaks(now, off) or ["The config adds none: they happen with editing off too."]
    return Assertion(rule, False, summary, (line, *why), place)


_BUDGETS: dict[str, Callable[[float, Replayed, Replayed], Assertion]] = {
    "max_peak_tokens": _peak,
    "max_cost_usd": _cost,
    "max_cost_vs_off": _cost_vs_off,
    "max_cache_breaks": _cache_breaks,
}
