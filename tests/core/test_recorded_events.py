"""What a log recorded, and no config caused, is carried fairly into every scenario.

Unless a test says otherwise, requests are of 20,000 to 80,000 tokens. Clearing takes three results at
request 4, and compaction replaces the 40,000 tokens of history there with a summary of 3,000.
"""

import csv

import msgspec
import pytest
from pytest import approx

import ctxsim
from ctxsim.config import config_from_flags
from tests.core.runs import (
    BASE,
    FLOOR,
    FREED,
    TURN,
    Session,
    causes,
    clearing,
    compacting,
    reads,
    requests_of,
    sizes,
    usd,
    words,
)
from tests.transcripts.logs import text

UNEDITED = [20_000, 30_000, 40_000, 50_000, 60_000, 70_000, 80_000]
CUT = 3 * FREED
SUMMARISED = BASE + 3000 + 75  # C5, give or take 5 and the opening prompt.
EDIT = 71  # C4


def near(tokens):
    return approx(tokens, abs=15)


@pytest.fixture
def replay(tmp_path):
    """Return a log under "off", clearing and compaction."""

    def replay(session):
        traces = ctxsim.load(session.save(tmp_path / "run.jsonl"))
        return [ctxsim.simulate(traces, config) for config in (None, clearing(), compacting())]

    return replay


def test_off_is_the_record(replay):
    off, _, _ = replay(Session().steady(7))
    assert sizes(off) == UNEDITED
    assert reads(off) == [FLOOR, *UNEDITED[:-1]]
    assert off.totals.cache_creation_input_tokens == 65_000
    assert off.totals.cache_breaks == 0
    assert off.totals.input_cost_usd == approx(usd(read=285_000, written=65_000))
    assert off.totals.cost_usd == approx(usd(read=285_000, written=65_000, output=700))


def test_a_clear_falls_back_to_the_part_of_the_base_that_was_seen_cached(replay):
    _, cleared, _ = replay(Session().steady(7))
    assert sizes(cleared) == [*UNEDITED[:4], 60_000 - CUT, 70_000 - CUT, 80_000 - CUT]
    assert reads(cleared) == [FLOOR, 20_000, 30_000, 40_000, FLOOR, 60_000 - CUT, 70_000 - CUT]


def test_a_break_names_its_place_its_tokens_and_their_price(replay):
    _, cleared, _ = replay(Session().steady(7))
    broken = requests_of(cleared)[4].cache_break
    again = 50_000 - CUT - FLOOR  # What is left of request 3 beyond the floor. The last turn is new.
    assert causes(cleared) == {4: "tool_clearing"}
    assert (broken.message, broken.block, broken.rewritten_tokens) == (2, 0, again)
    assert broken.cost_usd == approx(usd(written=again) - usd(read=again))


def test_a_clear_reads_the_opening_request_while_that_entry_is_in_reach(steady):
    assert reads(ctxsim.simulate(steady, clearing(48_000)))[3] == BASE  # 18 positions back.


def test_a_summary_keeps_the_unseen_base_and_is_written_twice(replay):
    _, _, compacted = replay(Session().steady(7))
    assert sizes(compacted)[:4] == [size + EDIT for size in UNEDITED[:4]]
    assert sizes(compacted)[4:] == near([SUMMARISED, SUMMARISED + TURN, SUMMARISED + 2 * TURN])
    summary = requests_of(compacted)[4].compaction
    assert (summary.input_tokens, summary.output_tokens) == (60_000 + EDIT + 97, 3000)
    assert summary.cache_read_input_tokens == 50_000 + EDIT
    assert summary.cost_usd == approx(usd(uncached=97, read=50_000 + EDIT, written=TURN, output=3000))
    floor = approx(FLOOR, abs=EDIT)  # Where in the base the edit's own tokens lie is not known.
    assert reads(compacted)[4:] == [floor, floor, sizes(compacted)[5]]  # C6
    assert (compacted.totals.requests, compacted.totals.compactions) == (7, 1)
    assert compacted.totals.input_tokens == sum(sizes(compacted)) + summary.input_tokens
    assert compacted.totals.output_tokens == 3700


def test_a_full_miss_happens_under_every_config(replay):
    for result in replay(Session().steady(6).ask(read=0)):
        assert reads(result)[6] == 0
        assert causes(result)[6] == "unexplained"


def test_a_clear_on_a_request_that_misses_anyway_is_not_blamed_for_it(replay):
    off, cleared, compacted = replay(Session().steady(4).ask(read=FLOOR).steady(2))
    assert reads(cleared)[4] == reads(off)[4] == FLOOR
    assert causes(cleared) == causes(off) == {4: "unexplained"}
    assert requests_of(compacted)[4].compaction.cache_read_input_tokens == approx(FLOOR, abs=EDIT)


def test_a_partial_miss_reads_each_configs_own_size_at_the_request_it_names(replay):
    off, cleared, compacted = replay(Session().steady(7).ask(read=70_000))
    assert reads(off)[7] == 70_000
    assert reads(compacted)[7] == sizes(compacted)[5]
    off, cleared, _ = replay(Session().steady(6).ask(read=60_000))
    assert reads(off)[6] == 60_000
    assert reads(cleared)[6] == 60_000 - CUT


def test_a_partial_miss_from_before_an_edit_reads_the_floor(replay):
    off, cleared, compacted = replay(Session().steady(6).ask(read=50_000))
    assert reads(off)[6] == 50_000
    assert reads(cleared)[6] == FLOOR
    assert reads(compacted)[6] == approx(FLOOR, abs=EDIT)


def test_a_longer_read_is_a_gain_for_every_config_that_hits(replay):
    for result in replay(Session().steady(6).ask(read=74_000)):
        assert reads(result)[6] == sizes(result)[5] + 4000


def test_a_longer_read_is_no_gain_for_a_config_that_has_just_edited(replay):
    off, cleared, _ = replay(Session().steady(4).ask(read=54_000).steady(2))
    assert (reads(off)[4], reads(cleared)[4]) == (54_000, FLOOR)
    _, _, compacted = replay(Session().steady(5).ask(read=64_000).steady(1))
    assert reads(compacted)[5] == approx(FLOOR, abs=EDIT)


def test_an_unexplained_drop_takes_the_same_share_of_every_configs_history(replay):
    # Half of the 40,000 tokens of history are gone when request 5 adds its turn.
    off, cleared, compacted = replay(Session().steady(5).ask(size=50_000, read=FLOOR).steady(1))
    assert sizes(off)[5:] == [50_000, 60_000]
    assert sizes(cleared)[5] == near(BASE + (40_000 - CUT) / 2 + TURN)
    assert SUMMARISED - 3000 / 2 - 15 <= sizes(compacted)[5] - TURN <= SUMMARISED + 15  # Never saved twice.


def test_a_clear_after_a_drop_frees_only_what_is_left_of_each_result(replay):
    # The first two results are halved at request 3, so request 5 is the first above the trigger.
    _, cleared, _ = replay(Session().steady(3).ask(size=40_000, read=FLOOR).steady(2))
    assert sizes(cleared)[4:] == near([50_000, 60_000 - 2 * FREED / 2 - 2 * FREED])


def test_no_config_reads_history_from_before_a_drop_whatever_it_is_swept_with(tmp_path):
    session = Session().steady(5).ask(size=40_000, read=FLOOR).steady(2)
    traces = ctxsim.load(session.save(tmp_path / "run.jsonl"))
    idle, eager = (config_from_flags(trigger=trigger, keep=0) for trigger in ("900k", "1k"))
    assert reads(ctxsim.simulate(traces, idle)) == reads(ctxsim.simulate(traces))
    swept = ctxsim.sweep(traces, [idle, eager])
    assert [swept.totals(0), swept.totals(1)] == [ctxsim.simulate(traces, c).totals for c in (idle, eager)]
    requests = requests_of(ctxsim.simulate(traces, eager))
    assert requests[6].cache_read_input_tokens == requests[5].input_tokens


def test_unexplained_growth_cannot_be_cleared_but_goes_with_a_summary(replay):
    off, cleared, compacted = replay(Session().steady(1).ask(size=50_000).steady(1))
    assert sizes(off) == [20_000, 50_000, 60_000]
    assert sizes(cleared)[2] == near(60_000 - 1.1 * FREED)
    assert sizes(compacted)[2] == near(SUMMARISED)


def compacted_by_the_client():
    """After five requests the client swaps the history for a summary of 4,000 tokens."""
    session = Session().steady(5)
    last, now = session.lines[-1]["uuid"], session.now
    session.line("system", None, now, subtype="compact_boundary", logicalParentUuid=last)
    session.user(words(4000), at=now, isCompactSummary=True)
    return session.ask(size=24_000, read=FLOOR).steady(1)


def test_every_config_resets_at_the_clients_own_compaction(replay):
    off, cleared, compacted = replay(compacted_by_the_client())
    assert sizes(off)[5:] == sizes(cleared)[5:] == [24_000, 34_000]
    assert reads(off)[5:] == reads(cleared)[5:] == [FLOOR, 24_000]
    assert sizes(compacted)[5:] == [24_000 + EDIT, 34_000 + EDIT]
    assert causes(off) == {5: "client_compaction"}
    assert off.totals.compactions == 0
    assert any("billed in none" in note for note in off.assumptions)


def test_the_clients_compaction_can_be_undone(tmp_path, cli):
    path = compacted_by_the_client().save(tmp_path / "run.jsonl")
    undone = ctxsim.simulate(path, undo_compaction=True)
    assert sizes(undone) == near(UNEDITED)
    assert reads(undone)[5:] == sizes(undone)[4:6]
    assert causes(undone) == {}
    *_, recorded = cli.json("run", path, "--undo-compaction")["scenarios"]
    assert (recorded["name"], recorded["totals"]["input_tokens"]) == ("as recorded", 200_000 + 58_000)


def test_a_micro_compaction_is_undone_with_its_miss(replay):
    session = Session().steady(5)
    session.line("system", at=session.now, subtype="microcompact_boundary")
    results = replay(session.ask(size=70_000 - 2 * FREED, read=FLOOR).steady(1))
    for result, unedited in zip(results, replay(Session().steady(7)), strict=True):
        assert result.totals == unedited.totals
    assert sizes(results[0]) == UNEDITED


def test_a_rewind_goes_on_from_each_configs_own_state(replay):
    session = Session().steady(7)
    session.user(text(words(1000)), parent=session.results[5], at=session.now)  # Added to request 6.
    for result in replay(session.ask(size=81_005, read=80_000)):
        by_id = {request.id: request for request in requests_of(result)}
        assert result.totals.requests == len(by_id) == 8
        assert by_id["msg_7"].input_tokens == by_id["msg_6"].input_tokens + 1005
        assert by_id["msg_7"].cache_read_input_tokens == by_id["msg_6"].input_tokens
        assert result.totals.compactions == (result.config.compact is not None)


def test_a_model_switch_misses_under_every_config(replay):
    session = Session().steady(6)
    session.model = "claude-opus-4-6"
    for result in replay(session.ask(read=0)):
        last = requests_of(result)[6]
        assert last.cache_read_input_tokens == 0
        assert "model" in last.cache_break.cause
        assert last.cost_usd == approx((6.25 * last.input_tokens + 25 * 100) / 1e6, rel=1e-4)


def test_off_matches_the_usage_of_the_real_logs(shared):
    folder = shared / "transcripts"
    with (folder / "RECORDED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    totals = {}
    for thread in ctxsim.simulate(sorted({folder / row["file"] for row in rows})).threads:
        totals[thread.source] = (
            totals[thread.source] + thread.totals if thread.source in totals else thread.totals
        )
    for row in rows:
        path = folder / row["file"]
        off = totals[str(path)]
        assert off.requests == int(row["requests"]), row["file"]
        if b'"microcompact_boundary"' not in path.read_bytes():
            assert off.input_tokens == int(row["total_input"]), row["file"]
            assert off.peak_input_tokens == int(row["peak_input"]), row["file"]
            assert off.cache_read_input_tokens == approx(int(row["cache_read"]), rel=0.01), row["file"]
            assert off.cache_creation_input_tokens == approx(int(row["cache_write"]), rel=0.01), row["file"]


@pytest.mark.parametrize("lost", [20_000, 60_000])
def test_history_from_before_the_log_stays_behind_a_summary_whatever_drops_later(lost):
    session = Session().ask(size=120_000).steady(4).ask(size=170_000 - lost, read=FLOOR)
    (trace,) = ctxsim.load(session.lines)
    midway = msgspec.structs.replace(trace, starts_midway=True)
    *_, before, after = sizes(ctxsim.simulate([midway], compacting(155_000)))
    assert after == near(before + TURN)
