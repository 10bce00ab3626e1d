"""Judge the search on transcripts that it has not seen, by cross-validation and resampling."""

import numpy as np

from ctxsim.analysis.tune.choose import Field, meets
from ctxsim.analysis.tune.results import HeldOut
from ctxsim.analysis.tune.scores import COST, combine, objective
from ctxsim.trace.layout import Floats, Ints

_FOLDS = 10
_RESAMPLES = 1000
_INTERVAL = (0.05, 0.95)


def hold_out(field: Field, by_transcript: list[Floats], off_usd: Floats) -> HeldOut | None:
    """Bill each fold under the candidate that the other folds choose. Scores and `off_usd` are weighted."""
    count = len(by_transcript)
    if count < 2 or not off_usd.all():
        return None
    folds = min(_FOLDS, count)
    picks = []
    for fold in range(folds):
        seen = [scores for index, scores in enumerate(by_transcript) if index % folds != fold]
        among = field.allowed & ~field.on_short_ttl(unproven_ttl(field, seen))
        picks.append(field.rank(among, combine(seen))[0])
    unseen = np.array([scores[:, picks[index % folds]] for index, scores in enumerate(by_transcript)]).T
    drawn = _resample(count)
    low, high = np.quantile(unseen[COST][drawn].sum(axis=1) / off_usd[drawn].sum(axis=1), _INTERVAL).tolist()
    over = int(np.count_nonzero(~meets(unseen, field.space.limits)))
    return HeldOut(count, folds, float(unseen[COST].sum() / off_usd.sum()), (low, high), over)


def unproven_ttl(field: Field, by_transcript: list[Floats]) -> list[bool]:
    """Return where a shorter TTL may not pay on other transcripts: with compaction (True), or without.

    It saves a little on every write, and loses the whole prefix at each pause. So one long run without
    pauses can make it look good, and it has to win on nearly every resample of the runs that it changes.
    """
    unproven, scores = [], combine(by_transcript)
    for compacting in (False, True):
        for short in field.rank(field.allowed & field.on_short_ttl([compacting]), scores)[:1]:
            long = field.candidates.index(field.candidates[short]._replace(cache=None))
            extra = np.array([objective(one[:, short]) - objective(one[:, long]) for one in by_transcript])
            extra = extra[~np.isclose(extra, 0)]
            if len(extra) > 1 and np.quantile(extra[_resample(len(extra))].sum(axis=1), _INTERVAL[1]) >= 0:
                unproven.append(compacting)
    return unproven


def _resample(count: int) -> Ints:
    return np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
