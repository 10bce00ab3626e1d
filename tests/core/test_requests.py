"""`count_tokens` and `apply`, in Python and on the command line."""

import copy
import json

import pytest
from anthropic.types.beta import BetaMessageTokensCount, BetaTextBlock
from pydantic import BaseModel

import ctxsim
from ctxsim.tokens import PLACEHOLDER
from tests.core.runs import BASE, CLEAR, FREED, RESULT, TURN, amount, body, clearing, save, turn

WHOLE = BASE + 4 * TURN


def results(messages):
    return [b["content"] for message in messages for b in message["content"] if b["type"] == "tool_result"]


def test_a_count_has_the_sizes_before_and_after_in_the_shape_of_the_api():
    reply = ctxsim.count_tokens(**body(4), context_management=clearing(), betas=["any"])
    as_the_sdk_reads_it = BetaMessageTokensCount.model_validate(reply.to_dict())
    assert as_the_sdk_reads_it.input_tokens == WHOLE - 3 * FREED
    assert as_the_sdk_reads_it.context_management.original_input_tokens == WHOLE


def test_apply_puts_placeholders_in_a_copy():
    request = body(4, context_management=clearing())
    before = copy.deepcopy(request)
    edited = ctxsim.apply(**request)
    assert results(edited.messages) == [PLACEHOLDER] * 3 + [RESULT]
    assert edited.applied_edits == [
        {"type": CLEAR, "cleared_tool_uses": 3, "cleared_input_tokens": 3 * FREED}
    ]
    edited.messages[0]["content"][0]["text"] = "changed"
    assert request == before


def test_sdk_objects_count_as_dicts_do():
    request = body(1)
    request["messages"][1]["content"][0] = BetaTextBlock(type="text", text="Now")
    assert ctxsim.count_tokens(**request).input_tokens == BASE + TURN


def test_batches_stay_cleared_through_a_turn_that_adds_nothing_countable():
    request = body(2)
    request["messages"] += turn(3, RESULT, "memory")
    config = clearing(1, exclude_tools=["memory"], clear_at_least=amount(100))
    edited = ctxsim.apply(**request, context_management=config, rules={"clear_at_least": "batches"})
    assert results(edited.messages) == [PLACEHOLDER, RESULT, RESULT]


def test_what_apply_prints_counts_as_the_request_does(tmp_path, cli):
    path = save(tmp_path / "request.json", body(4, context_management=clearing()))
    applied = cli("apply", path).stdout
    assert "context_management" not in json.loads(applied)
    assert cli.json("count", "-", stdin=applied)["input_tokens"] == WHOLE - 3 * FREED
    assert cli.json("count", path)["input_tokens"] == WHOLE - 3 * FREED


def test_flags_replace_the_config_of_the_request(tmp_path, cli):
    path = save(tmp_path / "request.json", body(4, context_management=clearing()))
    assert cli.json("count", path, "--trigger", "58k", "--keep", "3")["input_tokens"] == WHOLE - FREED


@pytest.mark.parametrize("command", ["count", "apply"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"model": "claude-opus-5-5"}', "no `messages`"),
        ('{"messages": [}', "not valid JSON"),
        (json.dumps(body(0, context_management={"edits": [{"type": "trim"}]})), "edits.0.type"),
    ],
)
def test_a_bad_request_is_refused_by_name(tmp_path, cli, command, text, cause):
    (tmp_path / "bad.json").write_text(text)
    message = cli.refusal(command, tmp_path / "bad.json")
    assert "bad.json" in message and cause in message


def test_a_class_as_the_output_format_counts_as_its_schema():
    class Answer(BaseModel):
        total: int

    schema = {"type": "json_schema", "schema": Answer.model_json_schema()}
    counted = ctxsim.count_tokens(**body(0), output_format=Answer)
    assert counted == ctxsim.count_tokens(**body(0), output_format=schema)
    assert counted.input_tokens > BASE


@pytest.mark.parametrize("call", [ctxsim.count_tokens, ctxsim.apply])
def test_a_misspelt_config_is_not_taken_for_off(call):
    with pytest.raises(ctxsim.InputError, match="Write context_management"):
        call(**body(1), context_managment=clearing())
