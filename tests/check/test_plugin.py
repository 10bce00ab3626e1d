"""The pytest plugin, as a user's test suite meets it."""

import shutil

import pytest

from tests.check.project import Project, clearing

pytest_plugins = ["pytester"]

PLUGIN = ("-p", "ctxsim.pytest_plugin", "-p", "no:cacheprovider")


@pytest.fixture(scope="module", autouse=True)
def imported(tmp_path_factory):
    """pytester unloads what a run imports, and numpy cannot be loaded twice: so import it all first."""
    project = Project(tmp_path_factory.mktemp("first"))
    project.checks(max_cache_breaks=0)
    project.check()


@pytest.fixture
def suite(pytester, monkeypatch):
    # Loaded by name alone, so that it makes no difference whether ctxsim is installed.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Project(pytester.path / "suite")


def test_budgets_pass_and_fail_with_the_commands_explanation(pytester, suite):
    suite.write(
        "test_agent.py",
        f"""
from pathlib import Path

def test_holds(ctxsim_check):
    files = (Path(__file__).parent / "traces").glob("*.json")
    assert ctxsim_check({clearing()!r}, files, max_peak_tokens=20_000).totals.requests == 20

def test_off(ctxsim_check):
    ctxsim_check(None, "traces", name="unedited", max_cache_breaks=0)

def test_breaks(ctxsim_check):
    ctxsim_check("context.json", "traces/*", max_cache_breaks=0)
""",
    )
    run = pytester.runpytest_inprocess(*PLUGIN)
    run.assert_outcomes(passed=2, failed=1)
    suite.checks(max_cache_breaks=0)
    explanation = suite.check().stdout.split("FAIL")[1].split("  ok ")[0].splitlines()
    assert len(explanation) > 3
    assert all(line.strip() in run.stdout.str() for line in explanation)


def test_a_check_that_cannot_be_made_is_no_expected_failure(pytester, suite):
    suite.write(
        "test_agent.py",
        """
import pytest

@pytest.mark.xfail(raises=AssertionError)
@pytest.mark.parametrize("keys", [
    {}, {"max_cots_usd": 1}, {"snapshot": True}, {"baseline": "b.json"}, {"max_cost_usd": "x"}
])
def test_it(ctxsim_check, keys):
    ctxsim_check("context.json", "traces/*", **keys)
""",
    )
    run = pytester.runpytest_inprocess(*PLUGIN)
    run.assert_outcomes(failed=5)
    run.stdout.fnmatch_lines(
        [
            "*nothing to assert*",
            "*Did you mean max_cost_usd*",
            "*missing*--ctxsim-update*",
            "*Error: max_cost_usd: *",
        ]
    )


def test_each_call_of_each_test_keeps_a_snapshot(pytester, suite):
    suite.write(
        "test_agent.py",
        """
import pytest

@pytest.mark.parametrize("cache", ["5m", "1h"], ids=["a/b", "A b"])
def test_it(ctxsim_check, cache):
    ctxsim_check(None, "traces/*", cache=cache, snapshot=True)
    ctxsim_check("context.json", "traces/*", cache=cache, snapshot=True)
""",
    )
    pytester.runpytest_inprocess(*PLUGIN, "--ctxsim-update").assert_outcomes(passed=2)
    assert len(list(suite.folder.glob("__ctxsim__/test_agent/*.json"))) == 4
    pytester.runpytest_inprocess(*PLUGIN).assert_outcomes(passed=2)
    suite.write("context.json", clearing(0))
    run = pytester.runpytest_inprocess(*PLUGIN)
    run.assert_outcomes(failed=2)
    run.stdout.fnmatch_lines(["*The config changed: clear_at_least 6,000 -> 0*"])


def test_a_run_that_does_not_use_it_imports_nothing_more(pytester, suite):
    suite.write(
        "test_other.py",
        """
import sys

def test_it():
    loaded = {name for name in sys.modules if name.split(".")[0] in ("ctxsim", "numpy", "msgspec", "typer")}
    assert loaded == {"ctxsim", "ctxsim.pytest_plugin"}
""",
    )
    pytester.runpytest_subprocess(*PLUGIN).assert_outcomes(passed=1)


def test_the_worked_example_passes(pytester, suite, fixtures):
    shutil.copytree(fixtures / "ci", pytester.path / "example")
    pytester.runpytest_inprocess(*PLUGIN).assert_outcomes(passed=2)
