"""Search a sample of the transcripts in three passes: coarse, fine, and the leaders under stress."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.tune.choose import Field, excess, least_over, meets
from ctxsim.analysis.tune.holdout import hold_out, unproven_ttl
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.results import HeldOut
from ctxsim.analysis.tune.scores import CLEARED, COMPACTIONS, Trial, combine, weighted
from ctxsim.analysis.tune.space import Candidate, Relaxation, Space
from ctxsim.analysis.tune.stress import Stress, Stressed
from ctxsim.analysis.tune.survey import Survey
from ctxsim.config import WhatIf
from ctxsim.trace.layout import Bools, Floats
from ctxsim.trace.model import Trace

_OPTIONS = ("cache", "thinking", "counts_uses", "exclude", "inputs")
_STRESSED_FAMILIES = 2
_STRESSED_OF_A_FAMILY = 100
_STRESSED_WITHIN = 1.25  # Of the leader's objective.
_A_TIE = 1.001


class Found(NamedTuple):
    """The candidates that a tuning reports on."""

    space: Space  # Its limits hold `compact_from` as `max_peak` has lowered it.
    pick: Candidate
    pick_meets_limits: bool  # On the sample.
    without_compaction: Candidate
    clearing: Candidate | None  # The pick if it clears, or else the best that does.
    compacting: Candidate | None
    bolder: list[tuple[Relaxation, Candidate]]
    frontier: list[Candidate]
    stressed: Stressed
    pick_stressed: int
    held_out: HeldOut | None
    weighed: int


class Search:
    """One search, on the transcripts that have a weight."""

    def __init__(self, fleet: Fleet, survey: Survey, weights: Floats, what_if: WhatIf) -> None:
        self.fleet, self.survey, self.weights, self.what_if = fleet, survey, weights, what_if

    def run(self, limits: Limits) -> Found:
        """Return the best candidates within `limits`."""
        space = Space(self.survey.facts, limits, self.what_if)
        coarse = space.coarse()
        by_transcript = list(self._score(Trial(coarse, self.what_if), "Trying the options"))
        field = self._make_room(Field(coarse, combine(by_transcript), space))
        held_out = hold_out(field, by_transcript, (self.survey.off_usd * self.weights)[self.weights > 0])
        unproven = unproven_ttl(field, by_transcript)
        del by_transcript
        field.allowed &= ~field.on_short_ttl(unproven)
        field, bolder, weighed = self._refine(field)
        barred = field.allowed & field.on_short_ttl(unproven)
        field.allowed &= ~barred
        if tempting := field.best(barred):
            bolder.append((Relaxation("--cache 5m", "runs with pauses pay more", [tempting]), tempting))

        groups = field.allowed, field.allowed & ~field.compacts
        shortlists = [_shortlist(field, among) for among in groups]
        finalists = list(dict.fromkeys(index for shortlist in shortlists for index in shortlist))
        stress = Stress([field.candidates[index] for index in finalists], self.what_if)
        stressed = Stressed(combine(self._score(stress, "Testing the leaders")), len(finalists), limits)
        merit = dict(zip(finalists, (stressed.merit() * field.handicap[finalists]).tolist(), strict=True))
        pick, plain = (_winner(field, shortlist, merit) for shortlist in shortlists)
        chosen = field.candidates[pick]
        clearing = next((field.candidates[i] for i in (pick, plain) if field.clears[i]), None)
        return Found(
            field.space,
            chosen,
            bool(meets(field.scores, limits)[pick]),
            field.candidates[plain],
            clearing or field.best(groups[1] & (field.scores[CLEARED] > 0)),
            field.best(field.allowed & field.compacts & ~field.clears & (field.scores[COMPACTIONS] > 0)),
            bolder,
            field.frontier(),
            stressed,
            finalists.index(pick),
            held_out,
            weighed,
        )

    def _score(self, job: Callable[[list[Trace]], Floats], label: str) -> Iterator[Floats]:
        """Yield the weighted scores of each transcript of the sample."""
        sources = self.survey.sources
        wanted = frozenset(sources[index] for index in np.flatnonzero(self.weights))
        results = self.fleet.map(job, label, again=True, only=wanted)
        weights = (weight for source, weight in zip(sources, self.weights, strict=True) if source in wanted)
        return (weighted(scores, w) for (_, scores), w in zip(results, weights, strict=True) if w)

    def _make_room(self, field: Field) -> Field:
        """Allow compaction before 150k if nothing else meets `max_peak`, and only as early as that takes."""
        limits = field.space.limits
        if not limits.may_compact_earlier:
            return field
        nearest = least_over(excess(field.scores, limits)[:2], np.arange(len(field.candidates)))
        if field.allowed[nearest].any():
            return field
        latest = max(field.candidates[index].compact_at for index in nearest)
        space = Space(self.survey.facts, msgspec.structs.replace(limits, compact_from=latest), self.what_if)
        return Field(field.candidates, field.scores, space)

    def _refine(self, coarse: Field) -> tuple[Field, list[tuple[Relaxation, Candidate]], int]:
        """Fill in the leading families, and try what bolder flags would allow."""
        space = coarse.space
        families = _leading_families(coarse)
        known = set(coarse.candidates)
        fine = list(dict.fromkeys(c for family in families for c in space.fine(family) if c not in known))
        relaxations = [relaxation for relaxation in space.relaxations(families[0]) if relaxation.candidates]
        listed = fine + [candidate for relaxation in relaxations for candidate in relaxation.candidates]
        if not listed:
            return coarse, [], len(known)
        scores = combine(self._score(Trial(listed, self.what_if), "Searching thresholds"))
        bolder, start = [], len(fine)
        for relaxation in relaxations:
            stop = start + len(relaxation.candidates)
            ranked = Field(relaxation.candidates, scores[:, start:stop], space).rank(
                np.ones(stop - start, bool)
            )
            bolder.append((relaxation, relaxation.candidates[ranked[0]]))
            start = stop
        both = np.concatenate((coarse.scores, scores[:, : len(fine)]), axis=1)
        return Field(coarse.candidates + fine, both, space), bolder, len(known.union(listed))


def _leading_families(field: Field) -> list[Candidate]:
    """Return the families to fill in: clearing on top of compaction if there is any, and clearing alone."""
    plain = field.space.plain
    alone = plain._replace(**_gains(field, field.allowed & field.clears & ~field.compacts))
    if not (stacked := field.best(field.allowed & field.clears & field.compacts)):
        return [alone]
    # What holds for the whole request is taken from compaction alone, where no limit can force it.
    columns = np.flatnonzero(field.allowed & field.compacts & ~field.clears)
    compacting = field.candidates[columns[field.merits[columns].argmin()]]
    families = [stacked._replace(cache=compacting.cache, thinking=compacting.thinking), alone]
    leader = field.best(field.allowed)
    return families if leader and leader.compact_at else families[::-1]


def _gains(field: Field, among: Bools) -> dict[str, Any]:
    """Put together the best value of each option, since the coarse pass tried them one at a time."""
    plain = field.space.plain
    gains: dict[str, Any] = {}
    for candidate in (field.candidates[index] for index in field.rank(among)):
        changed = {
            name: value for name in _OPTIONS if (value := getattr(candidate, name)) != getattr(plain, name)
        }
        if not changed:
            break  # All that follow do worse than the plain family.
        gains = changed | gains
    return gains


def _shortlist(field: Field, among: Bools) -> list[int]:
    """Return the leaders of the leading families, and the best config that does not clear."""
    ranked = field.rank(among)
    merits = field.merits[ranked]
    families: dict[Candidate, list[int]] = {}
    for index in ranked[merits <= _STRESSED_WITHIN * merits[0]].tolist():
        family = field.candidates[index].family
        if family in families or len(families) < _STRESSED_FAMILIES:
            families.setdefault(family, []).append(index)
    leaders = [index for members in families.values() for index in members[:_STRESSED_OF_A_FAMILY]]
    return [*leaders, *ranked[~field.clears[ranked]][:1].tolist()]


def _winner(field: Field, shortlist: list[int], merit: dict[int, float]) -> int:
    """Of the configs that tie for the best, the one that starts latest disturbs other runs least."""

    def patience(index: int) -> tuple[int, ...]:
        candidate = field.candidates[index]
        return candidate.compact_at, candidate.keep, candidate.at_least, candidate.trigger

    best = min(shortlist, key=merit.__getitem__)
    family = field.candidates[best].family
    tied = (index for index in shortlist if merit[index] <= _A_TIE * merit[best])
    return max((index for index in tied if field.candidates[index].family == family), key=patience)
