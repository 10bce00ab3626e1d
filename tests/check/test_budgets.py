"""Each budget holds at its figure, fails below it, and says where and why."""

import json
import sys

import pytest

import ctxsim
from tests.check.project import clearing, cli, request_body, words


@pytest.fixture
def totals(project):
    return ctxsim.simulate(project.folder / "traces", clearing()).totals


@pytest.mark.parametrize(
    ("key", "figure", "step"),
    [
        ("max_peak_tokens", "peak_input_tokens", 1),
        ("max_cost_usd", "cost_usd", 1e-6),
        ("max_cache_breaks", "cache_breaks", 1),
    ],
)
def test_a_budget_holds_at_the_figure_and_fails_just_below(project, totals, key, figure, step):
    project.checks(**{key: getattr(totals, figure)})
    assert project.check().exit_code == 0
    project.checks(**{key: getattr(totals, figure) - step})
    failed = project.check()
    assert failed.exit_code == 1
    assert f"FAIL {key}" in words(failed.stdout)
    assert project.assertion(key)["place"]["transcript"] == "traces/long.json"


def test_the_cost_is_compared_with_off_under_the_same_what_ifs(project):
    what_if = {"model": "claude-opus-5-5", "cache": "1h"}
    on, off = (ctxsim.simulate(project.folder / "traces", c, **what_if).totals for c in (clearing(), None))
    for margin, code in ((1.0001, 0), (0.9999, 1)):
        project.checks(max_cost_vs_off=on.cost_usd / off.cost_usd * margin, **what_if)
        assert project.check().exit_code == code


def test_against_off_the_first_edit_is_named_and_not_the_tokens_that_a_config_adds(project):
    config = project.write("context.json", {"edits": [*clearing()["edits"], {"type": "compact_20260112"}]})
    on, off = (ctxsim.simulate(project.folder / "traces/long.json", c).threads[0] for c in (config, None))
    first = next(request.index for request in on.requests if request.applied_edits)
    assert on.requests[first - 1].input_tokens > off.requests[first - 1].input_tokens
    project.checks(max_cost_usd=0)
    assertion = project.assertion("max_cost_usd")
    assert assertion["place"]["request"] == first
    assert f"the first edit is at request {first}." in assertion["details"][1]


def test_the_peak_names_the_first_request_over_budget(project):
    requests = ctxsim.simulate(project.folder / "traces/long.json", clearing()).threads[0].requests
    project.checks(max_peak_tokens="5k")
    first = next(request.index for request in requests if request.input_tokens > 5000)
    assert project.assertion("max_peak_tokens")["place"]["request"] == first


def test_a_protected_tool_fails_until_it_is_excluded(project):
    requests = ctxsim.simulate(project.folder / "traces/long.json", clearing()).threads[0].requests
    first = next(request.index for request in requests if request.applied_edits)
    project.checks(never_clear=["skill"])
    failed = project.check()
    assert failed.exit_code == 1
    assert f"traces/long.json: request {first} is the first to lose a result of skill" in words(failed.stdout)
    assert "exclude_tools" in failed.stdout
    project.write("context.json", clearing(exclude_tools=["skill"]))
    assert project.check().exit_code == 0


def test_a_protected_tool_that_is_never_reached_passes(project):
    project.checks(never_clear="skill", transcripts="traces/short.json")
    assert project.check().exit_code == 0


def test_a_protected_tool_that_no_transcript_uses_is_warned_of(project):
    project.checks(never_clear=["memory"], max_cost_usd=100)
    passed = project.check()
    assert passed.exit_code == 0
    assert "no transcript uses 'memory'" in passed.stderr


def test_a_lint_error_fails_the_check(project):
    thinking = {"edits": [{"type": "clear_thinking_20251015"}]}
    project.write("context.json", {"model": "claude-opus-4-8", "context_management": thinking})
    project.checks(max_cost_usd=100)
    assert project.check().exit_code == 1
    assert "thinking" in project.assertion("lint")["details"][0]
    assert "keep their models" in project.check().stderr


def test_the_config_can_be_the_object_that_the_app_sends(project, monkeypatch):
    project.write("ledger_app/settings.py", f"print('loading')\nCONTEXT = {clearing(1234)!r}")
    project.checks(config="ledger_app.settings:CONTEXT", max_cost_usd=100)
    monkeypatch.chdir(project.folder / "traces")
    path = list(sys.path)
    assert json.loads(project.check("--json").stdout)["checks"][0]["config"] == clearing(1234)
    assert sys.path == path


def test_checks_are_found_in_pyproject(project, monkeypatch):
    table = project.checks(max_cache_breaks=0).read_text().replace("[[check]]", "[[tool.ctxsim.check]]")
    project.write("pyproject.toml", f'[project]\nname = "app"\n{table}')
    monkeypatch.chdir(project.folder)
    assert "both here and in" in cli("check").stderr
    (project.folder / "ctxsim.toml").unlink()
    assert cli("check").exit_code == 1


def test_values_as_people_type_them_mean_the_same(project):
    project.checks(max_peak_tokens=9000, max_cost_usd=0.01, max_cost_vs_off=0.5)
    clean = project.check().stdout
    typed = project.checks(
        max_peak_tokens="9k", max_cost_usd="$0.01", max_cost_vs_off="50%", transcripts=".\\traces\\*.json"
    )
    typed.write_bytes(
        typed.read_text().replace("[[check]]", "[check]").replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert project.check().stdout == clean


def test_a_pattern_may_cover_the_projects_own_settings(project):
    project.write("run.json", request_body(steps=1))
    project.checks(transcripts=["*.json"], baseline="baseline.json")
    assert [project.check(*options).exit_code for options in (["--update"], [])] == [0, 0]


def test_an_edit_that_none_of_the_transcripts_models_supports_fails(project):
    project.write("context.json", {"edits": [{"type": "compact_20260112"}]})
    project.write("old/run.json", request_body(steps=1, model="claude-haiku-4-5"))
    project.write("other/run.json", request_body(steps=1, model="gpt-4o"))
    for transcripts, code in ((["old"], 1), (["old", "traces"], 0), (["other"], 0)):
        project.checks(transcripts=transcripts, max_peak_tokens=10**6)
        assert project.check().exit_code == code


def test_a_request_without_edits_is_said_to_be_off(project):
    project.write("context.json", {"model": "claude-sonnet-4-6", "max_tokens": 100})
    project.checks(max_cost_vs_off=1.0)
    assert 'checked as "off"' in project.check().stderr
