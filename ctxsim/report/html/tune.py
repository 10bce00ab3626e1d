"""The report of `tune`."""

import json

from ctxsim.analysis.closeup import costliest_threads, look_closer
from ctxsim.analysis.compare import compare_with_off
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.scenarios import AS_RECORDED, Scenario
from ctxsim.analysis.tune.results import Outcome, Tuning
from ctxsim.analysis.tune.scores import with_cache
from ctxsim.config import OFF, WhatIf, parse_config
from ctxsim.config.schema import short_amount
from ctxsim.files import StrPath
from ctxsim.report.html.detail import lay_out_threads
from ctxsim.report.html.names import Names
from ctxsim.report.html.overview import Card, cost_ratio, fills, lay_out_fleet, scope
from ctxsim.report.html.page import write_page
from ctxsim.report.tune import CACHE_CONTROL, bolder, brief, evidence, format_config, kind, losses


def write_tuning(path: StrPath, tuning: Tuning, fleet: Fleet, what_if: WhatIf, *, include_text: bool) -> None:
    """Write the report. The pick is replayed on `fleet` once more, for what it does to each transcript."""
    pick, named = tuning.recommended, _named(tuning)
    scenarios = [Scenario("off", OFF, what_if.for_off())]
    scenarios += [
        Scenario(name, parse_config(one.config), with_cache(what_if, one.cache))
        for name, one in named.items()
        if one is pick or one in tuning.runners_up
    ]
    comparison = compare_with_off(fleet, scenarios)
    names = Names(comparison.sources, in_full=include_text)
    closeups = look_closer(costliest_threads(comparison))
    frontier = [_card(brief(point), point, pick) for point in tuning.frontier]
    data = {
        "threads": lay_out_threads(closeups, names, include_text=include_text, format=fleet.format),
        "fleets": [lay_out_fleet(comparison, names, closeups)],
        "grid": _grid(tuning),
        "frontier": [
            {"peak": p.totals.peak_input_tokens, "ratio": p.cost_vs_off, "allowed": p.meets_limits}
            | {"pick": card.chosen}
            for p, card in zip(tuning.frontier, frontier, strict=True)
        ],
    }
    write_page(
        path,
        "tune.html",
        names,
        data,
        scope=scope(comparison, names),
        tuning=tuning,
        cards=_cards(tuning, named),
        frontier=frontier,
        config_lines=format_config(pick.config).split("\n") if pick.config else [],
        betas=json.dumps(pick.betas),
        cache_control=pick.cache and CACHE_CONTROL[pick.cache],
        notes={
            "What the agent loses": list(losses(tuning)),
            "How far to trust it": list(evidence(tuning)),
            "Bolder configs": list(bolder(tuning)),
        },
        fills=fills(comparison.breakdown),
        assumptions=tuning.assumptions,
        warnings=tuning.warnings,
        include_text=include_text,
    )


def _named(tuning: Tuning) -> dict[str, Outcome]:
    """Return the configs to set beside "off"."""
    pick = tuning.recommended
    named = {
        "nearest" if tuning.unmet else "pick": pick if pick != tuning.off else None,
        "no compaction": tuning.without_compaction,
        "cache alone": tuning.cache_alone,
        "on the server": tuning.replacement,
        **{kind(other): other for other in tuning.runners_up},
    }
    return {name: one for name, one in named.items() if one}


def _card(name: str, outcome: Outcome, pick: Outcome) -> Card:
    note = brief(outcome) * (brief(outcome) != name) + " (over the limits)" * (not outcome.meets_limits)
    return Card(name, note, outcome.totals, outcome.loss, outcome.cost_vs_off, outcome.name == pick.name)


def _cards(tuning: Tuning, named: dict[str, Outcome]) -> list[Card]:
    pick, off = tuning.recommended, tuning.off
    made = [Card("off", "no editing", off.totals, off.loss, None, pick == off)]
    made += [_card(name, one, pick)._replace(chosen=one is pick) for name, one in named.items()]
    if today := tuning.as_recorded:
        made.append(Card(AS_RECORDED, "what the logs paid", today, None, cost_ratio(today, off.totals)))
    return made


def _grid(tuning: Tuning) -> dict[str, object] | None:
    if not (grid := tuning.grid):
        return None
    return {
        "unit": "tool uses" if grid.trigger_type == "tool_uses" else "tokens",
        "triggers": list(map(short_amount, grid.triggers)),
        "amounts": [short_amount(amount) if amount else "unset" for amount in grid.clear_at_least],
        "ratios": grid.cost_vs_off,
        "centre": grid.centre,
    }
