"""Put a tuning into words: the answer, the limit that binds, and what it takes for granted."""

from collections.abc import Iterable

from ctxsim.analysis.lint import Finding
from ctxsim.analysis.loss import REFETCH_ASSUMPTION, RETURN_ASSUMPTION
from ctxsim.analysis.scenarios import describe_what_if
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.results import Bolder, Outcome, Tuning, Unmet
from ctxsim.analysis.tune.search import Found
from ctxsim.analysis.tune.survey import Facts
from ctxsim.analysis.words import dollars, percent, plural, tokens
from ctxsim.config import ClearToolUses, WhatIf
from ctxsim.config.schema import short_amount

_SAME = 0.005  # A smaller difference is not worth a word.
_TTL_WORDS = {"5m": "5 minutes", "1h": "an hour"}
# Rules of `lint` that the report says in its own words, or that the user's flags have overruled.
_SAID_ELSEWHERE = frozenset(
    {"dearer-than-off", "overflow", "transcript-model-unsupported", "unknown-tool", "never-fires"}
    | {"protected-cleared", "memory-not-excluded"}
)


def word_verdict(tuning: Tuning, facts: Facts, what_if: WhatIf) -> str:
    """Return the answer in a few sentences."""
    pick, off = tuning.recommended, tuning.off
    if tuning.unmet:
        sentences = [tuning.unmet.message]
    elif pick.config:
        sentences = [f"Use this config: {pick.name}.", _bill(pick, off), _why_dearer(pick, off)]
    elif pick.cache:
        sentences = [f"Leave editing off, and cache for {_TTL_WORDS[pick.cache]}.", _bill(pick, off)]
    else:
        lead = "Add no edits to the SDK's compaction." if what_if.client_compact_at else "Leave it off."
        sentences = [lead, _bill(pick, off) * (what_if != what_if.for_off()), _why_off(tuning, facts)]
    if pick.config and tuning.cache_alone and not tuning.unmet:
        sentences.append(_cache_alone(tuning.cache_alone))
    if pick.config and off.meets_limits and tuning.held_out and tuning.held_out.interval[1] >= 1:
        sentences.append("The saving may not hold on other runs: tune on more transcripts first.")
    if described := describe_what_if(what_if):
        sentences.append(f"All is replayed {described}.")
    if what_if.client_compact_at:
        sentences.append(f'The SDK compacts at {tokens(what_if.client_compact_at)} in all but "off".')
    if server := tuning.replacement:
        sentences.append(
            f'In its place, "{server.name}" on the server costs {server.cost_vs_off:.2f} of off.'
        )
    if not tuning.unmet:
        sentences.append(_against_today(tuning))
    return " ".join(filter(None, sentences))


def _bill(pick: Outcome, off: Outcome) -> str:
    change = pick.cost_vs_off - 1
    if abs(change) < _SAME:
        return "The bill stays about the same."
    moves = f"The bill {'falls' if change < 0 else 'rises'} by {percent(change)}"
    if off.totals.cost_usd is None:
        return f"{moves}, at the prices of the nearest known models."
    before, after = dollars(off.totals.cost_usd), dollars(pick.totals.cost_usd)
    return f"{moves}, from {before} with no editing{f' to {after}' * (after != before)}."


def _cache_alone(alone: Outcome) -> str:
    saving = 1 - alone.cost_vs_off
    return f"The {alone.cache} cache alone saves {percent(saving)}." if saving >= _SAME else ""


def _why_dearer(pick: Outcome, off: Outcome) -> str:
    if off.totals.overflows:
        return f"With no editing, {plural(off.totals.overflows, 'request')} would overflow the window."
    if pick.objective_vs_off > 1 and not off.meets_limits:
        peaks = tokens(off.totals.peak_input_tokens), tokens(pick.totals.peak_input_tokens)
        price = "That is" if pick.cost_vs_off > 1 else "What it loses costs more than that, which is"
        return "{} the price of bringing the peak down from {} to {}.".format(price, *peaks)
    return ""


def _why_off(tuning: Tuning, facts: Facts) -> str:
    pick = tuning.recommended  # It is not "off" if there are what-ifs that manage context.
    peak, default = pick.totals.peak_input_tokens, ClearToolUses().trigger.value
    if not (tuning.runners_up or tuning.replacement):
        return f"Prompts peak at {tokens(peak)} tokens, and there is nothing that a safe config would remove."
    best = min(tuning.runners_up, key=lambda outcome: outcome.objective_vs_off, default=pick)
    saving, net = pick.cost_vs_off - best.cost_vs_off, pick.objective_vs_off - best.objective_vs_off
    if saving <= 0:
        further = " further" * (pick.cost_vs_off < 1)
        reason = (
            f"No config within the limits lowers the bill{further} by enough to cover its loss and its risk."
        )
    else:
        doubt = "fetching again what it removes" if 2 * net < saving else "a small error in the replay"
        reason = f"The best config saves {percent(saving / pick.cost_vs_off)}, which {doubt} could undo."
    if facts.peak_tokens <= default:
        reason += (
            f" Prompts peak at {tokens(peak)} tokens, so the default {tokens(default)} trigger never fires."
        )
    return reason


def _against_today(tuning: Tuning) -> str:
    cost, today = tuning.recommended.totals.cost_usd, tuning.as_recorded and tuning.as_recorded.cost_usd
    if cost is None or not today:
        return ""
    change, paid = cost / today - 1, f"the {dollars(today)} that the logs paid with their own editing"
    if abs(change) < _SAME:
        return f"It comes to about {paid}."
    if change < 0:
        return f"It comes to {percent(change)} less than {paid}."
    return f"But it comes to {percent(change)} more than {paid}: on cost alone, keep what you have."


def name_unmet(nearest: Outcome, bolder: list[Bolder], limits: Limits) -> Unmet | None:
    """Say which limit binds, what the nearest config reaches, and which flag would help."""
    if nearest.meets_limits:
        return None
    flags = [one.flag for one in bolder if one.outcome.meets_limits]
    advice = f" With {' or '.join(flags)} there is one." if flags else ""
    if not (flags or limits.compaction):
        advice = " Allowing compaction may help."
    peak, lead = nearest.totals.peak_input_tokens, f"The nearest ({nearest.name})"
    if overflows := nearest.totals.overflows:
        message = f"No config fits the context window. {lead} overflows it on {plural(overflows, 'request')}."
        return Unmet("window", message + advice)
    if limits.max_peak and peak > limits.max_peak:
        message = (
            f"No config meets --max-peak {short_amount(limits.max_peak)}. {lead} peaks at {peak:,} tokens."
        )
        return Unmet("max_peak", message + advice)
    other = f"under --max-peak {short_amount(limits.max_peak)}" if limits.max_peak else "inside the window"
    message = (
        f"No config meets --max-compactions {limits.max_compactions} and stays {other}. "
        f"{lead} needs {plural(nearest.most_compactions, 'compaction')} in one thread."
    )
    return Unmet("max_compactions", message + advice)


def list_warnings(of_replay: list[str], found: Found, limits: Limits, linted: Iterable[Finding]) -> list[str]:
    """Return the replay's warnings, those about the limits, and what `lint` has against the pick."""
    seen = found.space.facts.results
    warnings = list(of_replay)
    for tool in (tool for tool in limits.protect if not seen[tool]):
        meant = next((f" Did you mean {name}?" for name in seen if name.lower() == tool.lower()), "")
        warnings.append(f"--protect {tool} matches no tool in these transcripts.{meant}")
    if not found.pick_meets_limits:
        return list(dict.fromkeys(warnings))
    for finding in (finding for finding in linted if finding.rule not in _SAID_ELSEWHERE):
        cause = finding.message.rpartition(". ")[0]
        warnings.append(f"The pick is the best here, but `ctxsim lint` reports {finding.rule}. {cause}.")
    if 0 < found.pick.compact_at < limits.earliest_compaction:
        default = short_amount(limits.earliest_compaction)
        warnings.append(
            f"--max-peak needs compaction before {default}. To rule that out, give --compact-from {default}."
        )
    return list(dict.fromkeys(warnings))


def list_assumptions(of_replay: list[str], found: Found, off: Outcome) -> list[str]:
    """Return the replay's assumptions, and those of the objective."""
    notes = {
        "The agent makes the same calls under every config. A replay cannot predict answer quality.": True,
        REFETCH_ASSUMPTION: found.clearing,
        RETURN_ASSUMPTION: found.pick.compact_at or found.compacting,
        "Unpriced models are ranked at the prices of the nearest known model.": off.totals.cost_usd is None,
        "The thinking edit needs `thinking` to be on in every request that carries it.": found.pick.thinking,
    }
    return [*(note for note, holds in notes.items() if holds), *of_replay]
