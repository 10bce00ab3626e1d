import json

import pytest

from ctxsim.transcripts.model import Usage
from tests.transcripts.logs import START, billing, read_lines, sent, text


@pytest.fixture
def export(fixtures):
    return json.loads((fixtures / "formats/opencode.json").read_bytes())


def test_a_tool_part_is_a_call_and_a_result(export):
    [thread] = read_lines([export]).threads
    assert sent(thread)[1:] == ["thinking >toolu_1 >toolu_2", "<toolu_1 <toolu_2"]
    assert [block.get("is_error") for block in thread.messages[2]["content"]] == [None, True]
    assert (thread.requests[1].recorded.usage, thread.requests[1].time) == (
        Usage(3, 9000, 210, 0, 14),
        START + 20,
    )


def test_the_servers_bare_list_of_messages_reads_like_an_export(export):
    assert read_lines([export["messages"]]) == read_lines([export])


def test_several_steps_in_one_message_are_several_requests(export):
    export["messages"][1]["parts"] += export["messages"].pop()["parts"]
    [thread] = read_lines([export]).threads
    assert [request.recorded.usage.prompt for request in thread.requests] == [9003, 9213]


def test_a_message_aborted_before_any_reply_is_no_request(export):
    nothing = {"input": 0, "output": 0, "cache": {"read": 0, "write": 0}}
    export["messages"].insert(
        2, {"info": {"id": "stopped", "role": "assistant", "tokens": nothing}, "parts": []}
    )
    assert billing(read_lines([export])) == [("main", ["msg_oc1", "msg_oc2"])]


def test_a_summary_is_billed_and_then_replaces_the_history(export):
    last = export["messages"][-1]
    export["messages"].insert(
        2, {"info": last["info"] | {"id": "sum", "summary": True}, "parts": [text("summary")]}
    )
    [thread] = read_lines([export]).threads
    assert (len(thread.requests), sent(thread)) == (3, ["summary"])


def test_pruning_marks_the_next_request(export):
    export["messages"][1]["parts"][2]["state"]["time"] = {"compacted": (START + 15) * 1000}
    assert [request.client_cleared for request in read_lines([export]).threads[0].requests] == [False, True]


@pytest.mark.parametrize(("total", "output"), [(9227, 14), (9232, 19)])
def test_reasoning_is_added_to_the_output_only_where_the_total_shows_it_apart(export, total, output):
    export["messages"][-1]["parts"][-1]["tokens"] |= {"reasoning": 5, "total": total}
    assert read_lines([export]).threads[0].requests[1].recorded.usage.output == output
