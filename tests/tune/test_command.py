import json

import pytest
from typer.testing import CliRunner

from ctxsim.cli import build_app
from ctxsim.config import OFF, parse_config
from tests.tune.agents import body, reads, step

APP = build_app()


def cli(*arguments):
    return CliRunner().invoke(APP, [str(argument) for argument in arguments], catch_exceptions=False)


def save(path, steps, **options):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(body(steps, **options)), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    skills = [step(300, f"mcp__memory__lookup_in_the_notes_{n}\x1b[31m") for n in range(3)]
    save(folder / "a.json", [*skills, *reads(30, 2500), *reads(10, 2500)])
    save(folder / "b.json", reads(30, 3000), said=1000)
    return folder


def test_the_report_leads_with_a_config_to_paste_and_fits_80_columns(logs):
    text, data = cli("tune", logs).stdout, json.loads(cli("tune", logs, "--json").stdout)
    assert text.startswith("Use this config")
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    pasted, rest = text.split("context_management = ")[1].split("\nbetas = ")
    assert json.loads(pasted) == data["recommended"]["config"]
    assert json.loads(rest.splitlines()[0]) == parse_config(pasted).betas
    assert data["schema"] == 1
    assert data["recommended"]["cache"] is None
    assert data["recommended"]["totals"]["cost_usd"] < data["off"]["totals"]["cost_usd"]
    assert data["recommended"] in data["frontier"]


@pytest.mark.parametrize("name", ["context.json", "context.toml", "context.yaml"])
def test_the_written_config_reads_back(logs, tmp_path, name):
    pick = json.loads(cli("tune", logs / "a.json", "--json", "-o", tmp_path / name).stdout)["recommended"]
    assert parse_config(tmp_path / name) == parse_config(pick["config"]) != OFF
    assert cli("tune", save(tmp_path / "short.json", []), "-o", tmp_path / name).exit_code == 0
    assert parse_config(tmp_path / name) == OFF


def test_a_change_of_ttl_is_not_lost_with_the_written_config(tmp_path):
    done = cli("tune", save(tmp_path / "a.json", reads(9, 50), cached=False), "-o", tmp_path / "c.json")
    assert 'cache_control = {"type": "ephemeral"}' in done.stdout
    assert "The 5m cache goes in your `cache_control`" in done.stderr


def test_an_unmet_limit_exits_1_and_writes_nothing(logs, tmp_path):
    done = cli("tune", logs / "a.json", "--max-peak", "3k", "-o", tmp_path / "context.json")
    assert done.exit_code == 1
    assert done.stdout.startswith("No config meets --max-peak 3k. The nearest (clear at")
    assert not (tmp_path / "context.json").exists()


def test_an_input_is_never_overwritten(logs):
    before = (logs / "a.json").read_bytes()
    assert cli("tune", logs, "-o", logs / "a.json").exit_code == 2
    assert (logs / "a.json").read_bytes() == before


def test_text_is_only_included_in_a_report(logs):
    done = cli("tune", logs, "--include-text")
    assert (done.exit_code, "Add --html" in done.stderr) == (2, True)


def test_a_misspelt_tool_is_pointed_out(logs):
    assert "Did you mean read?" in cli("tune", logs / "a.json", "--protect", "Read").stderr


def test_an_export_is_tuned_as_its_originals_are(logs, tmp_path):
    assert cli("export", logs, "-o", tmp_path / "traces.json").exit_code == 0
    tunings = [json.loads(cli("tune", path, "--json").stdout) for path in (logs, tmp_path / "traces.json")]
    for tuning in tunings:
        del tuning["spread"]["worst_source"]
    assert tunings[0] == tunings[1]
