"""Try the leading candidates with sizes 5% off and under the rival readings of the uncertain rules."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ctxsim.analysis.tune import scores as row
from ctxsim.analysis.tune.choose import meets
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.results import Stability
from ctxsim.analysis.tune.scores import Trial, objective
from ctxsim.analysis.tune.space import Candidate
from ctxsim.config import Rules, WhatIf
from ctxsim.trace.layout import Bools, Floats
from ctxsim.trace.model import Trace

SIZE_FACTORS = (1.0, 0.95, 1.05)
_FRAGILE = 1.015  # The handicap of a config that breaks a limit under stress.


class Stress:
    """A job whose scores hold the candidates once for each size, and then for each rival reading."""

    def __init__(self, candidates: Sequence[Candidate], what_if: WhatIf) -> None:
        self.count = len(candidates)
        self.trials = [Trial([c.for_sizes(factor) for factor in SIZE_FACTORS for c in candidates], what_if)]
        if any(candidate.trigger for candidate in candidates):  # The rivals are all about clearing.
            rivals = (msgspec.structs.replace(what_if, rules=rules) for rules in _rivals(what_if.rules))
            self.trials += [Trial(candidates, rival) for rival in rivals]

    def __call__(self, traces: list[Trace]) -> Floats:
        """Return the scores of one transcript."""
        return np.concatenate([trial(traces) for trial in self.trials], axis=1)


class Stressed:
    """The scores of a `Stress`, by row, then variant, then candidate."""

    def __init__(self, scores: Floats, count: int, limits: Limits) -> None:
        self.scores = scores.reshape(len(scores), -1, count).copy()
        # The thresholds were scaled in place of the sizes, so the peaks still have to be.
        self.scores[[row.PEAK, row.WINDOW_SHARE], : len(SIZE_FACTORS)] *= np.array(SIZE_FACTORS)[:, None]
        within = meets(self.scores, limits) & (self.scores[row.WINDOW_SHARE] <= 1)
        self.holds: Bools = np.asarray(within.all(axis=0))

    def merit(self) -> Floats:
        """Return each objective halfway to its worst case. A lucky spike loses here to a flat region."""
        objectives = objective(self.scores)
        return np.asarray((objectives[0] + objectives.max(axis=0)) / 2 * np.where(self.holds, 1, _FRAGILE))

    def stability(self, index: int, cost_vs_off: float) -> Stability:
        """Describe one candidate, whose bill on all the transcripts is `cost_vs_off`."""
        costs = self.scores[row.COST, :, index]
        shares = (cost_vs_off * costs / (costs[0] or 1)).tolist()
        sizes, rivals = shares[: len(SIZE_FACTORS)], shares[len(SIZE_FACTORS) :] or shares[:1]
        peak = round(self.scores[row.PEAK, :, index].max())
        return Stability((min(sizes), max(sizes)), max(rivals), peak, bool(self.holds[index]))


def _rivals(rules: Rules) -> list[Rules]:
    """T3 moves the bill most, so it is turned alone. T2, H6 and C7 are turned together."""
    return [
        rules.rival("trigger_level"),
        rules.rival("stops", "trigger_sees_thinking_cleared", "resends_compacted"),
    ]
