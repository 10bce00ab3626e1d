import json

import pytest

from ctxsim.transcripts.model import Usage
from tests.transcripts.logs import START, read_lines, sent

ANSWER = "`total` never reads `order.discount`."
AFTER_COMPACTION = ["Summary: discounts are ignored. Be brief.", ANSWER, "pytest -q\n1 passed"]


@pytest.fixture
def lines(fixtures):
    return [json.loads(line) for line in (fixtures / "formats/pi.jsonl").read_bytes().splitlines()]


def as_list(lines):
    """The older form, which has no ids and counts entries instead."""
    lines = [{key: value for key, value in line.items() if key not in ("id", "parentId")} for line in lines]
    lines[7]["firstKeptEntryIndex"] = 5
    return lines


def test_an_empty_aborted_call_is_no_request(lines):
    [thread] = read_lines(lines).threads
    assert [request.time - START for request in thread.requests] == [15, 55, 85]
    assert sent(thread, 1)[1:] == ["thinking >toolu_1", "<toolu_1 Be brief."]
    assert thread.requests[1].recorded.usage == Usage(3, 3000, 120, 0, 14)


def test_a_call_that_was_stopped_part_way_has_incomplete_output(lines):
    lines[6]["message"]["stopReason"] = "aborted"
    assert [r.recorded.output_complete for r in read_lines(lines).threads[0].requests] == [True, False, True]


@pytest.mark.parametrize("form", [list, as_list])
def test_a_compaction_keeps_the_tail_that_stands_before_it(lines, form):
    assert sent(read_lines(form(lines)).threads[0]) == AFTER_COMPACTION


def test_a_damaged_line_does_not_shift_the_kept_tail(lines):
    lines = as_list(lines)
    lines[4] = '{"type": "mess'
    assert sent(read_lines(lines).threads[0]) == AFTER_COMPACTION


def test_going_back_in_the_tree_leaves_a_branch(lines):
    lines[8]["parentId"] = "e3"
    main, branch = read_lines(lines).threads
    assert sent(main)[-1] == "<toolu_1 pytest -q\n1 passed"
    assert (branch.kind, [request.billed for request in branch.requests]) == ("branch", [False, True])


def test_a_forked_session_gives_its_copied_requests_the_same_ids(lines):
    fork = [lines[0] | {"id": "other"}, *lines[1:4]]
    [original], [copy] = read_lines(lines).threads, read_lines(fork).threads
    assert copy.requests[0].id == original.requests[0].id is not None


def test_a_session_that_is_in_a_file_twice_is_billed_once(lines):
    threads = read_lines(lines + lines).threads
    assert [[request.billed for request in thread.requests] for thread in threads] == [
        [True] * 3,
        [False] * 3,
    ]
