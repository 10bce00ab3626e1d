"""Logs as people write them by hand around the SDK."""

import json

import pytest

import ctxsim
from tests.core.runs import BASE, TURN, body, exchange, save_lines, turn, usage

CALLS = [
    exchange(n, body(n, cached=False), usage(BASE + n * TURN, n and BASE + (n - 1) * TURN)) for n in range(4)
]


def flat(call):
    return call["request"] | {"usage": call["response"]["usage"]}


def with_the_reply_added(call):
    reply = {"role": "assistant", "content": call["response"]["content"]}
    return flat(call) | {"messages": [*call["request"]["messages"], reply]}


def content_alone(call):
    return call | {"response": call["response"]["content"], "usage": call["response"]["usage"]}


def messages_alone(call):
    return {key: flat(call)[key] for key in ("model", "messages", "usage")}


@pytest.mark.parametrize("shape", [flat, with_the_reply_added, content_alone, messages_alone])
def test_usage_beside_the_request_is_read(tmp_path, shape):
    proper = ctxsim.simulate(save_lines(tmp_path / "a.jsonl", CALLS)).totals
    assert proper.cache_read_input_tokens
    assert ctxsim.simulate(save_lines(tmp_path / "b.jsonl", list(map(shape, CALLS)))).totals == proper


def test_usage_beside_one_whole_run_is_not_taken_for_a_request(tmp_path):
    result = ctxsim.simulate(save_lines(tmp_path / "a.jsonl", [flat(CALLS[-1])]))
    assert result.totals.requests == 4
    assert any("may be a total" in note for note in result.assumptions)


def test_one_list_logged_without_copies_is_refused(tmp_path):
    aliased = [call | {"request": CALLS[-1]["request"]} for call in CALLS]
    with pytest.raises(ctxsim.InputError, match="Log a copy"):
        ctxsim.load(save_lines(tmp_path / "a.jsonl", aliased))


@pytest.mark.parametrize("content", [["TextBlock(text='Hi')"], "[BetaTextBlock(text='Hi')]"])
def test_reprs_are_refused_as_replies_and_read_as_a_tools_output(tmp_path, content):
    messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": content}]
    with pytest.raises(ctxsim.InputError, match="model_dump"):
        ctxsim.load(save_lines(tmp_path / "a.json", [messages]))
    printed = [messages[0], *turn(1, "[TextBlock(text='Hi')]")]
    assert ctxsim.simulate(save_lines(tmp_path / "b.json", [printed])).totals.requests == 2


def test_responses_alone_are_billed_with_a_warning(tmp_path):
    result = ctxsim.simulate(save_lines(tmp_path / "a.jsonl", [call["response"] for call in CALLS]))
    assert result.totals.requests == 4
    assert "log the requests too" in result.warnings[0]


@pytest.mark.parametrize("turns", [0, 2])
def test_text_given_for_a_path_is_not_quoted(turns):
    with pytest.raises(ctxsim.InputError, match="not a path") as refused:
        ctxsim.load(json.dumps(body(turns)["messages"]))
    assert "Go." not in repr(refused.value)


def test_swapped_arguments_are_named():
    with pytest.raises(ctxsim.InputError, match="order of the arguments"):
        ctxsim.simulate({"edits": []}, ctxsim.load(body(1)))
