"""Which threads are shown in detail, and the running difference from "off"."""

import pytest

import ctxsim
from ctxsim.analysis import closeup
from ctxsim.analysis.closeup import balance, costliest_threads, look_closer
from ctxsim.report.html import overview
from tests.core.runs import clearing
from tests.html.reports import CLEARING, data_of, report, save
from tests.tune.agents import body, reads, run


def test_the_running_difference_crosses_zero_where_the_clear_has_paid_for_itself():
    traces = run([*reads(6, 3000), *reads(30, 20, first=6)])
    config = clearing(18_000, keep=2, clear_at_least={"type": "input_tokens", "value": 10_000})
    off, edited = (ctxsim.simulate(traces, one).threads[0] for one in (None, config))
    extra, (paid,) = balance(edited, off)

    def spent(thread, until):
        return sum(request.cost_usd for request in thread.requests[: until + 1])

    assert spent(edited, paid - 1) > spent(off, paid - 1)
    assert spent(edited, paid) <= spent(off, paid)
    assert extra[-1] == pytest.approx(edited.totals.cost_usd - off.totals.cost_usd)


@pytest.mark.parametrize(("room", "shown"), [(1, ["9"]), (30, ["9", "3"]), (1000, ["9", "7", "5"])])
def test_the_costliest_threads_are_shown_as_far_as_there_is_room(monkeypatch, room, shown):
    monkeypatch.setattr(closeup, "MOST_REQUESTS", room)
    monkeypatch.setattr(closeup, "MOST_THREADS", 3)
    counts = (3, 9, 7) if room < 1000 else (3, 9, 5, 7)
    comparison = ctxsim.run([run(reads(n, 500), source=str(n))[0] for n in counts], [clearing(3000)])
    assert [one.subject.trace.source for one in look_closer(costliest_threads(comparison))] == shown


def test_a_table_that_is_cut_short_keeps_the_costliest_and_the_spread_covers_all(tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "MOST_ROWS", 2)
    for count in (2, 12, 3, 9):
        save(tmp_path / f"logs/{count}.json", body(reads(count, 900)))
    printed = report(tmp_path / "r.html", "run", tmp_path / "logs", *CLEARING)
    off, edited = ([one["totals"]["cost_usd"] for one in each["threads"]] for each in printed["scenarios"])
    signs = [(new > old) - (new < old) for old, new in zip(off, edited, strict=True)]
    (fleet,) = data_of(tmp_path / "r.html")["fleets"]
    (spread,) = fleet["spreads"]
    assert [row["name"] for row in fleet["rows"]] == ["12.json", "9.json"]
    assert (spread["cheaper"], spread["same"], spread["dearer"]) == tuple(map(signs.count, (-1, 0, 1)))
