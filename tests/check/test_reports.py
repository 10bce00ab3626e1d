"""The reports that CI reads, `--init`, and the worked example."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from ctxsim.report.markdown import escape
from tests.check.project import Project, clearing, cli, request_body, words

HOSTILE = "a|b <img src=x> [x](http://example.com) @team #1 \x1b[31m\n# `$x$` \uffff"


def reports(project):
    run = project.check("--junit", project.folder / "out.xml", "--markdown", project.folder / "out.md")
    return run, ElementTree.fromstring(project.read("out.xml")), project.read("out.md")


def test_junit_has_a_case_for_each_check_with_its_explanation(project):
    failing = project.checks(max_cache_breaks=0).read_text()
    project.write("ctxsim.toml", failing + failing.replace("ledger", "loose").replace("= 0", "= 99"))
    run, suites, summary = reports(project)
    assert run.exit_code == 1
    assert (suites[0].get("tests"), suites[0].get("failures"), suites[0].get("errors")) == ("2", "1", "0")
    ledger, loose = suites[0]
    assert (ledger.get("name"), loose.find("failure")) == ("ledger", None)
    assert "traces/long.json has the most" in ledger.find("failure").text
    assert summary.startswith("## ctxsim: 1 of 2 checks failed")
    assert "| ledger | **failed** |" in summary
    assert "| loose | passed |" in summary


@pytest.mark.parametrize("keys", [{"transcripts": ["absent/*"]}, {"max_cots_usd": 1}])
def test_a_run_that_is_stopped_leaves_no_old_pass_behind(project, keys):
    project.checks(max_cost_usd=100)
    assert reports(project)[0].exit_code == 0
    project.checks(max_cost_usd=100, **keys)
    run, suites, summary = reports(project)
    assert (run.exit_code, suites[0].get("errors")) == (2, "1")
    assert "could not run" in summary


def test_names_stay_text_everywhere(project):
    project.write("traces/long.json", request_body(first_tool=HOSTILE))
    project.checks(name=HOSTILE, never_clear=[HOSTILE])
    run, suites, summary = reports(project)
    assert run.exit_code == 1
    assert "\x1b" not in run.stdout + summary
    assert suites[0][0].get("name").startswith("a|b <img src=x>")
    assert not any(markup in summary for markup in ("a|b", "<img", "[x]", "http://", "@team", "\n# ", "$x$"))
    assert escape("clear_at_least _x_") == r"clear_at_least \_x\_"


@pytest.mark.parametrize("option", ["--junit", "--markdown", "--html"])
@pytest.mark.parametrize("name", ["ctxsim.toml", "context.json", "baseline.json", "traces/long.json"])
def test_a_report_replaces_no_input(pinned, option, name):
    before = pinned.read(name)
    assert pinned.check(option, pinned.folder / name).exit_code == 2
    assert pinned.read(name) == before


@pytest.mark.parametrize("name", ["context.json", "baseline.json"])
def test_nor_does_the_report_of_a_faulty_file_of_checks(pinned, name):
    before = pinned.read(name)
    pinned.checks(baseline="baseline.json", misspelt=1)
    assert pinned.check("--markdown", pinned.folder / name).exit_code == 2
    assert pinned.read(name) == before


def test_html_is_written(pinned):
    assert pinned.check("--html", pinned.folder / "out.html").exit_code == 0
    assert "ledger" in pinned.read("out.html")


@pytest.mark.parametrize(
    "config",
    [
        ["--config", "context.json"],
        ["--config", json.dumps(clearing())],
        ["--trigger", "3k", "--exclude-tool", "skill"],
        [],
    ],
)
def test_init_writes_a_check_that_passes_without_the_logs(project, monkeypatch, config):
    monkeypatch.chdir(project.folder)
    assert cli("check", "--init", "traces", *config, "--cache", "1h").exit_code == 0
    shutil.rmtree("traces")
    assert cli("check").exit_code == 0
    assert 'cache = "1h"' in project.read("ctxsim.toml")
    assert not any(
        b"Tidy" in file.read_bytes() or b"long" in file.read_bytes() for file in project.folder.iterdir()
    )


def test_init_in_another_folder_follows_the_config_and_uses_exports_as_they_are(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    cli("export", "traces", "-o", "exports/[all].json")
    assert (
        cli("check", "--init", "ci/ctxsim.toml", "exports/[all].json", "--config", "context.json").exit_code
        == 0
    )
    assert sorted(path.name for path in (project.folder / "ci").iterdir()) == [
        "ctxsim-baseline.json",
        "ctxsim.toml",
    ]
    project.write("context.json", clearing(0))
    assert cli("check", "ci").exit_code == 1


@pytest.mark.parametrize("name", ["ctxsim.toml", "ctxsim-baseline.json", "ctxsim-traces.json"])
def test_init_overwrites_nothing(project, monkeypatch, name):
    monkeypatch.chdir(project.folder)
    project.write(name, "mine")
    assert cli("check", "--init", "traces").exit_code == 2
    assert [path.read_text() for path in project.folder.glob("ctxsim*")] == ["mine"]


def test_the_worked_example_passes_until_clear_at_least_is_0(tmp_path, fixtures):
    shutil.copytree(fixtures / "ci", tmp_path, dirs_exist_ok=True)
    assert cli("check", tmp_path).exit_code == 0
    config = tmp_path / "agent/context.json"
    config.write_text(config.read_text().replace("40000", "0"))
    run = cli("check", tmp_path)
    assert run.exit_code == 1
    for part in (
        "clear_at_least 40,000 -> 0",
        "Cache breaks (tool results cleared)",
        "written to the cache again",
    ):
        assert part in words(run.stdout)
    assert words(run.stdout) in words((fixtures.parent / "docs/ci.md").read_text())


def test_the_bytes_depend_on_no_time_zone_hash_seed_or_folder(tmp_path):
    outputs = []
    for seed, zone in enumerate(["Pacific/Kiritimati", "America/St_Johns"]):
        project = Project(tmp_path / str(seed))
        arguments = [
            "--init",
            "traces",
            "--trigger",
            "3k",
            "--json",
            "--junit",
            "out.xml",
            "--markdown",
            "out.md",
        ]
        run = subprocess.run(
            [sys.executable, "-m", "ctxsim", "check", *arguments],
            cwd=project.folder,
            env={**os.environ, "TZ": zone, "PYTHONHASHSEED": str(seed)},
            capture_output=True,
            check=True,
        )
        outputs.append([run.stdout, *(path.read_bytes() for path in sorted(project.folder.glob("*.*")))])
    assert len(outputs[0]) == 7
    assert outputs[0] == outputs[1]
