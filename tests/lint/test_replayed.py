"""What lint says of a config, given transcripts."""

import pickle

import ctxsim
from ctxsim.analysis.lint.replayed import Observed, observe
from tests.lint.agents import cli, config, loop, request, save, turn


def said(edits, transcript, **what_if):
    return {finding.rule: finding.message for finding in ctxsim.lint(edits, transcript, **what_if)}


def test_a_config_that_pays_is_silent_even_with_a_low_trigger_or_an_idle_backstop():
    long = request(loop(80, 4000))
    assert said(config(trigger="60k", clear_at_least="40k", compact_at="300k"), long) == {}
    assert said(config(trigger=1, clear_at_least="40k"), long) == {}


def test_an_idle_edit_is_blamed_on_the_setting_that_holds_it_back():
    short = request(loop(10))
    assert "the peak of 10 tool uses" in said(config(trigger_uses=40), short)["never-fires"]
    assert "Lower `clear_at_least`" in said(config(trigger="5k", clear_at_least="90k"), short)["never-fires"]
    assert list(said(config(compact_at="50k"), short)) == ["never-fires"]


def test_a_floor_above_the_trigger_is_named_with_what_follows_from_it():
    found = said(config(trigger="10k"), request(loop(20, 500), base=12_000))
    assert {"floor-above-trigger", "fires-too-often", "dearer-than-off"} <= set(found)
    assert "17 of 21 requests, 16 of them back to back" in found["fires-too-often"]


def test_a_misspelt_exclusion_gets_the_right_spelling():
    found = said(config(exclude_tools=["Read"], clear_tool_inputs=["read"]), request(loop(2)))
    assert found["unknown-tool"].endswith("called 'Read'. Did you mean 'read'?")


def test_the_transcripts_say_whether_there_is_caching_or_a_memory_tool():
    uncached = request([*turn(0, tool="memory"), *loop(2, start=1)], system="", cache_control=None)
    assert set(said(config(trigger="90k"), uncached)) == {"memory-not-excluded", "never-fires"}


def test_an_overflow_and_a_model_without_compaction_are_named():
    found = said(config(compact_at="150k"), request(loop(22, 10_000), model="claude-haiku-4-5"))
    assert set(found) == {"overflow", "transcript-model-unsupported"}
    assert "on 3 requests" in found["overflow"]


def test_a_result_that_a_summary_already_hides_is_not_lost_to_clearing():
    history = request([*turn(0, tool="Skill"), *loop(12, 10_000, start=1)])
    assert "protected-cleared" in said(config(trigger="100k"), history)
    assert "protected-cleared" not in said(config(trigger="100k", compact_at="60k"), history)


def test_observations_add_up_to_that_of_all_transcripts():
    edits = config(trigger="9k", keep=1)
    parts = [ctxsim.load(request([*turn(0, tool="Skill"), *loop(n, start=1)])) for n in (5, 12)]
    apart = [pickle.loads(pickle.dumps(observe(ctxsim.simulate(part, edits)))) for part in parts]
    assert sum(apart, Observed()) == observe(ctxsim.simulate(parts[0] + parts[1], edits))
    assert apart[0].clears


def test_an_export_gives_the_findings_of_its_transcript(tmp_path):
    log, edits = save(tmp_path / "a.json", request(loop(20, 500), base=12_000)), config(trigger="10k")
    assert cli("export", log, "-o", tmp_path / "trace.json").exit_code == 0
    original, exported = (
        cli("lint", edits, path, "--json").json() for path in (log, tmp_path / "trace.json")
    )
    assert original["findings"] == exported["findings"] != []
