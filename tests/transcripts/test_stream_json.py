import json

import pytest

from tests.transcripts.logs import START, billing, read_lines, sent, text


@pytest.fixture
def lines(fixtures):
    return [json.loads(line) for line in (fixtures / "formats/stream-json.jsonl").read_bytes().splitlines()]


def outputs(transcript):
    return [(r.recorded.usage.output, r.recorded.output_complete) for r in transcript.threads[0].requests]


def test_a_subagents_lines_are_a_thread_of_their_own(lines):
    transcript = read_lines(lines)
    main, agent = transcript.threads
    assert billing(transcript) == [("main", ["msg_sj1", "msg_sj3"]), ("subagent", ["msg_sj2"])]
    assert sent(main) == ["?", "thinking >toolu_1 >toolu_2", "<toolu_1 <toolu_2"]
    assert sent(agent) == ["Read the test."]
    assert [request.time for request in main.requests] == [None, START + 12]


def test_the_python_sdks_objects_read_as_the_lines_that_they_came_from(lines, fixtures):
    objects = read_lines((fixtures / "formats/agent-sdk.jsonl").read_text().splitlines())
    untimed = read_lines([line | {"timestamp": None} for line in lines])
    assert (objects.format, objects.warnings) == ("stream-json", untimed.warnings)
    assert objects.threads == untimed.threads


def test_the_true_output_total_is_shared_by_size(lines):
    (long, complete), (short, _) = outputs(read_lines(lines))
    assert (long + short, complete) == (170, True)
    assert long > 3 * short


def test_a_total_for_other_requests_than_those_read_is_not_shared(lines):
    del lines[-2]
    assert outputs(read_lines(lines)) == [(1, False)]


def test_requests_that_the_stream_hides_are_reported(lines):
    [warning] = read_lines(lines).warnings
    assert "5,123 of the run's 34,392 input tokens" in warning


def test_partial_message_events_give_the_final_output(lines):
    envelope = {"type": "stream_event", "session_id": "5d1c-shop", "parent_tool_use_id": None}
    start = envelope | {"event": {"type": "message_start", "message": {"id": "msg_sj3"}}}
    delta = envelope | {
        "event": {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 31}}
    }
    assert outputs(read_lines([*lines[:-2], start, lines[-2], delta])) == [(1, False), (31, True)]


def test_a_compaction_starts_the_history_anew(lines):
    boundary = {"type": "system", "subtype": "compact_boundary", "session_id": "5d1c-shop"}
    summary = lines[3] | {"message": {"role": "user", "content": [text("summary")]}}
    assert sent(read_lines([*lines[:-2], boundary, summary, lines[-2]]).threads[0]) == ["summary"]
