"""Say in sentences what each scenario does, and what to do about it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ctxsim.analysis.alternatives import Alternative, price_alternatives
from ctxsim.analysis.compare import Comparison, Outcome
from ctxsim.analysis.lint import Finding
from ctxsim.analysis.lint.replayed import findings
from ctxsim.analysis.loss import RETURN_TOKENS
from ctxsim.analysis.tally import Spend
from ctxsim.analysis.words import dollars, percent, plural, tokens
from ctxsim.engine import Result, ThreadResult

REPLAY_CAVEAT = (
    "A replay assumes that the agent would have made the same calls. It cannot predict answer quality."
)
_WORTH_SAYING = 0.01  # A share of the bill.
_IN_THE_VERDICT = ("dearer-than-off", "overflow")
_RIVAL_READINGS = {
    "edited": "the trigger tests the unedited size (rule T3 is inferred)",
    "unedited": "the trigger tests the edited size (rule T3)",
    True: "the client stops sending compacted messages (rule C7)",
    False: "the client goes on sending compacted messages (rule C7)",
}


class Judged(NamedTuple):
    """What there is to say of one scenario."""

    outcome: Outcome
    verdict: str
    losses: list[str]
    findings: list[Finding]
    alternatives: list[Alternative]
    doubts: list[str]  # One for each uncertain rule that its bill hangs on.


class Judgement(NamedTuple):
    """What there is to say of a comparison."""

    scenarios: list[Judged]  # One for each of `Comparison.candidates`.
    advice: str
    # The first scenario that shrinks the costliest thread, and that thread under "off" and under it.
    largest_thread: tuple[str, ThreadResult, ThreadResult] | None


def judge(comparison: Comparison, jobs: int | None = 1) -> Judgement:
    """Return the verdicts on `comparison`. Mends are replayed on `jobs` processes, as in a `Fleet`."""
    scenarios = [
        Judged(
            outcome,
            _verdict(comparison, outcome),
            list(_losses(outcome)),
            _findings(comparison, outcome),
            mends,
            list(_doubts(outcome)),
        )
        for outcome, mends in zip(comparison.candidates, price_alternatives(comparison, jobs), strict=True)
    ]
    alternatives = [other for judged in scenarios for other in judged.alternatives]
    return Judgement(scenarios, _advice(comparison, alternatives), _largest_thread(comparison))


def _verdict(comparison: Comparison, outcome: Outcome) -> str:
    """Return, say, "41% fewer tokens, but 23% dearer: 9 cache breaks cost $3.10."."""
    now, today = outcome.totals, comparison.today.totals
    overflows = f" {plural(now.overflows, 'request')} would overflow the context window." * (
        now.overflows > 0
    )
    if now == today:
        return f"No change: {_why_idle(outcome) or 'this is what the log did'}.{overflows}"
    more = now.input_tokens / max(today.input_tokens, 1) - 1
    sentence = f"{percent(more)} {'more' if more > 0 else 'fewer'} tokens" if more else "the same tokens"
    if now.cost_usd is not None and today.cost_usd:
        ratio = now.cost_usd / today.cost_usd
        change = f"{percent(ratio - 1)} {'dearer' if ratio > 1 else 'cheaper'}"
        change = f"{ratio:.1f} times the cost" if ratio >= 2 else "the same cost" if ratio == 1 else change
        sentence += f", but {change}" if (more > 0) != (ratio > 1) else f" and {change}"
    if comparison.today is not comparison.off:
        sentence = f"against the log as recorded, {sentence}"
    reasons = ", and ".join(_spending(outcome)) or _why_changed_though_idle(comparison, outcome)
    return f"{sentence[0].upper()}{sentence[1:]}{': ' * bool(reasons)}{reasons}.{overflows}"


def _spending(outcome: Outcome) -> Iterator[str]:
    by_cause, summaries = outcome.tally.breaks_by_cause, outcome.tally.summaries
    breaks = by_cause.get("tool_clearing", Spend())
    if any(config.thinking for config in outcome.tally.configs):  # Otherwise it is the model's own default.
        breaks = breaks.plus(*by_cause.get("thinking_clearing", Spend()))
    for spend, events in (
        (breaks, plural(breaks.events, "cache break")),
        (summaries, plural(summaries.events, "summary", "summaries")),
    ):
        if spend.events:
            cost = f" cost{'s' * (spend.events == 1)} {dollars(spend.cost_usd)}"
            yield events + cost * (outcome.totals.cost_usd is not None)


def _why_changed_though_idle(comparison: Comparison, outcome: Outcome) -> str:
    if not (idle := _why_idle(outcome)):
        return ""
    added = outcome.totals.input_tokens - comparison.off.totals.input_tokens
    if not added or comparison.today is not comparison.off:
        return f'it is {"much " * bool(added)}the same as "off", since {idle}'
    return f"{idle}, but merely being set adds {added / outcome.totals.requests:,.0f} tokens a request"


def _why_idle(outcome: Outcome) -> str:
    """Return why nothing was edited, or "" if something was."""
    config, observed, peak = outcome.scenario.config, outcome.tally.observed, outcome.totals.peak_input_tokens
    if outcome.totals.compactions or (observed and (observed.clears or observed.thinking_drops)):
        return ""
    triggers = [edit.trigger for edit in (config.tools, config.compact) if edit] if config else []
    lowest = min((trigger.value * (trigger.type == "input_tokens") for trigger in triggers), default=0)
    if peak <= lowest:
        return f"the peak of {tokens(peak)} never reached the {tokens(lowest)} trigger"
    if observed and observed.cannot_compact and not (config and config.tools):
        return "the model does not support compaction"
    return "no edit ever fires" if any(outcome.tally.configs) else "the config has no edits"


def _losses(outcome: Outcome) -> Iterator[str]:
    loss, comebacks = outcome.tally.loss, outcome.tally.comebacks
    if loss.cleared_results:
        yield (
            f"{loss.cleared_results:,} of {plural(loss.results, 'tool result')} are cleared, "
            f"after {loss.mean_survival_requests:.0f} requests on average."
        )
    if loss.comebacks:
        examples = "; ".join(
            f"{back.tool} at request {back.back_at_request}, lost at {back.lost_at_request}"
            for back in comebacks[:3]
        )
        cost = (
            "" if loss.refetch_usd is None else f" Fetching them again would add {dollars(loss.refetch_usd)}."
        )
        yield f"The transcript comes back to {loss.comebacks:,} of them ({examples}).{cost}"
    if loss.summarised_tokens:
        cost = f" If {tokens(RETURN_TOKENS)} come back after each, that adds {dollars(loss.return_usd)}."
        yield f"{tokens(loss.summarised_tokens)} tokens of history pass through a summary." + cost * bool(
            loss.return_usd
        )


def _findings(comparison: Comparison, outcome: Outcome) -> list[Finding]:
    config, observed = outcome.scenario.config, outcome.tally.observed
    found = findings(observed, config, comparison.off.totals) if config and observed else []
    said = (*_IN_THE_VERDICT, "never-fires") if "never reached" in _why_idle(outcome) else _IN_THE_VERDICT
    return [finding for finding in found if finding.rule not in said]


def _doubts(outcome: Outcome) -> Iterator[str]:
    cost = outcome.totals.cost_usd
    for setting, totals in outcome.tally.rival_totals.items():
        if cost and totals.cost_usd and abs(totals.cost_usd / cost - 1) >= _WORTH_SAYING:
            reading = _RIVAL_READINGS[getattr(outcome.scenario.what_if.rules, setting)]
            yield f'If {reading}, "{outcome.name}" costs {dollars(totals.cost_usd)}.'


def _advice(comparison: Comparison, alternatives: list[Alternative]) -> str:
    """Return the one thing to do: fit the window first, then keep down the bill and the charge for loss."""
    today = comparison.today.totals
    options = [(outcome.name, outcome.totals, outcome.tally.loss) for outcome in comparison.outcomes]
    options += [(other.config.describe(), other.totals, other.loss) for other in alternatives]
    if today.cost_usd is None or any(totals.cost_usd is None for _, totals, _ in options):
        unpriced = plural(sum(map(math.isnan, comparison.today.costs_usd)), "transcript")
        return f"Only tokens can be compared: no price is known for {unpriced}. Try --model."
    name, best, loss = min(
        options, key=lambda o: (o[1].overflows, (o[1].cost_usd or 0) + (o[2].charge_usd or 0))
    )
    saved, charge = today.cost_usd - (best.cost_usd or 0), loss.charge_usd or 0
    least = _WORTH_SAYING * today.cost_usd
    if best.overflows < today.overflows:
        fits = "the fewest overflows" if best.overflows else "no overflow"
        advice = f'Of these, "{name}" is the cheapest with {fits}.'
    elif saved - charge <= least:
        keep = "Leave it off" if comparison.today is comparison.off else "Keep what you have"
        cheapest, lowest, _ = min(options, key=lambda option: option[1].cost_usd or 0)
        advice = f"{keep} rather than use any of these: none saves 1%."
        if (tempting := today.cost_usd - (lowest.cost_usd or 0)) > least:
            advice = (
                f'Nothing here beats "{comparison.today.name}": "{cheapest}" would save {dollars(tempting)}, '
                "but fetching back what it loses uses that up."
            )
    elif name == comparison.off.name:
        advice = f"Leave it off: that saves {dollars(saved)}."
    else:
        net = f" ({dollars(saved - charge)} after fetching back what is lost)" if charge else ""
        advice = f'The best here is "{name}", which saves {dollars(saved)}{net}.'
    return f"{advice} `ctxsim tune` searches further."


def _largest_thread(comparison: Comparison) -> tuple[str, ThreadResult, ThreadResult] | None:
    trace = max(comparison.detailed[0].traces, key=lambda trace: sum(call.billed for call in trace.calls))
    off, *others = (
        Result([trace], scenario.config_for(trace), scenario.what_if_for([trace]))
        for scenario in (outcome.scenario for outcome in (comparison.off, *comparison.candidates))
    )
    shrinks = (
        index for index, other in enumerate(others) if other.totals.input_tokens < off.totals.input_tokens
    )
    index = next(shrinks, 0)
    if off.totals.requests < 2:
        return None
    return comparison.candidates[index].name, off.threads[0], others[index].threads[0]
