"""A check that cannot be made exits 2 and says why. It never passes."""

import pytest

from tests.check.project import cli, request_body

BUDGET = {"max_peak_tokens": 10**6}


def assert_refused(run, reason):
    assert (run.exit_code, run.stdout) == (2, "")
    assert reason in run.stderr


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({}, "nothing to assert"),
        ({"never_clear": [], "tolerance": 0.1}, "nothing to assert"),
        ({"never_clear": ["memory"]}, "nothing to assert"),
        ({**BUDGET, "never_clear": ["Skill"]}, "Did you mean 'skill'?"),
        ({**BUDGET, "max_cost": 1}, "Did you mean max_cost_usd?"),
        ({**BUDGET, "transcripts": ["traces/*", "more/*"]}, "'more/*': it matches no file"),
        ({**BUDGET, "transcripts": []}, "no `transcripts`"),
        ({**BUDGET, "transcripts": [""]}, "transcripts"),
        ({**BUDGET, "baseline": "absent.json"}, "the baseline is missing"),
        ({**BUDGET, "config": None}, "`config` is missing"),
        ({**BUDGET, "config": "absent.json"}, "absent.json"),
        ({**BUDGET, "config": "absent.module:NAME"}, "ModuleNotFoundError"),
        ({**BUDGET, "config": "json:ABSENT"}, "AttributeError"),
        ({**BUDGET, "config": "json:loads"}, "a function"),
        ({**BUDGET, "config": '{"edits": [{"type": "clear"}]}'}, "unknown edit type"),
        ({**BUDGET, "config": False}, "not valid here"),
        ({**BUDGET, "cache": "2h"}, "cache"),
        ({**BUDGET, "calibration": "context.json"}, "not a calibration file"),
        ({"max_cost_usd": "nan"}, "max_cost_usd"),
        ({"max_cost_usd": "1,5"}, "max_cost_usd"),
        ({"max_cost_usd": True}, "max_cost_usd"),
        ({"max_cost_usd": "110%"}, "max_cost_usd"),
        ({"max_cost_vs_off": "$5"}, "max_cost_vs_off"),
        ({**BUDGET, "config": ""}, "config: it is empty"),
        ({**BUDGET, "memory_tool": "yes"}, "memory_tool: Expected `bool`"),
        ({**BUDGET, "never_clear": "skill, read"}, "one by one"),
        ({**BUDGET, "never_clear": ["sk*"]}, "one by one"),
        ({"max_cost_vs_off": -1}, "max_cost_vs_off"),
        ({"max_peak_tokens": 150.5}, "max_peak_tokens"),
        ({"max_cost_usd": 100, "model": "claude-opus-9"}, "no known price"),
    ],
)
def test_a_fault_in_a_check(project, keys, reason):
    project.checks(**keys)
    run = project.check()
    assert_refused(run, reason)
    assert "check 'ledger'" in run.stderr


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("# later\n", "no check"),
        ("check = []", "no check"),
        ("[[checks]]\nname = 'a'", "unknown key 'checks'"),
        ("[[check]\n", "not valid TOML"),
        (
            "[[check]]\nname='a'\nconfig='off'\ntranscripts='traces'\nmax_cost_usd=9\n" * 2,
            "2 checks are named",
        ),
    ],
)
def test_a_fault_in_the_file(project, text, reason):
    project.write("ctxsim.toml", text)
    assert_refused(project.check(), reason)


def test_no_file_of_checks(project):
    project.write("pyproject.toml", "[project]\nname = 'app'\n")
    assert_refused(cli("check", project.folder), "--init")
    assert_refused(cli("check", project.folder / "pyproject.toml"), "no check")


@pytest.mark.parametrize("budget", ["max_cost_usd", "max_cost_vs_off"])
def test_one_unpriced_transcript_under_a_cost_budget(project, budget):
    project.write("traces/other.json", request_body(steps=1, model="house-model"))
    project.checks(**{budget: 100})
    assert_refused(project.check(), "traces/other.json, 'house-model', has no known price")


@pytest.mark.parametrize("pattern", ["traces/*", "traces", "**/traces/**"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cut.json", '{"messages": [{"role": "user", '),
        ("empty.jsonl", ""),
        ("pointer.json", "version https://git-lfs.github.com/spec/v1\nsize 12\n"),
        ("other.jsonl", '{"level": "info"}\n'),
    ],
)
def test_a_transcript_that_cannot_be_read(project, pattern, name, content):
    project.write(f"traces/{name}", content)
    project.checks(transcripts=[pattern], **BUDGET)
    assert_refused(project.check(), name)


def test_a_folder_may_hold_other_files_but_not_only_those(project):
    project.write("traces/README.md", "Recorded in staging.")
    project.write("traces/agent-1.meta.json", {"agentType": "Explore"})
    project.write("notes/README.md", "Nothing here.")
    project.checks(transcripts=["traces"], **BUDGET)
    assert project.check().exit_code == 0
    project.checks(transcripts=["traces", "notes"], **BUDGET)
    assert_refused(project.check(), "'notes': it holds no request")


def test_a_module_that_exits_does_not_end_the_check_with_success(project):
    project.write("leaving_app.py", "raise SystemExit(0)")
    project.checks(config="leaving_app:CONTEXT", **BUDGET)
    assert_refused(project.check(), "SystemExit")


@pytest.mark.parametrize("options", [["--trigger", "30k"], ["--model", "claude-opus-5-5"], ["more.toml"]])
def test_options_that_would_be_ignored(project, options):
    project.checks(**BUDGET)
    assert_refused(project.check(*options), "--init")


def test_a_transcript_in_place_of_the_checks(project):
    assert_refused(cli("check", project.folder / "traces/long.json"), "one TOML file of checks")


def test_an_update_with_no_baseline_says_so(project):
    project.checks(**BUDGET)
    assert "--update wrote nothing" in project.check("--update").stderr


def test_a_pyproject_has_checks_by_its_tables_not_by_its_words(project):
    check = '{ config = "off", transcripts = "traces", max_peak_tokens = 1 }'
    project.write("pyproject.toml", f"[tool]\nctxsim.check = [{check}]\n")
    assert cli("check", project.folder).exit_code == 1
    project.write("pyproject.toml", "# [tool.ctxsim] has moved\n")
    project.checks(**BUDGET)
    assert cli("check", project.folder).exit_code == 0


@pytest.mark.parametrize("options", [[], ["--trigger", "30k"], ["--init", "absent"]])
def test_no_error_leaves_an_earlier_pass_in_the_reports(project, monkeypatch, options):
    monkeypatch.chdir(project.folder)
    file, reports = project.checks(**BUDGET), ("--junit", "out.xml", "--markdown", "out.md")
    assert cli("check", *reports).exit_code == 0
    file.unlink()
    assert cli("check", *options, *reports).exit_code == 2
    assert 'errors="1"' in project.read("out.xml")
    assert "could not run" in project.read("out.md")


def test_a_report_never_takes_the_place_of_a_baseline_to_come(project):
    project.checks(baseline="baseline.json")
    assert_refused(project.check("--update", "--junit", project.folder / "baseline.json"), "inputs")
    assert not (project.folder / "baseline.json").exists()


def test_an_init_that_fails_can_be_tried_again(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    failed = cli("check", "--init", "traces", "--exclude-tool", "Skill")
    assert_refused(failed, "Did you mean 'skill'?")
    assert "Commit" not in failed.stderr
    assert cli("check", "--init", "traces", "-c", "context.json").exit_code == 0
