"""Many transcripts: what is printed, and what is held, does not grow with their number."""

import gc
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

import ctxsim
from ctxsim.analysis import compare, fleet, tasks
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.seen import SeenRequests
from ctxsim.trace import Trace
from tests.check.project import cli, words
from tests.fleet.runs import save, save_sessions, session


def test_the_summary_has_totals_percentiles_and_the_worst_but_no_row_for_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_sessions(tmp_path / "logs", 150)
    save(tmp_path / "logs/long.jsonl", session("long", 25))
    report = cli("run", "logs", "--trigger", "60k", "--keep", 12, "--jobs", 1).stdout
    assert len(report.splitlines()) < 80
    assert "325 requests" in report
    assert "p10 median p90 worst" in words(report)
    assert "long.jsonl" in report.partition("The transcripts that suffer most")[2]


def traces_alive():
    gc.collect()
    return sum(type(one) is Trace for one in gc.get_objects())


def test_only_the_costliest_transcripts_are_held(tmp_path, monkeypatch):
    monkeypatch.setattr(compare, "MOST_DETAILED", 5)
    save_sessions(tmp_path, 60)
    before = traces_alive()
    comparison = ctxsim.run(tmp_path, [None])
    assert len(comparison.sources) == 60
    assert traces_alive() - before == 5


class Counting(ThreadPoolExecutor):
    sent = 0

    def submit(self, *arguments):
        self.sent += 1
        return super().submit(*arguments)


def test_work_is_sent_only_so_far_ahead_of_its_results(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_TASK_BYTES", 1)
    monkeypatch.setattr(fleet, "_AHEAD_ON_EXECUTOR", 4)
    save_sessions(tmp_path, 20)
    with Counting(2) as executor:
        ahead = [executor.sent - done for done, _ in enumerate(Fleet(tmp_path, executor=executor).map(len))]
    assert (len(ahead), max(ahead)) == (20, 4)


@given(batches=st.lists(st.lists(st.integers(0, 60).map(str), max_size=12), max_size=25))
def test_seen_requests_answers_as_a_set_does(batches):
    seen, plain = SeenRequests(), set()
    for keys in batches:
        assert seen.add(keys) == plain.intersection(keys)
        plain.update(keys)
