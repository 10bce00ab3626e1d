"""The property test against the real endpoint, which runs only under `pytest --live`, and its saved cases."""

import pytest

from ctxsim.config import read_rules
from ctxsim.live import Counter
from tests.live.harness import prove, replay_case


def test_the_live_server_clears_what_ctxsim_predicts(live_environment, pytestconfig, capsys):
    option = pytestconfig.getoption
    counter = Counter(budget=option("--live-budget"))
    with capsys.disabled():
        failure = prove(
            counter, option("--live-model"), option("--live-cases"), read_rules(option("--live-rules"))
        )
    if failure:
        pytest.fail(failure, pytrace=False)


def test_saved_cases_replay_offline(pytestconfig, fixtures):
    rules = read_rules(pytestconfig.getoption("--live-rules"))
    saved = sorted(pytestconfig.getoption("--live-cases").glob("*.json"))
    problems = {path.name: replay_case(path, rules) for path in saved}
    problems["sample"] = replay_case(fixtures / "stored/live-case-v1.json")
    assert {name: found for name, found in problems.items() if found} == {}
