"""`verify --live`, through the real SDK, against the loopback server."""

import itertools

import pytest

from ctxsim.config import read_rules
from tests.lint.agents import cli, config, logged, loop, request, save
from tests.live.loopback import KEY
from tests.live.wrong_servers import WRONG_SERVERS

RIVAL = WRONG_SERVERS["the trigger tests the unedited size"]


@pytest.fixture(autouse=True)
def environment(api, monkeypatch, tmp_path):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def body(tmp_path):
    return save(tmp_path / "a.json", request(loop(7), context_management=config(trigger="9k", keep=1)))


def test_a_key_alone_sends_nothing(api, tmp_path):
    assert cli("verify", save(tmp_path / "log.jsonl", logged(3))).exit_code == 0
    assert api.seen == []


def test_it_announces_and_then_only_counts(api, body):
    done = cli("verify", body, "--live")
    assert done.exit_code == 0
    assert done.output.startswith("Sending 8 of 8 requests")
    assert "agrees on 8 of 8" in done.text
    assert {path for path, _ in api.seen} == {"/v1/messages/count_tokens"}


def test_a_disagreement_exits_1_and_the_report_holds_no_text(api, body):
    api.prompt = RIVAL
    done = cli("verify", body, "--live", "--json")
    assert done.exit_code == 1
    assert not all(check["agrees"] for check in done.json()["requests"])
    assert "ledger" not in done.output
    assert "tokens cleared: predicted" in cli("verify", body, "--live").text


def test_a_log_is_sampled_under_a_given_config(api, tmp_path):
    log = save(tmp_path / "log.jsonl", logged(9))
    checks = cli("verify", log, "--live", "--sample", 2, "--trigger", "5k", "--json").json()["requests"]
    assert [check["agrees"] for check in checks] == [True, True]
    assert len(api.seen) == 4


def test_the_probes_write_a_calibration_that_settles_a_disagreement(api, body):
    assert cli("verify", "--live").exit_code == 0
    assert read_rules("ctxsim-calibration.json").trigger_level == "edited"
    api.prompt = RIVAL
    done = cli("verify", "--live", "-o", "measured.json")
    assert done.exit_code == 1
    assert done.output.startswith("Sending at most")
    assert cli("verify", body, "--live", "--calibration", "measured.json").exit_code == 0
    assert cli("verify", "--live", "--calibration", "measured.json").exit_code == 0


@pytest.mark.parametrize("fault", [401, 429, 529])
def test_no_count_is_no_pass(api, body, tmp_path, fault):
    api.faults = itertools.repeat(fault)
    for done in (cli("verify", body, "--live"), cli("verify", "--live")):
        assert (done.exit_code, done.stdout) == (2, "")
        assert f"HTTP {fault}" in done.stderr
    assert not (tmp_path / "ctxsim-calibration.json").exists()


def test_an_export_is_refused_before_anything_is_sent(api, body):
    cli("export", body, "-o", "trace.json")
    done = cli("verify", "trace.json", "--live")
    assert (done.exit_code, api.seen) == (2, [])
    assert "this is an export" in done.stderr


def test_the_probes_never_replace_a_transcript(api, body):
    assert "this is a transcript" in cli("verify", "--live", "-o", body).stderr
    assert api.seen == []
