"""The map against cases worked out by hand, and against what `apply` sends."""

from bisect import bisect_right

import pytest

import ctxsim
from ctxsim.analysis.contextmap import ZONES, map_thread, outline_thread
from tests.core.runs import clearing, compacting, keeping_thinking
from tests.tune.agents import body, reads, run

LETTERS = {
    "cached": ".",
    "written": "w",
    "rewritten": "R",
    "cleared": "_",
    "summarised": "S",
    "uncached": "u",
}


def picture(traces, config=None, **what_if):
    """Return one line per request: the system prompt, and after a space each block."""
    drawn = map_thread(ctxsim.simulate(traces, config, **what_if))
    lines = []
    for step, (head, zones) in enumerate(zip(drawn.head, drawn.zones, strict=True)):
        states = [ZONES[bisect_right(zones, block)] for block in range(zones[-1])]
        gone = [
            state != "summarised" and at <= step for state, at in zip(states, drawn.cleared_at, strict=False)
        ]
        blocks = "".join(LETTERS["cleared" if g else state] for state, g in zip(states, gone, strict=True))
        lines.append(f"{LETTERS[head]} {blocks}")
    return lines


def test_without_edits_each_block_is_written_once():
    assert picture(run(reads(2, 2000))) == ["w w", ". .ww", ". ...ww"]


def test_a_log_without_breakpoints_is_uncached():
    assert picture(run(reads(1, 2000), cached=False)) == ["u u", "u uuu"]


def test_a_clear_has_all_written_again_from_the_last_entry_before_it():
    assert picture(run(reads(5, 2000)), clearing(9000, keep=2))[3:] == [
        ". .....ww",
        ". .R_R_RRww",  # The first request left an entry that ends with the prompt.
        ". .._._....ww",
    ]


def test_an_expiry_has_the_system_prompt_written_again_too():
    assert picture(run(reads(2, 2000), gaps=[10, 900]))[2] == "R RRRww"


def test_a_summary_stands_for_all_before_it():
    assert picture(run(reads(4, 20_000)), compacting(55_000))[2:] == [". ...ww", ". SSSSSSS", ". SSSSSSSww"]


def test_dropped_thinking_counts_as_cleared():
    request = body(["Go on.", "And on."])
    for message in request["messages"][1::2]:
        thought = {"type": "thinking", "thinking": "hmm " * 300, "signature": "x"}
        message["content"] = [thought, {"type": "text", "text": "Done."}]
    # H3: the turn in progress takes one of the two slots.
    assert picture(ctxsim.load(request), keeping_thinking(2))[1:] == [". .www", ". ._RRwww"]


@pytest.mark.parametrize("more", [{}, {"clear_tool_inputs": True}, {"exclude_tools": ["grep"]}])
def test_the_cleared_blocks_are_those_that_apply_changes(more):
    steps = [
        ("grep" if n % 3 else "read", {"path": f"{n}.txt " * 20}, 700 + 300 * (n % 4)) for n in range(12)
    ]
    request, config = body(steps), clearing(5000, keep=2, **more)
    lines = picture(ctxsim.load(request), config)
    assert "_" in lines[-1]
    for number, line in enumerate(lines):
        sent = request["messages"][: 2 * number + 1]
        edited = ctxsim.apply(**request | {"messages": sent, "context_management": config}).messages
        assert [letter == "_" for letter in line[2:]] == [a != b for a, b in zip(sent, edited, strict=True)]


def test_the_outline_names_and_sizes_each_block():
    outline = outline_thread(ctxsim.simulate(run(reads(1, 2000))))
    assert [outline.labels[label] for label in outline.label] == ["user text", "read inputs", "read results"]
    assert outline.tokens[2] == pytest.approx(2000, abs=30)
    assert outline.head_tokens == pytest.approx(1500, abs=30)


def test_in_real_logs_the_zones_are_in_order_and_only_a_break_writes_again(shared):
    config = {"edits": [*clearing(30_000, keep=3)["edits"], *compacting(70_000)["edits"]]}
    logs = shared / "transcripts/claude-code"
    for trace in ctxsim.load([logs / "opus46-compact.jsonl", logs / "opus46-rewind.jsonl"]):
        result = ctxsim.simulate([trace], config)
        for zones, request in zip(map_thread(result).zones, result.threads[0].requests, strict=True):
            assert zones == sorted(zones)
            assert request.cache_break or zones[1] == zones[2]
