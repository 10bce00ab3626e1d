"""Around a server tool the prompt is billed again, and usage adds the passes up."""

from pytest import approx

import ctxsim
from tests.core.runs import BASE, CLEAR, FREED, TURN, body, clearing, compacting, exchange, sizes, turn, usage

FOUND = 5000  # What the search adds to the second pass. The client does not send it back.
SEARCH = {"server_tool_use": {"web_search_requests": 1}}
UNEDITED = [BASE + TURN * number for number in range(7)]


def log(searching, config=None, fixed=0, clears=False):
    """Seven requests. Where it `clears`, three results go at request 4."""
    lines, last = [], 0
    for number, size in enumerate(UNEDITED):
        cleared = clears and number >= 4
        size += fixed - 3 * FREED * cleared
        used = usage(size, BASE - 9 if cleared and number == 4 else last)
        if number in searching:
            used = usage(2 * size + FOUND, used["cache_read_input_tokens"] + size) | SEARCH
        edit = {"type": CLEAR, "cleared_tool_uses": 3, "cleared_input_tokens": 28_000}  # T11
        request, reply = body(number, context_management=config), turn(number + 1, "")[0]["content"]
        lines.append(
            exchange(number, request, used, reply, context_management={"applied_edits": [edit] * cleared})
        )
        last = size
    return ctxsim.load(lines)


def test_clearing_shrinks_the_prompt_of_each_pass_and_not_what_the_search_found():
    off, cleared = (ctxsim.simulate(log({5}), config).totals for config in (None, clearing()))
    assert off.input_tokens == sum(UNEDITED) + 70_000 + FOUND
    assert off.input_tokens - cleared.input_tokens == 4 * 3 * FREED
    written = (
        cleared.cache_creation_input_tokens
        - ctxsim.simulate(log(()), clearing()).totals.cache_creation_input_tokens
    )
    assert written == FOUND


def test_undone_clearing_comes_back_in_every_pass():
    assert ctxsim.simulate(log({5}, clearing(), clears=True)).totals == ctxsim.simulate(log({5})).totals


def test_a_clear_on_a_request_that_searched_is_undone_and_not_taken_for_lost_history():
    off = ctxsim.simulate(log({4}, clearing(), clears=True))
    assert sizes(off) == UNEDITED
    assert off.totals.input_tokens == approx(sum(UNEDITED) + 60_000 + FOUND, rel=0.02)


def test_the_fixed_cost_of_compaction_is_taken_off_once():
    assert sizes(ctxsim.simulate(log({1, 2, 3}, compacting(900_000), fixed=71))) == UNEDITED
