"""The baseline notices a change, names its cause, and ignores what is no change."""

import json
import shutil

import msgspec
import pytest

import ctxsim
from ctxsim import models
from ctxsim.analysis.check.baseline import read_entry
from ctxsim.engine import plan
from tests.check.project import MODEL, clearing, cli, request_body, words


def failure(project, *options):
    run = project.check(*options)
    assert run.exit_code == 1
    return words(run.stdout)


def test_it_is_sorted_and_the_same_from_any_folder(pinned, monkeypatch):
    text = pinned.read("baseline.json")
    assert text == json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n"
    monkeypatch.chdir(pinned.folder / "traces")
    assert [cli("check", "..", *options).exit_code for options in ([], ["--update"])] == [0, 0]
    assert pinned.read("baseline.json") == text


def test_a_changed_config_gives_old_against_new_and_the_first_request_that_differs(pinned):
    old, new = (ctxsim.simulate(pinned.folder / "traces/long.json", clearing(n)) for n in (6000, 0))
    pairs = zip(old.threads[0].requests, new.threads[0].requests, strict=True)
    first = next(a.index for a, b in pairs if a.input_tokens != b.input_tokens)
    stored = pinned.read("baseline.json")
    pinned.write("context.json", clearing(0))
    said = failure(pinned)
    assert "ledger" in said
    assert "The config changed: clear_at_least 6,000 -> 0." in said
    assert f"cache breaks {old.totals.cache_breaks} -> {new.totals.cache_breaks}" in said
    assert f"traces/long.json: they first part at request {first}." in said
    assert "short.json" not in said
    assert "ctxsim changed" not in said
    assert pinned.read("baseline.json") == stored
    assert [pinned.check(*options).exit_code for options in (["--update"], [])] == [0, 0]


def test_the_tolerance_is_a_share_of_the_old_figure_either_way(pinned):
    for size, tolerance, code in ((909, 0.02, 0), (909, 0.005, 1), (891, "2%", 0), (891, 0.005, 1)):
        pinned.write("traces/short.json", request_body(steps=2, size=size))
        pinned.checks(baseline="baseline.json", tolerance=tolerance)
        assert pinned.check().exit_code == code


def test_a_changed_transcript_is_told_from_a_changed_config(pinned):
    body = request_body()
    body["messages"][6]["content"][0]["content"] *= (
        2  # The third result, which request 3 is the first to send.
    )
    pinned.write("traces/long.json", body)
    said = failure(pinned)
    assert "traces/long.json: the transcript changed" in said
    assert "first parts from the baseline at request 3," in said
    assert "config changed" not in said


def test_a_changed_ctxsim_is_told_from_both(project, monkeypatch):
    project.write("traces/long.json", request_body(steps=6, size=12_000))
    project.write(
        "context.json",
        {"edits": [{"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}}]},
    )
    project.checks(baseline="baseline.json")
    project.check("--update")
    # Other line endings and indents are the same transcript.
    project.write(
        "traces/long.json", json.dumps(request_body(steps=6, size=12_000), indent=2).replace("\n", "\r\n")
    )
    monkeypatch.setattr(plan, "SUMMARY_FRAME_TOKENS", 5000)
    said = failure(project)
    assert "traces/long.json: ctxsim changed" in said
    assert "first parts from the baseline at request 5," in said
    assert "config changed" not in said


def test_a_changed_model_is_named_and_works_on_an_export(project):
    cli("export", project.folder / "traces", "-o", project.folder / "all.json")
    project.checks(transcripts=["all.json"], baseline="baseline.json", model="claude-opus-4-7")
    project.check("--update")
    project.checks(transcripts=["all.json"], baseline="baseline.json", model="claude-haiku-4-5")
    said = failure(project)
    assert "The what-ifs changed: model claude-opus-4-7 -> claude-haiku-4-5." in said
    assert "all.json#1: they first part at request 0." in said


def test_transcripts_that_come_and_go_fail(pinned):
    (pinned.folder / "traces/short.json").rename(pinned.folder / "traces/brief.json")
    said = failure(pinned)
    assert "Not in the baseline: traces/brief.json." in said
    assert "no longer found: traces/short.json." in said


def test_a_new_price_list_turns_nothing_red_until_it_is_taken(project, monkeypatch):
    cost = ctxsim.simulate(project.folder / "traces", clearing()).totals.cost_usd
    project.checks(baseline="baseline.json", tolerance=0, max_cost_usd=cost)
    project.check("--update")
    dearer = models.Prices(models.Rates(30, 3, 37.5, 60, 150))
    monkeypatch.setitem(
        models.known_models(), MODEL, msgspec.structs.replace(models.get_model(MODEL), prices=dearer)
    )
    models.get_model.cache_clear()
    try:
        pinned, updated = project.check(), project.check("--update")
    finally:
        models.get_model.cache_clear()
    assert (pinned.exit_code, updated.exit_code) == (0, 1)
    assert "not today's" in pinned.stderr


def test_rule_settings_are_pinned_until_another_calibration_is_given(project):
    def calibration(**rules):
        return project.write("rules.json", {"format": "ctxsim-calibration", "version": 1, "rules": rules})

    project.checks(baseline="baseline.json")
    project.check("--update", "--calibration", calibration(placeholder_extra_tokens=200))
    assert project.check().exit_code == 0
    said = failure(project, "--calibration", calibration())
    assert "The rule settings changed: placeholder_extra_tokens 200 -> 0." in said


def test_checks_share_a_file_and_a_new_one_needs_an_update(pinned):
    first = pinned.read("ctxsim.toml")
    pinned.write("ctxsim.toml", first + first.replace("ledger", "second"))
    assert "has no check 'second'" in pinned.check().stderr
    pinned.check("--update")
    assert list(json.loads(pinned.read("baseline.json"))["checks"]) == ["ledger", "second"]


def test_an_update_that_cannot_finish_writes_nothing(pinned):
    stored, first = pinned.read("baseline.json"), pinned.read("ctxsim.toml")
    pinned.write("context.json", clearing(0))
    pinned.write("ctxsim.toml", first + first.replace("ledger", "second").replace("traces", "absent"))
    assert pinned.check("--update").exit_code == 2
    assert pinned.read("baseline.json") == stored


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:200],
        lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> other\n",
        lambda text: text.replace('"requests"', '"calls"'),
        lambda text: text.replace('"edited"', '"other"'),
        lambda text: text.replace('"cost_usd": 0.', '"cost_usd": NaN, "cost_usd": 1e999, "trail": 0.'),
        lambda text: text.replace('"input": 3.0', '"input": NaN'),
    ],
)
def test_a_damaged_baseline_is_refused_and_an_update_mends_it(pinned, damage):
    stored = pinned.read("baseline.json")
    pinned.write("baseline.json", damage(stored))
    assert "the baseline is damaged" in pinned.check().stderr
    assert pinned.check("--update").exit_code == 0
    assert pinned.read("baseline.json") == stored


@pytest.mark.parametrize("name", ["context.json", "traces/long.json", "ctxsim.toml"])
def test_an_update_writes_over_nothing_but_a_baseline(project, name):
    project.checks(baseline=name)
    before = project.read(name)
    assert "not a baseline" in project.check("--update").stderr
    assert project.read(name) == before


@pytest.mark.parametrize("options", [[], ["--update"]])
def test_a_newer_version_is_refused_by_name(pinned, options):
    pinned.write("baseline.json", pinned.read("baseline.json").replace('"version": 1', '"version": 2'))
    assert "baseline version 2 is newer" in pinned.check(*options).stderr


def test_version_1_still_opens(project, fixtures):
    for name in ("baseline-v1.json", "export-v1.json"):
        shutil.copy(fixtures / "stored" / name, project.folder)
    config, what_if = read_entry(project.folder / "baseline-v1.json", "frozen").scenario()
    assert (config.describe(), what_if.cache) == ("clear at 1 uses, keep 1", "1h")
    keys = {
        "name": "frozen",
        "transcripts": ["export-v1.json"],
        "baseline": "baseline-v1.json",
        "cache": "1h",
    }
    project.checks(config=json.dumps(config.to_api()), tolerance=0.2, **keys)
    [check] = json.loads(project.check("--json").stdout)["checks"]
    assert (check["passed"], check["baseline_cost_usd"]) == (True, 0.1002928)
