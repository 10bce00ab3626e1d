"""Edges that a random run seldom lands on, each worked by hand and then held against the engine."""

import pytest

import ctxsim
from ctxsim.config import Rules
from ctxsim.live.lab import PROMPT, clearing, pages, reading, say, turn
from ctxsim.transcripts.model import Request
from tests.proof.reference import COMPACT, THINKING
from tests.proof.runs import Run, breakpoints, marked
from tests.proof.strategies import TOOL_LIST, amount, text, thought, words
from tests.proof.test_against_reference import assert_replays_as_the_reference

PAGE = words(400)


def served(messages, *edits, style="last", times=None, ttl="5m", model="claude-opus-5-5", ends=None):
    """Check a run with a cached system prompt against the engine, and return its passes."""
    head = {"model": model, "tools": TOOL_LIST, "system": [marked(text(words(1200)), ttl)]}
    ends = ends or range(1, len(messages) + 1, 2)
    requests = [
        Request(
            end,
            model=model,
            time=time,
            body=head,
            whole=True,
            breakpoints=breakpoints(style, messages, end, ttl, ttl),
        )
        for end, time in zip(ends, times or [None] * len(ends), strict=True)
    ]
    run = Run(messages, requests, list(edits), Rules(), summary_tokens=600)
    assert_replays_as_the_reference(run)
    return run.served()


def reads_all_of(earlier, later):
    return later.read == earlier.read + earlier.written


def cleared(one):
    return sum(edit.get("cleared_tool_uses", 0) for edit in one.applied_edits)


def compaction(trigger, pause=False):
    return {"type": COMPACT, "trigger": amount("input_tokens", trigger), "pause_after_compaction": pause}


@pytest.mark.parametrize(
    ("newest", "counts"),
    [("", True), ("x", False), ("x" * 46, False), ("x" * 47, True), ("語" * 15, False), ("語" * 16, True)],
)
@pytest.mark.parametrize("inputs", [False, True])
def test_a_tiny_result_takes_a_slot_only_if_its_input_is_cleared(newest, counts, inputs):
    last = served([PROMPT, *reading(PAGE, newest)], clearing(clear_tool_inputs=inputs))[-1]
    assert cleared(last) == (counts or inputs)


@pytest.mark.parametrize(("blocks", "found"), [(17, True), (18, False)])
def test_the_lookback_is_20_positions_and_parallel_calls_are_one(blocks, found):
    calls, results = turn(0, *[PAGE] * 3)
    calls["content"][:0] = [text("Hm.")] * blocks
    assert reads_all_of(*served([PROMPT, calls, results])) == found


@pytest.mark.parametrize(("ttl", "life"), [("5m", 300), ("1h", 3600)])
@pytest.mark.parametrize("late", [0, 1])
def test_an_entry_lives_for_its_ttl_from_its_last_read(ttl, life, late):
    # The second request renews the first one's entry, which is all that the third's clear leaves intact.
    first, _, third = served(pages(2), clearing(), ttl=ttl, times=[0, life, 2 * life + late])
    assert third.read == (0 if late else first.written)


def test_keep_0_leaves_every_earlier_entry_intact():
    *_, before, last = served(pages(3), clearing(keep=0))
    assert reads_all_of(before, last)


@pytest.mark.parametrize("inputs", [False, True])
def test_a_cleared_input_breaks_the_cache_at_its_call(inputs):
    messages = [PROMPT, *turn(0, PAGE, arguments={"body": PAGE}), *turn(1, PAGE)]
    _, before, last = served(messages, clearing(clear_tool_inputs=inputs), style="reply")
    assert reads_all_of(before, last) != inputs


def test_a_mark_on_parallel_calls_outlasts_a_clear_that_changes_none_of_them():
    calls, results = turn(0, PAGE, PAGE, arguments={"body": PAGE})
    calls["content"][0]["input"] = {}
    edit = clearing(keep=2, clear_tool_inputs=True)
    _, before, last = served([PROMPT, calls, results, *turn(1, PAGE)], edit, style="reply")
    assert (cleared(last), reads_all_of(before, last)) == (1, True)


def test_a_stop_without_a_request_still_counts():
    edit = clearing() | {"trigger": amount("tool_uses", 2)}
    assert cleared(served(pages(4), edit, ends=[9])[-1]) == 2


def test_the_trigger_is_not_tested_between_parallel_results():
    edit = clearing() | {"trigger": amount("tool_uses", 2)}
    assert cleared(served([PROMPT, *turn(0, *[PAGE] * 4)], edit)[-1]) == 3


@pytest.mark.parametrize(("share", "warned"), [(1, True), (0.91, True), (0.85, False)])
def test_the_warning_comes_just_under_the_trigger(share, warned):
    size = served(pages(2))[-1].size
    assert served(pages(2), clearing(int(size / share)))[-1].size == size + 78 * warned


def test_the_trigger_sees_the_prompt_without_its_dropped_thinking():
    messages = [PROMPT, say("assistant", "Done.", thought(400)), say("user", "Go on."), *reading(PAGE, PAGE)]
    keep_one = {"type": THINKING, "keep": amount("thinking_turns", 1)}
    size = served(messages, keep_one)[-1].size
    assert [cleared(served(messages, keep_one, clearing(trigger))[-1]) for trigger in (size - 1, size)] == [
        1,
        0,
    ]


def test_under_both_rival_readings_the_trigger_does_not_see_thinking_that_a_summary_hides():
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}, text("Done.")]}
    ask = say("user", "Go on.")
    messages = [PROMPT, say("assistant", "Done.", thought(400)), ask, summary, ask, *reading(PAGE, PAGE)]
    rules = Rules(trigger_sees_thinking_cleared=False, resends_compacted=False)
    head = {"model": "claude-opus-5-5", "messages": messages, "rules": rules}
    keep_one = {"type": THINKING, "keep": amount("thinking_turns", 1)}
    size = ctxsim.count_tokens(**head, context_management={"edits": [keep_one]}).input_tokens
    edited = (
        ctxsim.apply(**head, context_management={"edits": [keep_one, clearing(trigger)]})
        for trigger in (size - 1, size)
    )
    assert [cleared(one) for one in edited] == [1, 0]


def test_a_turn_without_thinking_takes_no_slot():
    ask, reply = say("user", "Go on."), say("assistant", "Done.")
    messages = [PROMPT, say("assistant", "Done.", thought(40), thought(40)), ask, reply, ask]
    edits = [
        served(messages, {"type": THINKING, "keep": amount("thinking_turns", n)})[-1].applied_edits
        for n in (1, 2)
    ]
    assert [[edit["cleared_thinking_turns"] for edit in found] for found in edits] == [[1], []]


@pytest.mark.parametrize("pause", [False, True])
def test_a_summary_is_read_by_the_next_request_only_after_a_pause(pause):
    trigger = served(pages(2), compaction(10**6))[-1].size
    *_, at_trigger, compacted, after = served(pages(4), compaction(trigger, pause))
    assert (bool(at_trigger.compaction), bool(compacted.compaction)) == (False, True)
    assert reads_all_of(compacted, after) == pause


def test_a_request_that_grows_back_exactly_to_the_trigger_is_not_compacted():
    messages = [PROMPT, *reading(words(3000), PAGE)]
    size = served(messages, compaction(5000))[-1].size
    runs = (served(messages, compaction(trigger)) for trigger in (size - 1, size))
    assert [[bool(one.compaction) for one in run[1:]] for run in runs] == [[True, True], [True, False]]


def test_a_paused_summary_is_read_after_a_clear_behind_it():
    messages = [PROMPT, *reading(words(1500), PAGE, PAGE)]
    edits = clearing(keep=1), compaction(served(messages[:3], compaction(10**6))[-1].size - 1, pause=True)
    _, compacted, _, last = served(messages, *edits, style="last two")
    assert (bool(compacted.compaction), cleared(last), reads_all_of(compacted, last)) == (True, 2, True)


def test_a_compacting_request_has_no_warning_and_clearing_goes_on_measuring_what_it_hides():
    size = served(pages(3), compaction(10**6))[-1].size
    *_, compacted, after = served(pages(4), clearing(size), compaction(size - 1))
    assert compacted.compaction.size == size + 44
    assert (after.size < size, cleared(after)) == (True, 3)


def test_a_model_without_compaction_skips_the_edit():
    old = {"model": "claude-sonnet-4-5"}
    assert served(pages(2), compaction(1), **old) == served(pages(2), **old)
