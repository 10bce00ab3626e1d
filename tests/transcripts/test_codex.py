import json

import pytest

from tests.transcripts import tides
from tests.transcripts.tides import read


@pytest.fixture
def rollout(fixtures):
    return list(map(json.loads, (fixtures / "formats/codex.jsonl").read_text().splitlines()))


def said(role, words):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}


def test_a_rollout_is_the_same_run(rollout):
    transcript = read(tuple(rollout))
    assert transcript.format == "codex"
    tides.check(transcript)
    assert [request.id for request in transcript.threads[0].requests] == ["resp_0", "resp_1", "resp_2"]


def test_a_rollout_without_usage_records_is_counted_from_text(rollout):
    tides.check(read(tuple(line for line in rollout if line["type"] != "token_usage_record")), recorded=False)


def test_a_compaction_replaces_the_history(rollout):
    kept = [said("user", tides.PROMPT), said("assistant", "Kept."), said("user", "A summary.")]
    rollout.append({"type": "compacted", "payload": {"message": "A summary.", "replacement_history": kept}})
    rollout.append({"type": "response_item", "payload": said("assistant", "Done.")})
    (thread,) = read(tuple(rollout)).threads
    assert [(request.start, request.end) for request in thread.requests[2:]] == [(0, 5), (6, 9)]


@pytest.mark.parametrize(
    ("kind", "payload", "warning"),
    [("response_item", "web_search_call", "left out"), ("event_msg", "thread_rolled_back", "rolled back")],
)
def test_what_is_not_replayed_gets_a_warning(rollout, kind, payload, warning):
    assert warning in read((*rollout, {"type": kind, "payload": {"type": payload}})).warnings[0]
