"""The probes recover whichever rules the server follows, and say so when it follows none."""

import itertools
import json
from functools import partial

import msgspec
import pytest

from ctxsim.config import Rules, read_rules
from ctxsim.errors import ConfigError
from ctxsim.live import PROBE_BUDGET, Counter, LiveError, run_probes, write_calibration
from tests.live.loopback import refusal
from tests.live.wrong_servers import WRONG_SERVERS
from tests.proof.reference import Prompt
from tests.proof.strategies import RIVALS, has_block

WARNING = ("count_tokens_warns", "warning_tokens", "warning_from")  # They show only together.
MEASURABLE = [name for name in RIVALS if name != "compacts_at_trigger"]
SERVERS = [
    *((name,) for name in MEASURABLE if name not in WARNING),
    WARNING,
    ("trigger_level", "stops"),
    ("stops", "clear_at_least"),
    tuple(name for name in MEASURABLE if name != "stops"),
]


def probe(api, model="claude-opus-5-5"):
    return list(run_probes(Counter(api.client(), PROBE_BUDGET), model))


def asked(findings, status):
    return [finding.question for finding in findings if finding.status == status]


def test_a_server_with_the_default_rules_confirms_every_probe(api):
    findings = probe(api)
    assert {finding.status for finding in findings} == {"confirmed"}
    assert {f"Q{number}" for number in range(1, 14)} <= set(asked(findings, "confirmed"))


@pytest.mark.parametrize("names", SERVERS, ids=lambda names: "+".join(names[:2]))
def test_the_calibration_file_holds_the_servers_rules(api, tmp_path, names):
    rules = Rules(**{name: RIVALS[name] for name in names})
    api.prompt = partial(Prompt, rules=rules)
    findings = probe(api)
    write_calibration(tmp_path / "rules.json", findings, "claude-opus-5-5", "loopback")
    assert read_rules(tmp_path / "rules.json") == rules
    assert asked(findings, "differs")
    assert not asked(findings, "unexplained")


@pytest.mark.parametrize("name", WRONG_SERVERS)
def test_no_wrong_server_confirms_every_probe(api, name):
    api.prompt = WRONG_SERVERS[name]
    findings = probe(api)
    assert asked(findings, "unexplained") or asked(findings, "differs")


def test_what_the_server_or_the_model_cannot_show_is_left_unanswered(api):
    api.refusal = lambda body, betas: (
        "Invalid encrypted_content" if has_block(body, "server_tool_use") else refusal(body, betas)
    )
    findings = probe(api, "claude-sonnet-4-5")
    assert asked(findings, "unanswered") == ["Q7", "Q11", "Q12"]
    assert not any(finding.settings for finding in findings if finding.status == "unanswered")
    assert not asked(findings, "unexplained")


@pytest.mark.parametrize("faults", [[400], [None] * 9 + [529]])
def test_a_server_that_gives_no_counts_ends_the_run(api, faults):
    api.faults = itertools.cycle(faults)
    with pytest.raises(LiveError):
        probe(api)


def test_the_frozen_calibration_opens_and_a_newer_version_is_refused(fixtures, tmp_path):
    frozen = fixtures / "stored/calibration-v1.json"
    assert read_rules(frozen) == msgspec.structs.replace(
        Rules(), trigger_level="unedited", placeholder_extra_tokens=2
    )
    newer = tmp_path / "newer.json"
    newer.write_text(json.dumps(json.loads(frozen.read_text()) | {"version": 2}))
    with pytest.raises(ConfigError, match="version 2"):
        read_rules(newer)
