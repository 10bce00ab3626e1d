"""A request that only fetched a summary (C8) and the one that follows it are replayed as one."""

import pytest
from pytest import approx

import ctxsim
from tests.core.runs import BASE, TURN, body, compacting, exchange, reads, sizes, usage, usd, words

CONFIG = compacting(pause_after_compaction=True)
BLOCK = {"role": "assistant", "content": [{"type": "compaction", "content": words(500)}]}
UNEDITED = [BASE + TURN * number for number in range(7)]
# What the client sends after the pause at request 4, whose history has nine messages.
HABITS = {
    "resends": lambda history: [*history[:9], BLOCK, *history[9:]],
    "drops": lambda history: [BLOCK, *history[9:]],
    "merges": lambda history: [*history[:9], *merged(history[9:])],
    "drops and merges": lambda history: merged(history[9:]),
    "keeps a turn": lambda history: [BLOCK, *history[7:]],
    "prompts": lambda history: [BLOCK, {"role": "user", "content": "On."}, *history[9:]],
}


def merged(later):
    """The summary and the reply that followed it, as one message."""
    reply = later[0]["content"] if later else []
    return [BLOCK | {"content": BLOCK["content"] + reply}, *later[1:]]


@pytest.fixture(scope="module", params=HABITS)
def paused(request):
    lines = []
    for number, size in enumerate(UNEDITED):
        sent = body(number, context_management=CONFIG)
        used = usage(size + 71, size + 71 - TURN if number else 0)
        if number == 4:
            summary = used | {"type": "compaction", "input_tokens": 97, "output_tokens": 500}
            nothing = {"input_tokens": 0, "output_tokens": 0, "iterations": [summary]}
            lines.append(exchange(4, sent, nothing, BLOCK["content"], stop_reason="compaction", id="msg_p"))
        if number >= 4:
            sent = sent | {"messages": HABITS[request.param](sent["messages"])}
            left = size - 39_425 + TURN * (request.param == "keeps a turn")
            used = usage(left, left - TURN if number > 4 else BASE - 9)
        lines.append(exchange(number, sent, used))
    return ctxsim.load(lines)


def test_off_sends_one_request_and_pays_for_writing_its_turn(paused):
    off = ctxsim.simulate(paused)
    assert sizes(off) == approx(UNEDITED, abs=10)
    assert reads(off) == approx([0, *UNEDITED[:-1]], abs=10)
    assert off.totals.cost_usd == approx(usd(read=270_000, written=80_000, output=700), rel=1e-3)


def test_the_logs_own_config_pays_for_its_summary(paused):
    totals = ctxsim.simulate(paused, CONFIG, summary_tokens=500).totals
    assert (totals.requests, totals.compactions, totals.output_tokens) == (7, 1, 1200)
    assert totals.peak_input_tokens == approx(60_000 + 71 + 97, abs=10)
