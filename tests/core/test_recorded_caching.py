"""A recorded miss or hit holds only as long as its cause does, and a breakpoint keeps its place."""

from pytest import approx

import ctxsim
from tests.core.runs import (
    BASE,
    CLEAR,
    FLOOR,
    FREED,
    MARK,
    SYSTEM,
    TURN,
    Session,
    body,
    causes,
    clearing,
    exchange,
    reads,
    requests_of,
    sizes,
    usage,
    words,
)
from tests.transcripts.logs import stamp, text

SYSTEM_END = BASE - 9


def test_one_model_for_the_whole_run_takes_away_the_miss_at_a_switch():
    session = Session().steady(3)
    session.model = "claude-opus-4-6"
    result = ctxsim.simulate(session.ask(read=0).ask().lines, model="claude-sonnet-4-6")
    assert result.totals == ctxsim.simulate(Session().steady(5).lines).totals


def test_naming_the_logs_own_model_keeps_its_larger_window():
    lines = Session(model="claude-sonnet-4-5").ask(size=195_000).steady(2).lines
    assert ctxsim.simulate(lines, model="claude-sonnet-4-5").totals == ctxsim.simulate(lines).totals


def test_a_prompt_under_the_logged_models_minimum_is_cached_on_a_model_with_a_lower_one():
    request = body(0, system=words(2000), model="claude-opus-4-6")
    lines = [exchange(number, request, {**usage(0), "input_tokens": 2009}) for number in range(2)]
    assert reads(ctxsim.simulate(lines)) == [0, 0]
    assert reads(ctxsim.simulate(lines, model="claude-sonnet-4-6")) == [0, 2006]


def test_a_cached_system_prompt_has_one_size_in_another_vocabulary():
    session = Session()
    for number in range(4):
        session.ask(size=FLOOR, read=FLOOR * bool(number), input_tokens=BASE - FLOOR + number * TURN)
    result = ctxsim.simulate(session.lines, model="claude-opus-5-5")
    assert reads(result)[1:] == approx([1.3 * FLOOR] * 3, abs=5)
    assert result.totals.cache_creation_input_tokens == approx(1.3 * FLOOR, abs=5)


def test_results_that_come_back_behind_the_last_breakpoint_are_not_cached():
    lines = []
    for number in range(6):
        request = body(number, cached=False, context_management=clearing())
        request["messages"][0] = {"role": "user", "content": [text("Go.") | {"cache_control": MARK}]}
        rest = 3 + TURN * number - 3 * FREED * (number >= 4)
        used = usage(BASE - 3, (BASE - 3) * bool(number), input_tokens=rest)
        edits = [{"type": CLEAR, "cleared_tool_uses": 3, "cleared_input_tokens": 3 * FREED}] * (number >= 4)
        lines.append(exchange(number, request, used, context_management={"applied_edits": edits}))
    off = ctxsim.simulate(lines)
    assert sizes(off)[5] == 70_000
    assert (reads(off)[5], off.totals.cache_creation_input_tokens) == (BASE - 3, BASE - 3)


def test_nor_are_they_where_only_the_usage_shows_that_breakpoint():
    session = Session()
    for number in range(6):
        if number == 4:
            session.line("system", at=session.now, subtype="microcompact_boundary")
        rest = BASE - FLOOR + TURN * number - 3 * FREED * (number >= 4)
        session.ask(size=FLOOR, read=FLOOR * bool(number), input_tokens=rest)
    off = ctxsim.simulate(session.lines)
    assert (sizes(off)[5], reads(off)[5], off.totals.cache_creation_input_tokens) == (70_000, FLOOR, FLOOR)


def test_five_minutes_lose_a_system_prompt_that_the_log_cached_for_an_hour():
    system = [text(SYSTEM) | {"cache_control": MARK | {"ttl": "1h"}}]
    lines = [
        exchange(0, body(0, system=system), usage(BASE)),
        exchange(1, body(1, system=system), usage(BASE + TURN, SYSTEM_END)) | {"timestamp": stamp(600)},
    ]
    assert reads(ctxsim.simulate(lines)) == [0, SYSTEM_END]
    assert reads(ctxsim.simulate(lines, cache="5m")) == [0, 0]


def test_five_minutes_never_read_what_the_logs_hour_missed():
    lines = Session().ask(hour=True).ask(hour=True, idle=4000).ask(hour=True, read=0).lines
    assert reads(ctxsim.simulate(lines, cache="5m")) == reads(ctxsim.simulate(lines)) == [FLOOR, BASE, 0]


def test_an_hour_keeps_the_system_prompt_for_a_clear_that_follows_a_pause():
    lines = Session().steady(3).ask(idle=600).ask(read=0).lines
    result = ctxsim.simulate(lines, clearing(), cache="1h")
    assert (reads(result)[4], causes(result)) == (FLOOR, {4: "tool_clearing"})


def test_an_hour_does_not_save_history_that_changed_during_the_pause():
    lines = Session().steady(4).ask(idle=600).ask(size=50_000, read=FLOOR).lines
    last = requests_of(ctxsim.simulate(lines, cache="1h"))[5]
    assert (last.cache_read_input_tokens, last.cache_creation_input_tokens) == (FLOOR, 50_000 - FLOOR)
