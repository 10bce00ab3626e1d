from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product

import pytest

import ctxsim
from ctxsim.analysis.loss import measure_loss
from ctxsim.analysis.tune import survey
from ctxsim.config import config_from_flags as flags
from tests.core.runs import Session
from tests.tune.agents import body, edit, reads, run, step


@cache
def tool_heavy():
    return run([step(2000, "Skill", name="ledger"), *reads(60, 2000)])


@cache
def talkative():
    """Passes 150k mostly through text, which only compaction removes."""
    return run(reads(90, 300), said=2600)


@cache
def team():
    return [trace for n in range(5) for trace in run(reads(20 + 8 * n, 1500 + 300 * n), source=f"run{n}")]


def objective(traces, config, **what_if):
    result = ctxsim.simulate(traces, config, **what_if)
    return result.totals.cost_usd + measure_loss(result).charge_usd


def test_a_run_that_never_reaches_the_trigger_is_left_off_with_the_reason():
    tuning = ctxsim.tune(run(reads(20, 100), said=1200))
    assert (tuning.recommended.config, tuning.recommended.cache) == (None, None)
    assert tuning.recommended.totals == tuning.off.totals
    assert tuning.verdict.startswith("Leave it off.")
    assert "default 100k trigger never fires" in tuning.verdict
    (lower,) = tuning.runners_up
    assert lower.loss.cleared_results > 0
    assert lower.objective_vs_off > 0.99


def test_clears_are_spaced_out():
    pick = ctxsim.tune(tool_heavy()).recommended
    assert pick.cost_vs_off < 0.7
    assert 1 <= pick.totals.cache_breaks <= 12


@pytest.mark.parametrize(
    "what_if",
    [{}, {"model": "claude-opus-5-5"}, {"cache": "1h"}, {"memory_tool": True}, {"client_compact_at": 60_000}],
)
def test_every_outcome_is_what_simulate_gives(what_if):
    traces = tool_heavy() + run(reads(70, 300), said=2600, source="other")
    tuning = ctxsim.tune(traces, **what_if)
    for one in (tuning.recommended, *tuning.frontier, *(bolder.outcome for bolder in tuning.bolder)):
        result = ctxsim.simulate(traces, one.config, **{"cache": one.cache, **what_if})
        assert (one.totals, one.loss) == (result.totals, measure_loss(result))
    for_off = {name: value for name, value in what_if.items() if name in ("model", "cache")}
    assert tuning.off.totals == ctxsim.simulate(traces, **for_off).totals


def test_the_pick_is_near_the_best_of_a_finer_grid():
    pick = ctxsim.tune(team()).recommended
    grid = [
        flags(trigger=trigger, keep=keep, clear_at_least=least)
        for trigger, keep, least in product(range(1000, 120_000, 4000), (3, 4, 7), range(0, 80_000, 1500))
    ]
    assert pick.loss.charge_usd == 0
    assert pick.totals.cost_usd <= 1.03 * ctxsim.sweep(team(), grid).cost_usd.min()


def test_the_default_pick_is_safe_and_bolder_ones_name_their_flags():
    traces = run(
        [step(9000, "Skill", name="ledger"), *(step(3000, n=n, text="new " * 500) for n in range(30))]
    )
    tuning = ctxsim.tune(traces)
    clearing = edit(tuning.recommended, "clear_tool_uses")
    assert clearing["keep"]["value"] >= 3
    assert clearing["exclude_tools"] == ["Skill"]
    assert "clear_tool_inputs" not in clearing
    bolder = {one.flag: one.outcome for one in tuning.bolder}
    allowing = {
        "--allow-inputs": {"allow_inputs": True},
        "--allow-protected": {"allow_protected": True},
        "--min-keep 1": {"min_keep": 1},
    }
    for flag, limits in allowing.items():
        assert bolder[flag].objective_vs_off < tuning.recommended.objective_vs_off
        allowed = ctxsim.tune(traces, **limits).recommended
        assert allowed.objective_vs_off <= 1.03 * bolder[flag].objective_vs_off


def test_compaction_waits_for_150k_and_the_best_without_it_is_shown():
    tuning = ctxsim.tune(talkative())
    assert edit(tuning.recommended, "compact")["trigger"]["value"] >= 150_000
    assert "compact-2026-01-12" in tuning.recommended.betas
    assert tuning.without_compaction == ctxsim.tune(talkative(), compaction=False).recommended
    assert tuning.without_compaction.totals.compactions == 0
    assert any(one.flag.startswith("--compact-from") for one in tuning.bolder)


def test_compaction_that_would_thrash_is_not_picked():
    tuning = ctxsim.tune(run(reads(40, 50), said=4000, system=30_000), compact_from="50k")
    assert edit(tuning.recommended, "compact")["trigger"]["value"] >= 30_000 + 3000 + 20_000 + 20_000


def test_a_model_without_compaction_is_kept_inside_its_window_by_clearing():
    tuning = ctxsim.tune(run(reads(12, 20_000), model="claude-sonnet-4-5"))
    assert tuning.off.totals.overflows > 0 == tuning.recommended.totals.overflows
    assert not edit(tuning.recommended, "compact")
    assert "would overflow the window" in tuning.verdict


def test_limits_are_respected():
    pick = ctxsim.tune(tool_heavy(), max_peak="30k", min_keep=7, protect=["Skill", "grep"]).recommended
    clearing = edit(pick, "clear_tool_uses")
    assert pick.totals.peak_input_tokens <= 30_000
    assert clearing["keep"]["value"] >= 7
    assert clearing["exclude_tools"] == ["Skill", "grep"]
    assert ctxsim.tune(talkative(), compact_from="60k", max_compactions=1).recommended.totals.compactions == 1


def test_a_peak_that_only_early_compaction_meets_gets_it_with_a_warning():
    tuning = ctxsim.tune(talkative(), max_peak=120_000)
    assert tuning.unmet is None
    assert 100_000 < tuning.recommended.totals.peak_input_tokens <= 120_000
    assert any("--compact-from 150k" in warning for warning in tuning.warnings)
    refused = ctxsim.tune(talkative(), max_peak=120_000, compact_from=150_000).unmet
    assert "With --compact-from" in refused.message


@pytest.mark.parametrize(
    ("traces", "limits", "binding"),
    [
        (tool_heavy, {"max_peak": 5000}, "max_peak"),
        (talkative, {"max_peak": 160_000, "max_compactions": 0}, "max_compactions"),
        (lambda: run(reads(12, 12_000), said=18_000, model="claude-sonnet-4-5"), {}, "window"),
    ],
)
def test_a_limit_that_nothing_meets_is_named_with_the_nearest_config(traces, limits, binding):
    tuning = ctxsim.tune(traces(), **limits)
    assert tuning.unmet.limit == binding
    assert not tuning.recommended.meets_limits
    assert tuning.recommended.name in tuning.verdict
    nearest, off = tuning.recommended.totals, tuning.off.totals
    assert (nearest.overflows, nearest.peak_input_tokens) < (off.overflows, off.peak_input_tokens)


def test_the_nearest_config_to_a_peak_under_50k_compacts_as_early_as_it_can():
    old_model = run(reads(40, 2000), model="claude-sonnet-4-5", source="old")
    nearest = ctxsim.tune(talkative() + old_model, max_peak="20k").recommended
    assert nearest.totals.peak_input_tokens < 55_000


def test_a_tool_that_is_read_again_and_again_is_excluded():
    schema = [step(80, "schema", table=number) for number in range(4)]
    steps = [one for lap in range(12) for one in (schema[lap % 4], *reads(5, 2500, first=5 * lap))]
    tuning = ctxsim.tune(run(steps, system=20_000))
    assert edit(tuning.recommended, "clear_tool_uses")["exclude_tools"] == ["schema"]
    assert [(one.tool, one.reason, one.revisited) for one in tuning.exclusions] == [
        ("schema", "revisited", 8)
    ]


def test_a_pick_passes_lint_unless_a_limit_forces_it_and_then_says_so():
    for traces in (tool_heavy(), talkative(), team(), run(reads(40, 600))):
        tuning = ctxsim.tune(traces)
        assert tuning.recommended.config
        assert ctxsim.lint(tuning.recommended.config, traces) == tuning.warnings == []
    forced = ctxsim.tune(tool_heavy(), max_peak="15k")
    rules = [finding.rule for finding in ctxsim.lint(forced.recommended.config, tool_heavy())]
    assert "small-clear-at-least" in rules
    assert any("reports small-clear-at-least" in warning for warning in forced.warnings)


def test_the_sdks_compaction_is_set_beside_the_config_that_replaces_it():
    tuning = ctxsim.tune(talkative(), client_compact_at=100_000)
    server = flags(compact_at="100k")
    assert tuning.replacement.config == server
    assert tuning.replacement.totals == ctxsim.simulate(talkative(), server).totals
    assert tuning.verdict.startswith("Add no edits to the SDK's compaction.")
    assert "best config saves" not in tuning.verdict  # What the SDK saves is no config's doing.
    assert ctxsim.tune(talkative()).replacement is None


def test_the_frontier_is_a_table_in_a_notebook():
    tuning = ctxsim.tune(tool_heavy())
    (pick,) = (row for row in tuning.rows() if row["recommended"])
    assert pick["cost_usd"] == tuning.recommended.totals.cost_usd
    assert tuning._repr_html_().count("<tr") == len(tuning.frontier) + 1


def test_the_ttl_is_searched():
    assert ctxsim.tune(run(reads(20, 50), said=900, cached=False)).recommended.cache == "5m"
    assert ctxsim.tune(run(reads(20, 50), said=900, gaps=[600])).recommended.cache == "1h"
    assert ctxsim.tune(run(reads(20, 50), said=900, gaps=[600]), cache="5m").recommended.cache is None


def test_what_caching_saves_is_not_credited_to_the_edits():
    traces = run(reads(60, 2000), cached=False)
    tuning = ctxsim.tune(traces)
    pick, alone = tuning.recommended, ctxsim.simulate(traces, cache="5m").totals
    assert tuning.cache_alone.totals == alone
    assert "The 5m cache alone saves" in tuning.verdict
    saving = tuning.break_even.refetch_rate * pick.loss.refetch_all_usd
    assert saving == pytest.approx(alone.cost_usd - pick.totals.cost_usd)


def test_a_log_without_times_is_not_told_to_shorten_its_ttl():
    assert ctxsim.tune(body(reads(20, 50), said=900, ttl="1h")).recommended.cache is None


def test_a_shorter_ttl_has_to_pay_beyond_one_long_run():
    def fleet(gaps):
        short = (run(reads(6, 50), said=900, ttl="1h", gaps=gaps, source=str(n)) for n in range(3))
        return sum(short, run(reads(40, 50), said=2000, ttl="1h", gaps=[5]))

    assert ctxsim.tune(fleet([5])).recommended.cache == "5m"
    tuning = ctxsim.tune(fleet([5, 600]))
    assert tuning.recommended.cache is None
    (tempting,) = (one.outcome for one in tuning.bolder if one.flag == "--cache 5m")
    assert tempting.objective_vs_off < 0.99 * tuning.recommended.objective_vs_off


def test_thinking_is_kept_where_dropping_it_breaks_the_cache():
    request = body([*reads(3, 50), "More."] * 4, model="claude-sonnet-4-5", said=3000)
    request["thinking"] = {"type": "enabled", "budget_tokens": 2000}
    for message in request["messages"][1::2]:
        if isinstance(message["content"], list):
            message["content"].insert(0, {"type": "thinking", "thinking": "Hm. " * 20, "signature": "c2ln"})
    tuning = ctxsim.tune(request)
    assert edit(tuning.recommended, "clear_thinking")["keep"] == "all"
    assert tuning.recommended.totals.cache_breaks == 0 < tuning.off.totals.cache_breaks


def test_an_unpriced_model_is_ranked_but_gets_no_dollars():
    tuning = ctxsim.tune(run(reads(60, 2000), model="claude-sonnet-9"))
    assert tuning.recommended.totals.cost_usd is tuning.floor.cost_usd is None
    assert tuning.recommended.cost_vs_off < 0.9
    assert "$" not in tuning.verdict


def test_one_request_is_enough():
    tuning = ctxsim.tune(body([]))
    assert tuning.recommended.config is tuning.grid is tuning.floor is None


def test_the_evidence_agrees_with_single_replays():
    tuning = ctxsim.tune(team())
    pick, spread, held, grid = tuning.recommended, tuning.spread, tuning.held_out, tuning.grid
    shares = {trace.source: objective([trace], pick.config) / objective([trace], None) for trace in team()}
    assert spread.worst_source == max(shares, key=shares.get)
    assert spread.worst_vs_off == pytest.approx(max(shares.values()))
    assert held.interval[0] < held.cost_vs_off < held.interval[1] < 1
    assert tuning.floor.cost_vs_off < min(map(min, grid.cost_vs_off)) <= pick.cost_vs_off
    assert grid.cost_vs_off[grid.centre[0]][grid.centre[1]] == pick.cost_vs_off
    rival = ctxsim.simulate(team(), pick.config, rules={"trigger_level": "unedited"}).totals.cost_usd
    assert rival / tuning.off.totals.cost_usd <= tuning.stability.rival_rules + 1e-9 < 1.03 * pick.cost_vs_off
    saving = tuning.off.totals.cost_usd - pick.totals.cost_usd
    assert tuning.break_even.refetch_rate * pick.loss.refetch_all_usd == pytest.approx(saving)


def test_a_left_out_transcript_is_billed_under_what_the_others_chose():
    gains, loses = run(reads(60, 2000), source="a"), run(reads(9, 100), said=300, source="b")
    tuning = ctxsim.tune(gains + loses)
    assert tuning.recommended.cost_vs_off < 0.7
    assert tuning.held_out.cost_vs_off > 0.99  # The short run alone chooses "off" for the long one.
    assert "may not hold" in tuning.verdict
    assert "may not hold" not in ctxsim.tune(team()).verdict


def test_no_point_of_the_frontier_beats_another_on_everything():
    tuning = ctxsim.tune(tool_heavy())
    points = [
        (one.totals.cost_usd, one.totals.peak_input_tokens, one.loss.charge_usd)
        for one in tuning.frontier
        if one != tuning.recommended
    ]
    assert len(points) >= 2
    assert tuning.recommended in tuning.frontier
    for one, other in product(points, points):
        assert one is other or any(a < b for a, b in zip(one, other, strict=True))


def test_a_large_fleet_is_searched_on_a_sample_and_confirmed_on_all(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_TRANSCRIPTS", 1)
    monkeypatch.setattr(survey, "_HARDEST", 1)
    # Its peak is not the highest, but it is the one that clearing finds hardest to bring down.
    traces = team() + run(reads(8, 2000), said=2000, system=9000, source="stubborn")
    tuning = ctxsim.tune(traces, max_peak=36_000)
    assert tuning.searched_transcripts < tuning.transcripts == 6
    assert tuning.recommended.totals == ctxsim.simulate(traces, tuning.recommended.config).totals
    assert tuning.recommended.totals.peak_input_tokens <= 36_000


def test_any_executor_gives_the_same_tuning():
    traces = [trace.without_text() for trace in team()[:2]]
    with ProcessPoolExecutor(2) as pool:
        assert ctxsim.tune(traces, executor=pool) == ctxsim.tune(traces)


@pytest.mark.parametrize(
    "limits",
    [{"max_peak": 0}, {"min_keep": -1}, {"max_peak": "lots"}, {"compact_from": 100}, {"protect": [3]}],
)
def test_a_bad_limit_is_refused(limits):
    with pytest.raises(ctxsim.InputError):
        ctxsim.tune(body([]), **limits)


def test_a_log_with_editing_of_its_own_is_judged_against_what_it_paid(shared):
    tuning = ctxsim.tune(shared / "transcripts/claude-code/opus45-microcompact.jsonl")
    assert tuning.as_recorded.peak_input_tokens < tuning.off.totals.peak_input_tokens
    assert f"${tuning.as_recorded.cost_usd:.2f} that the logs paid" in tuning.verdict


@pytest.mark.parametrize("what_if", [{"model": "claude-opus-4-6"}, {"cache": "off"}])
def test_what_a_log_paid_is_not_shown_beside_another_model_or_cache(what_if):
    session = Session().steady(3)
    session.line("system", at=session.now, subtype="microcompact_boundary")
    traces = ctxsim.load(session.ask(size=35_000, read=0).lines)
    assert ctxsim.tune(traces).as_recorded
    assert ctxsim.tune(traces, **what_if).as_recorded is None
