"""Replay a few threads once more, request by request, for a report to show in detail."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from ctxsim.analysis.compare import Comparison
from ctxsim.analysis.contextmap import ContextMap, Outline, map_thread, outline_thread
from ctxsim.analysis.explain import Explanation, explain_thread
from ctxsim.analysis.scenarios import AS_RECORDED, Scenario
from ctxsim.config import OFF, Config
from ctxsim.engine import Result, ThreadResult
from ctxsim.engine.recorded import as_recorded, was_edited
from ctxsim.trace import Trace

MOST_THREADS = 24
MOST_REQUESTS = 24_000  # Over all threads and scenarios. The first thread is shown however long it is.


class Subject(NamedTuple):
    """A thread that could be shown, and the scenarios to show it under, of which the first is "off"."""

    traces: list[Trace]  # Its whole transcript.
    thread: int
    scenarios: list[Scenario]

    @property
    def trace(self) -> Trace:
        """The thread itself."""
        return self.traces[self.thread]


class Balance(NamedTuple):
    """What a scenario has cost beyond "off", so far."""

    extra_usd: list[float]  # After each request of the scenario.
    paid_back: list[int]  # Indices into that: where a debt is paid off.


class Course(NamedTuple):
    """One thread under one scenario. What was recorded is no replay, so it has no reasons and no map."""

    name: str
    config: Config
    thread: ThreadResult
    balance: Balance | None  # None if unpriced.
    explanations: list[Explanation]
    map: ContextMap | None


class CloseUp(NamedTuple):
    """One thread under each scenario."""

    subject: Subject
    outline: Outline
    courses: list[Course]


def costliest_threads(comparison: Comparison) -> list[Subject]:
    """Return the longest thread of each of the costliest transcripts, and then their other threads."""
    scenarios = [outcome.scenario for outcome in comparison.outcomes]
    ranked = [
        (rank, Subject(one.traces, thread, scenarios))
        for one in comparison.detailed[:MOST_THREADS]
        for rank, thread in enumerate(sorted(range(len(one.traces)), key=lambda n: -_length(one.traces[n])))
    ]
    return [subject for _, subject in sorted(ranked, key=lambda entry: entry[0])]


def look_closer(subjects: Iterable[Subject]) -> list[CloseUp]:
    """Return the close-ups of as many `subjects` as keep a report small and quick, in their order."""
    closeups: list[CloseUp] = []
    room = MOST_REQUESTS
    for subject in subjects:
        size = _length(subject.trace) * len(subject.scenarios)
        if len(closeups) < MOST_THREADS and (size <= room or not closeups):
            closeups.append(_close_up(subject))
            room -= size
    return closeups


def balance(thread: ThreadResult, off: ThreadResult) -> Balance | None:
    """Return the running difference in cost. A recorded thread can have requests that "off" has not."""
    if thread.totals.cost_usd is None or off.totals.cost_usd is None:
        return None
    steps = [0.0] * (max(thread.requests[-1].index, off.requests[-1].index) + 1)
    for sign, one in ((1, thread), (-1, off)):
        for request in one.requests:
            steps[request.index] += sign * (request.cost_usd or 0)
    running = list(accumulate(steps))
    extra = [round(running[request.index], 8) for request in thread.requests]
    return Balance(extra, [step for step, (a, b) in enumerate(pairwise(extra), 1) if a > 0 >= b])


def _length(trace: Trace) -> int:
    return sum(call.billed for call in trace.calls)


def _close_up(subject: Subject) -> CloseUp:
    off = Result([subject.trace], OFF, subject.scenarios[0].what_if)
    return CloseUp(subject, outline_thread(off), list(_courses(subject, off)))


def _courses(subject: Subject, off: Result) -> Iterator[Course]:
    trace = subject.trace
    for scenario in subject.scenarios:
        if scenario.name == AS_RECORDED and was_edited(trace, scenario.what_if):
            thread = as_recorded(trace, scenario.what_if)
            yield Course(AS_RECORDED, OFF, thread, balance(thread, off.threads[0]), [], None)
        elif scenario.name != AS_RECORDED:
            result = Result([trace], scenario.config_for(trace), scenario.what_if_for(subject.traces))
            (thread,) = result.threads
            details = explain_thread(result, 0), map_thread(result)
            yield Course(scenario.name, result.config, thread, balance(thread, off.threads[0]), *details)
