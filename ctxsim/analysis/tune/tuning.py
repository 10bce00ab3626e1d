"""Run the passes of a tuning in order, and put what they find into a `Tuning`."""

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from ctxsim.analysis import loss
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.lint.run import transcript_warnings
from ctxsim.analysis.lint.subject import read_subject
from ctxsim.analysis.tune import scores as row
from ctxsim.analysis.tune.choose import excess
from ctxsim.analysis.tune.confirm import Confirm, Confirmed
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.results import Bolder, BreakEven, Exclusion, Floor, Grid, Outcome, Spread, Tuning
from ctxsim.analysis.tune.search import Found, Search
from ctxsim.analysis.tune.space import Candidate, Space, around
from ctxsim.analysis.tune.survey import Survey, survey_transcript
from ctxsim.analysis.tune.verdict import list_assumptions, list_warnings, name_unmet, word_verdict
from ctxsim.config import WhatIf
from ctxsim.config.schema import short_amount

_SEARCHES = 3
_ADDED_TO_SAMPLE = 50
_WORTH_LISTING = 0.99  # Of the pick's objective.
_DEARER = 1.01
_GRID_REACH = 4


def tune_fleet(fleet: Fleet, limits: Limits, what_if: WhatIf) -> Tuning:
    """Return the best config for the transcripts of `fleet`, and the trade-offs around it."""
    survey = Survey(fleet.map(partial(survey_transcript, what_if), "Reading", again=True))
    hardest: list[int] = []
    for _ in range(_SEARCHES):
        weights = survey.sample(hardest)
        found = Search(fleet, survey, weights, what_if).run(limits)
        confirmed = _confirm(fleet, found, what_if)
        if not (found.pick_meets_limits and confirmed.pick_excess.any()):
            break
        # The pick breaks a limit outside the sample: search again with those transcripts in it.
        worst = np.argsort(-confirmed.pick_excess, kind="stable")[:_ADDED_TO_SAMPLE]
        hardest += worst[confirmed.pick_excess[worst] > 0].tolist()

    pick, off, edits = confirmed.outcome(found.pick), confirmed.off(), bool(found.pick.config)
    if not (edits or found.pick.cache or what_if == what_if.for_off()):
        pick = msgspec.structs.replace(pick, name="no edits")
    bolder = sorted(_bolder(found, confirmed), key=lambda one: one.outcome.objective_vs_off)
    cache_alone = confirmed.outcome(Candidate(found.pick.cache)) if edits and found.pick.cache else None
    unedited = cache_alone if cache_alone and cache_alone.cost_vs_off < 1 else off
    linted = transcript_warnings(read_subject(found.pick.config), None, confirmed.total.observed, off.totals)
    notes = [*fleet.warnings, *confirmed.total.warnings]
    tuning = Tuning(
        verdict="",
        recommended=pick,
        off=off,
        frontier=_frontier(found, confirmed),
        unmet=name_unmet(pick, bolder, limits),
        as_recorded=survey.today if survey.facts.edited else None,
        without_compaction=confirmed.outcome(found.without_compaction) if found.pick.compact_at else None,
        cache_alone=cache_alone,
        replacement=confirmed.on_server(what_if),
        runners_up=[] if edits else _runners_up(found, confirmed, pick),
        bolder=bolder,
        exclusions=list(_exclusions(found.space, found.pick)),
        break_even=_break_even(pick, unedited),
        stability=found.stressed.stability(found.pick_stressed, pick.cost_vs_off) if edits else None,
        held_out=found.held_out,
        spread=_spread(survey, confirmed),
        floor=_floor(found, confirmed, what_if),
        grid=_grid(found, confirmed),
        configs_weighed=found.weighed,
        transcripts=len(weights),
        searched_transcripts=int(np.count_nonzero(weights)),
        cannot_compact=sorted(survey.facts.cannot_compact) if found.pick.compact_at else [],
        warnings=list_warnings(notes, found, limits, linted),
        assumptions=list_assumptions(list(confirmed.total.assumptions), found, off),
    )
    return msgspec.structs.replace(tuning, verdict=word_verdict(tuning, survey.facts, what_if))


def _confirm(fleet: Fleet, found: Found, what_if: WhatIf) -> Confirmed:
    shown = [found.pick, found.without_compaction, found.clearing, found.compacting, *found.frontier]
    shown += [Candidate(found.pick.cache), *(candidate for _, candidate in found.bolder)]
    shown += [cell for cells in _cells(found) for cell in cells]
    candidates = list(dict.fromkeys(candidate for candidate in shown if candidate is not None))
    job = Confirm(candidates, None if what_if.client_compact_at else found.clearing, what_if)
    measured = (one for _, one in fleet.map(job, "Confirming", again=True))
    return Confirmed(candidates, measured, found.space.limits)


def _runners_up(found: Found, confirmed: Confirmed, pick: Outcome) -> list[Outcome]:
    """Return the best configs that edit. Behind the SDK's compaction, some never get the chance."""
    others = (confirmed.outcome(other) for other in (found.clearing, found.compacting) if other)
    return [
        one for one in others if one.loss.cleared_results or one.totals.compactions != pick.totals.compactions
    ]


def _cells(found: Found) -> list[list[Candidate]]:
    """Return the configs of the grid."""
    if not (centre := found.clearing):
        return []
    triggers = around(found.space.triggers(centre.counts_uses), centre.trigger, _GRID_REACH)
    amounts = sorted({0, *around(found.space.at_least, centre.at_least, _GRID_REACH)})
    return [[centre._replace(trigger=at, at_least=least) for at in triggers] for least in amounts]


def _grid(found: Found, confirmed: Confirmed) -> Grid | None:
    if not (centre := found.clearing):
        return None
    cells = _cells(found)
    triggers, amounts = [cell.trigger for cell in cells[0]], [line[0].at_least for line in cells]
    return Grid(
        confirmed.outcome(centre).name,
        "tool_uses" if centre.counts_uses else "input_tokens",
        triggers,
        amounts,
        [[confirmed.cost_vs_off(cell) for cell in line] for line in cells],
        (amounts.index(centre.at_least), triggers.index(centre.trigger)),
    )


def _frontier(found: Found, confirmed: Confirmed) -> list[Outcome]:
    """Return the pick, and the other points that none beats on bill, peak and loss together."""
    points = list(dict.fromkeys([found.pick, *found.frontier]))
    columns = [confirmed.columns[point] for point in points]
    figures = confirmed.total.scores[[row.COST, row.PEAK, row.CHARGE]][:, columns].T
    kept = [0]
    for index in np.lexsort(figures.T[::-1]).tolist():
        if not (figures[kept] <= figures[index] * _DEARER).all(axis=1).any():
            kept.append(index)
    return sorted((confirmed.outcome(points[index]) for index in kept), key=lambda point: point.cost_vs_off)


def _bolder(found: Found, confirmed: Confirmed) -> Iterator[Bolder]:
    def standing(candidate: Candidate, factor: float) -> list[float]:
        scores = confirmed.total.scores[:, confirmed.columns[candidate]]
        return [*excess(scores, confirmed.limits).tolist(), float(row.objective(scores)) * factor]

    pick = confirmed.outcome(found.pick)
    for relaxation, candidate in found.bolder:
        tempts = confirmed.cost_vs_off(candidate) < pick.cost_vs_off or not pick.meets_limits
        if tempts and standing(candidate, 1) < standing(found.pick, _WORTH_LISTING):
            flag = relaxation.flag.format(compact_at=short_amount(candidate.compact_at), keep=candidate.keep)
            yield Bolder(flag, relaxation.risk, confirmed.outcome(candidate))


def _exclusions(space: Space, pick: Candidate) -> Iterator[Exclusion]:
    facts = space.facts
    for tool in dict.fromkeys([*space.limits.protect, *space.named, *space.suggested]):
        counts = facts.results[tool], facts.revisited[tool], tool in pick.exclude
        if tool in space.limits.protect:
            yield Exclusion(tool, "asked", *counts)
        else:
            yield Exclusion(tool, "protected" if tool in space.named else "revisited", *counts)


def _break_even(pick: Outcome, off: Outcome) -> BreakEven:
    """Each figure holds the other charge as it is."""
    lost = pick.loss
    if pick.totals.cost_usd is None or off.totals.cost_usd is None or pick.cost_vs_off >= off.cost_vs_off:
        return BreakEven(None, None)
    saving = off.totals.cost_usd - pick.totals.cost_usd
    refetch, returning = lost.refetch_usd or 0.0, lost.return_usd or 0.0
    return BreakEven(
        max(saving - returning, 0) / lost.refetch_all_usd if lost.refetch_all_usd else None,
        round(loss.RETURN_TOKENS * max(saving - refetch, 0) / returning) if returning else None,
    )


def _spread(survey: Survey, confirmed: Confirmed) -> Spread | None:
    pick, off = confirmed.pick_usd, confirmed.off_usd
    if len(off) < 2:
        return None
    shares = np.divide(pick, off, out=np.ones(len(off)), where=off > 0)
    worst = int(shares.argmax())
    extra = float(pick[worst] - off[worst]) if confirmed.priced else None
    dearer = int(np.count_nonzero(shares > _DEARER))
    return Spread(float(np.median(shares)), dearer, survey.sources[worst], float(shares[worst]), extra)


def _floor(found: Found, confirmed: Confirmed, what_if: WhatIf) -> Floor | None:
    if not found.clearing or what_if.client_compact_at:
        return None
    usd, exact = confirmed.floor_usd, confirmed.total.floor_is_exact
    return Floor(found.clearing.keep, usd if confirmed.priced else None, confirmed.share(usd), exact)
