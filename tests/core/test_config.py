import json

import numpy as np
import pytest
import yaml

import ctxsim
from ctxsim.config import OFF, config_from_flags, parse_amount, parse_config
from tests.core.runs import CLEAR, COMPACT, THINK, amount, body, clearing

EVERYTHING = {
    "edits": [
        {"type": THINK, "keep": amount(2, "thinking_turns")},
        {
            "type": CLEAR,
            "trigger": amount(30_000),
            "keep": amount(4, "tool_uses"),
            "clear_at_least": amount(5_000),
            "exclude_tools": ["memory"],
            "clear_tool_inputs": True,
        },
        {"type": COMPACT, "trigger": amount(120_000)},
    ]
}
AS_TOML = f"""
[[edits]]
type = "{THINK}"
keep = {{ type = "thinking_turns", value = 2 }}
[[edits]]
type = "{CLEAR}"
trigger = {{ type = "input_tokens", value = 30_000 }}
keep = {{ type = "tool_uses", value = 4 }}
clear_at_least = {{ type = "input_tokens", value = 5_000 }}
exclude_tools = ["memory"]
clear_tool_inputs = true
[[edits]]
type = "{COMPACT}"
trigger = {{ type = "input_tokens", value = 120_000 }}
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(EVERYTHING)),
        ("marked.json", "\ufeff" + json.dumps(EVERYTHING, indent=2).replace("\n", "\r\n")),
        ("request.json", json.dumps(body(0, context_management=EVERYTHING))),
        ("extra.json", json.dumps(body(0, extra_body={"context_management": EVERYTHING}))),
        ("a.yaml", yaml.safe_dump({"context_management": EVERYTHING})),
        ("a.toml", AS_TOML),
    ],
)
def test_a_file_gives_the_same_config_as_the_dict(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert parse_config(tmp_path / name).to_api() == EVERYTHING


def test_inline_json_and_flags_spell_the_same_config():
    flags = {"trigger": "30k", "keep": "4", "clear_at_least": "5,000", "compact_at": "0.12m"}
    spelled = config_from_flags(**flags, exclude_tools=["memory"], clear_tool_inputs=True, keep_thinking="2")
    assert spelled == EVERYTHING == parse_config(json.dumps(EVERYTHING)).to_api()


def test_omitted_fields_take_the_defaults_of_the_api():
    config = parse_config({"edits": [{"type": CLEAR}, {"type": COMPACT}]})
    assert config.describe() == "clear at 100k, keep 3; compact at 150k"


@pytest.mark.parametrize("nothing", [None, "off", {"edits": []}, {"context_management": None}, body(0)])
def test_no_edits_is_off(nothing):
    assert parse_config(nothing) == OFF


@pytest.mark.parametrize(
    ("edits", "path", "fix"),
    [
        ([{"type": "clear_tool_uses"}], "edits.0.type", f"Did you mean {CLEAR}?"),
        ([{"type": "trim_20270101"}], "edits.0.type", "trim_20270101"),
        ([{"type": CLEAR, "keep": 3}], "edits.0.keep", '{"type": "tool_uses", "value": 3}'),
        ([{"type": CLEAR, "keep": amount(3)}], "edits.0.keep.type", '"tool_uses"'),
        ([{"type": CLEAR, "trigger": amount("30k")}], "edits.0.trigger.value", "whole number"),
        ([{"type": CLEAR, "trigger": amount(True)}], "edits.0.trigger.value", "whole number"),
        ([{"type": CLEAR, "exclude_tool": ["a"]}], "edits.0.exclude_tool", "exclude_tools"),
        ([{"type": CLEAR, "exclude_tools": "memory"}], "edits.0.exclude_tools", '["memory"]'),
        ([{"type": COMPACT, "trigger": amount(49_999)}], "edits.0.trigger.value", "at least 50000"),
        ([{"type": CLEAR}, {"type": THINK}], "edits.1", "top of `edits`"),
        ([{"type": CLEAR}, {"type": CLEAR}], "edits.1", "Keep one"),
    ],
)
def test_a_malformed_config_is_refused_with_its_path_and_the_fix(steady, edits, path, fix):
    with pytest.raises(ctxsim.InputError) as refused:
        ctxsim.simulate(steady, {"edits": edits})
    assert refused.value.place == path
    assert fix in str(refused.value)


def test_a_sweep_names_the_config_that_is_malformed(steady):
    with pytest.raises(ctxsim.InputError, match=r"configs\[1\]: edits.0.trigger.value"):
        ctxsim.sweep(steady, [clearing(), clearing(0)])


@pytest.mark.parametrize("text", ["", "-1", "1.5", "30.000", "3,00", "30kb", "0.0005k"])
def test_an_amount_that_could_be_misread_is_refused(text):
    with pytest.raises(ctxsim.InputError, match="--trigger"):
        parse_amount(text, "--trigger")


def test_numpy_numbers_are_numbers(steady):
    swept = ctxsim.sweep(steady, [clearing(trigger) for trigger in np.arange(58_000, 60_000, 1000)])
    assert swept.totals(0) == ctxsim.simulate(steady, clearing(58_000)).totals


def test_a_config_a_level_too_deep_does_not_pass_for_off():
    with pytest.raises(ctxsim.InputError, match=r"model_kwargs\.context_management"):
        parse_config({"model": "claude-opus-5-5", "model_kwargs": {"context_management": {"edits": []}}})


def test_arguments_without_a_model_are_a_request_too():
    sent = {"context_management": {"edits": [{"type": "compact_20260112"}]}}
    assert parse_config({"extra_body": sent}).compact
    assert [finding.rule for finding in ctxsim.lint({**sent, "betas": []})] == ["missing-beta-header"]


def test_the_flag_at_fault_is_named():
    with pytest.raises(ctxsim.InputError, match=r"^--keep: "):
        config_from_flags(trigger_uses=3, keep=10**17)


@pytest.mark.parametrize(
    ("what_if", "reason"),
    [
        ({"modle": "claude-opus-5-5"}, "modle: there is no such option"),
        ({"prices": "prices.json"}, "prices: Expected"),
        ({"rules": 3}, "rules: Expected"),
        ({"summary_tokens": True}, "summary_tokens: True"),
    ],
)
def test_a_malformed_what_if_is_refused_by_name(steady, what_if, reason):
    with pytest.raises(ctxsim.InputError) as refusal:
        ctxsim.simulate(steady, **what_if)
    assert reason in str(refusal.value)


@pytest.mark.parametrize("amount", [np.int64(2000), 2e3, "2k"])
def test_a_what_if_takes_any_whole_number(steady, amount):
    assert ctxsim.simulate(steady, summary_tokens=amount).what_if.summary_tokens == 2000
