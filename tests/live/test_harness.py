"""The live property test, proved against loopback servers: it passes a right one and no other."""

import itertools
import json
import os
import subprocess
import sys

import pytest

from ctxsim.config import Rules
from ctxsim.live import Counter
from tests.conftest import ROOT, SDK_VARIABLES
from tests.live.harness import prove, replay_case
from tests.live.loopback import KEY, refusal
from tests.live.wrong_servers import WRONG_SERVERS
from tests.proof.reference import Prompt, is_result
from tests.proof.strategies import has_block

MODEL = "claude-opus-5-5"


def refusing_sealed_blocks(body, betas):
    sealed = has_block(body, "thinking") or has_block(body, "server_tool_use")
    return "Invalid signature" if sealed else refusal(body, betas)


def test_the_command_passes_a_right_server_within_its_budget_and_only_counts(api, tmp_path):
    command = [sys.executable, "-m", "pytest", "tests/live/test_count_tokens.py", "-p", "no:cacheprovider"]
    options = ["--live", "--live-budget=45", f"--live-cases={tmp_path}"]
    environment = os.environ | {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": KEY}

    run = subprocess.run(command + options, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert "2 passed" in run.stdout
    assert 15 < len(api.seen) <= 45
    assert {path for path, _ in api.seen} == {"/v1/messages/count_tokens"}


def test_a_key_in_the_environment_starts_nothing_without_the_flag(request, monkeypatch):
    monkeypatch.setitem(SDK_VARIABLES, "ANTHROPIC_API_KEY", KEY)
    monkeypatch.setattr(request.config.option, "live", False)
    with pytest.raises(pytest.skip.Exception):
        request.getfixturevalue("live_environment")
    assert "ANTHROPIC_API_KEY" not in os.environ


@pytest.mark.parametrize("name", WRONG_SERVERS)
def test_a_wrong_server_is_caught_and_its_case_is_small_and_replays(api, tmp_path, name):
    api.prompt, api.refusal = WRONG_SERVERS[name], refusing_sealed_blocks
    failure = prove(Counter(api.client(), budget=600), MODEL, tmp_path)
    assert failure.startswith("The server disagrees")
    [saved] = tmp_path.iterdir()
    messages = json.loads(saved.read_text())["request"]["messages"]
    assert sum(is_result(block) for message in messages for block in message["content"]) <= 4
    assert replay_case(saved)
    if name == "the trigger tests the unedited size":
        assert not replay_case(saved, Rules(trigger_level="unedited"))


def test_a_server_that_counts_a_little_differently_passes(api, tmp_path):
    class SevenMore(Prompt):
        def count(self, *where):
            return super().count(*where) + 7

    api.prompt = SevenMore
    assert prove(Counter(api.client(), budget=90), MODEL, tmp_path) is None


@pytest.mark.parametrize("after", [0, 10])
@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (401, "unauthorized"),
        (429, "rate-limited"),
        (529, "overloaded"),
        ("drop", "unreachable"),
        (400, "rejected"),
    ],
)
def test_a_server_that_gives_no_count_never_passes(api, tmp_path, fault, outcome, after):
    api.faults = itertools.chain([None] * after, itertools.repeat(fault))
    assert f"({outcome})" in prove(Counter(api.client(), budget=60), MODEL, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_one_refused_request_is_reported_and_the_search_goes_on(api, tmp_path, capsys):
    api.faults = iter([None] * 10 + [400])
    assert prove(Counter(api.client(), budget=60), MODEL, tmp_path) is None
    assert "1 more were refused" in capsys.readouterr().out


def test_a_failure_is_saved_when_the_budget_ends_before_the_shrinking(api, tmp_path):
    class Doubles(Prompt):
        def count(self, *where):
            return 2 * super().count(*where)

    api.prompt = Doubles
    assert "size without clearing" in prove(Counter(api.client(), budget=5), MODEL, tmp_path)
    assert len(api.seen) <= 5
    assert replay_case(next(tmp_path.iterdir()))


def test_a_newer_case_is_refused(fixtures, tmp_path):
    newer = tmp_path / "case.json"
    newer.write_text(
        json.dumps(json.loads((fixtures / "stored/live-case-v1.json").read_text()) | {"version": 2})
    )
    with pytest.raises(ValueError, match="version 2"):
        replay_case(newer)
