"""Choose among scored candidates: the nearest to the limits, then the cheapest, then the plainest."""

from collections.abc import Iterable, Sequence

import numpy as np

from ctxsim.analysis.tune import scores as row
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.scores import objective
from ctxsim.analysis.tune.space import Candidate, Space
from ctxsim.trace.layout import Bools, Floats, Ints

# The share of the objective that a setting has to save. Clearing and a change of TTL count as two.
_WORTH_A_SETTING = 0.005
_UNSOUND_SETTINGS = 5  # What a config that `lint` warns of counts as, on top.
_MOST_CRAMPED = 0.1  # Of a config's compactions.
_FRONTIER_STEPS = {row.PEAK: 0.85, row.CHARGE: 0.5}
_FRONTIER_POINTS = 4  # For each of the two.


def excess(scores: Floats, limits: Limits) -> Floats:
    """Return how far each candidate is over the window, `max_peak` and `max_compactions`, in that order."""
    most = np.inf if limits.max_compactions is None else limits.max_compactions
    over = scores[row.PEAK] - (limits.max_peak or np.inf), scores[row.MOST_COMPACTIONS] - most
    return np.maximum([scores[row.OVERFLOWS], *over], 0)


def meets(scores: Floats, limits: Limits) -> Bools:
    """Say which candidates are within every limit."""
    return np.asarray(~excess(scores, limits).any(axis=0))


def least_over(excesses: Iterable[Floats | Bools], among: Ints) -> Ints:
    """Narrow `among` down to those that exceed each limit least, one limit after another."""
    for over in excesses if len(among) else ():
        among = among[over[among] == over[among].min()]
    return among


def handicaps(candidates: Sequence[Candidate], space: Space) -> Floats:
    """Return a factor for each objective, so that a setting that gains next to nothing is left out."""
    settings = [
        2 * (bool(c.cache) + bool(c.trigger)) + bool(c.thinking) + bool(c.compact_at) + c.inputs
        + (c.counts_uses + (len(c.exclude) > len(space.protected))) / 2
        + _UNSOUND_SETTINGS * space.is_unsound(c)
        for c in candidates
    ]  # fmt: skip
    return 1 + _WORTH_A_SETTING * np.array(settings, np.float64)


class Field:
    """Candidates with their scores on the same transcripts."""

    def __init__(self, candidates: list[Candidate], scores: Floats, space: Space) -> None:
        self.candidates, self.scores, self.space = candidates, scores, space
        self.handicap = handicaps(candidates, space)
        self.merits = objective(scores) * self.handicap
        self.allowed = np.array([space.allows(candidate) for candidate in candidates], np.bool_)
        self.compacts = np.array([candidate.compact_at > 0 for candidate in candidates], np.bool_)
        self.clears = np.array([candidate.trigger > 0 for candidate in candidates], np.bool_)
        self.shortens = np.array([space.shortens_ttl(candidate) for candidate in candidates], np.bool_)

    def on_short_ttl(self, compacting: Sequence[bool]) -> Bools:
        """Say which candidates shorten the TTL, among those that compact (True) or do not (False)."""
        return self.shortens & np.isin(self.compacts, compacting)

    def rank(self, among: Bools, scores: Floats | None = None) -> Ints:
        """Return those of `among` that come nearest to the limits, best first."""
        scores = self.scores if scores is None else scores
        # Near base + summary + what comes back, real compactions follow each other faster than replayed.
        cramped = scores[row.CRAMPED] > _MOST_CRAMPED * scores[row.COMPACTIONS]
        left = least_over([*excess(scores, self.space.limits), cramped], np.flatnonzero(among))
        return left[np.argsort((objective(scores) * self.handicap)[left], kind="stable")]

    def best(self, among: Bools) -> Candidate | None:
        """Return the first of `rank`, if there is any."""
        ranked = self.rank(among)
        return self.candidates[ranked[0]] if len(ranked) else None

    def frontier(self) -> list[Candidate]:
        """Return the cheapest allowed configs for ever lower peaks, and for ever smaller losses."""
        scores = self.scores
        fits = self.allowed & (scores[row.OVERFLOWS] == scores[row.OVERFLOWS, self.allowed].min())
        order = np.flatnonzero(fits)[np.argsort((scores[row.COST] * self.handicap)[fits], kind="stable")]
        points: list[int] = []
        for axis, step in _FRONTIER_STEPS.items():
            stairs, left = [], order
            while len(left):
                stairs.append(int(left[0]))
                left = left[scores[axis, left] < step * scores[axis, left[0]]]
            points += [stairs[round(at)] for at in np.linspace(0, len(stairs) - 1, _FRONTIER_POINTS)]
        return [self.candidates[point] for point in dict.fromkeys(points)]
