"""Try every transcript, and add the errors up for each and for all."""

from collections.abc import Iterable, Sequence
from functools import partial

import msgspec
import numpy as np

from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.verify.trials import Bill, Trial, is_close, try_trace
from ctxsim.config import Rules
from ctxsim.trace import Trace

GIVEN = (
    "Sizes are predicted from the text. Where a log omits tools and system, the first request of each "
    "context is given, and not scored.",
    "Cache reads are predicted from sizes, times and each thread's first request, which is not scored. "
    "Where a log omits breakpoints, the TTL of the thread's first write is given.",
    "Edits are predicted from the log's own config, with all usage hidden from the first edit on. "
    "The mean length of its summaries is given.",
)


class SizeScore(msgspec.Struct, frozen=True):
    """Errors are shares of the recorded size, without their sign."""

    requests: int
    within_2_percent: int
    median_error: float | None
    p95_error: float | None


class CacheScore(msgspec.Struct, frozen=True):
    """Cache reads. A false alarm is a predicted miss that was recorded as a hit."""

    requests: int
    within_2_percent: int
    baseline_within_2_percent: int
    misses: int
    misses_foreseen: int
    false_alarms: int


class EditScore(msgspec.Struct, frozen=True):
    """Requests sent with a config."""

    requests: int
    agree: int


class Scores(msgspec.Struct, frozen=True):
    """How some trials went."""

    input_tokens: SizeScore
    cache_read_input_tokens: CacheScore
    edits: EditScore
    cost_usd: Bill | None


class Log(msgspec.Struct, frozen=True):
    """One transcript."""

    source: str
    scores: Scores
    requests: list[Trial]


class Verification(msgspec.Struct, frozen=True):
    """All transcripts. `unrecorded` are those with no usage to compare with."""

    overall: Scores
    logs: list[Log]
    unrecorded: list[str]
    given: tuple[str, ...] = GIVEN


def verify(fleet: Fleet, rules: Rules) -> Verification:
    """Hide and predict the records of every transcript in `fleet`."""
    tried = list(fleet.map(partial(_try_log, rules), "Verifying"))
    logs = [Log(source, score(trials), trials) for source, trials in tried if trials]
    everything = [trial for log in logs for trial in log.requests]
    return Verification(score(everything), logs, [source for source, trials in tried if not trials])


def _try_log(rules: Rules, traces: list[Trace]) -> list[Trial]:
    return [trial for thread, trace in enumerate(traces) for trial in try_trace(trace, rules, thread)]


def score(trials: Sequence[Trial]) -> Scores:
    """Add up `trials`."""
    sizes = [pair for trial in trials if (pair := trial.input_tokens)]
    reads = [read for trial in trials if (read := trial.cache_read_input_tokens)]
    edits = [done for trial in trials if (done := trial.edits)]
    bills = [msgspec.structs.astuple(bill) for trial in trials if (bill := trial.cost_usd)]
    errors = [abs(pair.predicted / pair.recorded - 1) for pair in sizes]
    median, p95 = np.quantile(errors, (0.5, 0.95)).tolist() if errors else (None, None)
    return Scores(
        SizeScore(len(sizes), sum(is_close(pair.predicted, pair.recorded) for pair in sizes), median, p95),
        CacheScore(
            len(reads),
            sum(is_close(read.predicted, read.recorded) for read in reads),
            sum(is_close(read.baseline, read.recorded) for read in reads),
            sum(read.missed.recorded for read in reads),
            sum(read.missed.recorded and read.missed.predicted for read in reads),
            sum(read.missed.predicted and not read.missed.recorded for read in reads),
        ),
        EditScore(len(edits), sum(done.predicted == done.recorded for done in edits)),
        Bill(*map(_total, zip(*bills, strict=True))) if bills else None,
    )


def _total(amounts: Iterable[float | None]) -> float | None:
    total = sum(np.nan if amount is None else amount for amount in amounts)
    return None if np.isnan(total) else round(total, 9)
