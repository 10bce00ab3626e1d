"""A new config replaces the old one, so editing that the server recorded is undone first."""

import pytest
from pytest import approx

import ctxsim
from tests.core.runs import (
    BASE,
    CLEAR,
    FREED,
    TURN,
    body,
    causes,
    clearing,
    compacting,
    exchange,
    reads,
    requests_of,
    save_lines,
    sizes,
    turn,
    usage,
    usd,
    words,
)

UNEDITED = [BASE + TURN * number for number in range(7)]
SYSTEM_END = BASE - 9  # The frame and "Go." follow the system prompt's breakpoint.
CLEARED = [*UNEDITED[:4], *(size - 3 * FREED for size in UNEDITED[4:])]
CLEARED_READS = [0, *CLEARED[:3], SYSTEM_END, *CLEARED[4:6]]


@pytest.fixture(scope="module")
def cleared_log(tmp_path_factory):
    lines = []
    for number, (size, read) in enumerate(zip(CLEARED, CLEARED_READS, strict=True)):
        # T11: the server's own figure is only an estimate.
        edits = [{"type": CLEAR, "cleared_tool_uses": 3, "cleared_input_tokens": 27_000}] * (number >= 4)
        request = body(number, context_management=clearing())
        lines.append(
            exchange(number, request, usage(size, read), context_management={"applied_edits": edits})
        )
    return save_lines(tmp_path_factory.mktemp("logs") / "cleared.jsonl", lines)


@pytest.fixture(scope="module", params=["resent", "dropped"])
def compacted_log(request, tmp_path_factory):
    """Request 4 is compacted into 500 tokens. The client goes on sending what came before, or drops it."""
    block = {"type": "compaction", "content": words(500)}
    reply = [block, *turn(5, "")[0]["content"]]
    lines = []
    for number in range(7):
        sent = body(number, context_management=compacting())
        size = UNEDITED[number] + 71
        used = usage(size, size - TURN if number else 0)
        if number == 4:
            summarising = used | {"type": "compaction", "input_tokens": 97, "output_tokens": 500}
            used = usage(20_575, SYSTEM_END)
            used |= {"iterations": [summarising, used | {"type": "message"}]}
        elif number > 4:
            sent["messages"][9] = {"role": "assistant", "content": reply}
            sent["messages"] = sent["messages"][9 if request.param == "dropped" else 0 :]
            used = usage(30_575, SYSTEM_END) if number == 5 else usage(40_575, 30_575)
        lines.append(exchange(number, sent, used, reply if number == 4 else None))
    return save_lines(tmp_path_factory.mktemp("logs") / "compacted.jsonl", lines)


def by_name(report):
    return {scenario["name"]: scenario for scenario in report["scenarios"]}


def test_off_restores_cleared_results_from_their_text_and_drops_the_miss(cleared_log):
    off = ctxsim.simulate(cleared_log)
    assert sizes(off) == UNEDITED
    assert reads(off) == [0, *UNEDITED[:-1]]
    assert causes(off) == {}


def test_the_logs_own_clearing_reproduces_the_record(cleared_log):
    again = ctxsim.simulate(cleared_log, clearing())
    assert sizes(again) == CLEARED
    assert reads(again) == approx(CLEARED_READS, abs=3)


def test_another_config_starts_from_the_unedited_history(cleared_log):
    result = ctxsim.simulate(cleared_log, clearing(79_000, keep=2, exclude_tools=["other"]))
    assert sizes(result) == [*UNEDITED[:6], 80_000 - 4 * FREED]


def test_a_cleared_log_gets_its_recorded_bill_and_the_verdict_compares_with_that(cleared_log, cli):
    scenarios = by_name(cli.json("run", cleared_log))
    assert list(scenarios) == ["off", "own config", "clearing", "compaction", "both", "as recorded"]
    assert scenarios["own config"]["config"] == clearing()
    recorded, read = scenarios["as recorded"], sum(CLEARED_READS)
    assert recorded["totals"]["input_tokens"] == sum(CLEARED)
    assert recorded["totals"]["cost_usd"] == approx(usd(read=read, written=sum(CLEARED) - read, output=700))
    assert recorded["threads"][0]["requests"][4]["cache_break"]["cause"] == "tool_clearing"
    more = sum(UNEDITED) / sum(CLEARED) - 1  # The API's default trigger is never reached.
    assert f"as recorded, {more:.0%} more tokens" in scenarios["clearing"]["verdict"]


def test_an_unedited_log_has_no_row_for_the_record(steady, cli):
    assert list(by_name(cli.json("run", steady))) == ["off", "clearing", "compaction", "both"]


def test_off_undoes_a_server_compaction_and_its_fixed_cost(compacted_log):
    off = ctxsim.simulate(compacted_log)
    assert sizes(off) == approx(UNEDITED, abs=10)
    assert reads(off)[1:] == approx(sizes(off)[:-1], abs=10)
    assert (off.totals.compactions, off.totals.cache_breaks, off.totals.output_tokens) == (0, 0, 700)


def test_the_logs_own_compaction_reproduces_the_record(compacted_log):
    again = ctxsim.simulate(compacted_log, compacting(), summary_tokens=500)
    assert sizes(again) == approx([20_071, 30_071, 40_071, 50_071, 20_575, 30_575, 40_575], abs=10)
    assert requests_of(again)[4].compaction.input_tokens == 60_071 + 97


def test_results_from_before_an_undone_summary_can_be_cleared(compacted_log):
    result = ctxsim.simulate(compacted_log, clearing(79_000))
    assert sizes(result)[6] == approx(80_000 - 5 * FREED, abs=10)


def test_the_recorded_bill_includes_the_summarising_call(compacted_log, cli):
    totals = by_name(cli.json("run", compacted_log))["as recorded"]["totals"]
    read = 20_071 + 30_071 + 40_071 + 50_071 + 2 * SYSTEM_END + 30_575
    written = 60_071 + (20_575 - SYSTEM_END) + (30_575 - SYSTEM_END) + TURN
    assert (totals["requests"], totals["compactions"], totals["output_tokens"]) == (7, 1, 1200)
    assert totals["input_tokens"] == 97 + read + written
    assert totals["cost_usd"] == approx(usd(uncached=97, read=read, written=written, output=1200))


def test_a_recorded_warning_is_no_part_of_the_conversation(tmp_path):
    lines = [
        exchange(
            number,
            body(number, context_management=clearing(40_100)),
            usage(size, size - TURN if number else 0) | {"input_tokens": 78 * (number == 2)},  # M2
        )
        for number, size in enumerate(UNEDITED[:3])
    ]
    path = save_lines(tmp_path / "warned.jsonl", lines)
    assert sizes(ctxsim.simulate(path)) == [20_000, 30_000, 40_000]
    assert sizes(ctxsim.simulate(path, clearing(40_100))) == [20_000, 30_000, 40_078]
