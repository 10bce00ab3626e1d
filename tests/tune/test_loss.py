import pickle

import numpy as np
import pytest
from msgspec.structs import replace

import ctxsim
from ctxsim.analysis import loss
from ctxsim.analysis.loss import Loss, is_protected, list_comebacks, measure_loss
from ctxsim.config import AS_IS, parse_config
from ctxsim.config import config_from_flags as flags
from ctxsim.engine.batch import batch_configs
from ctxsim.engine.replay import replay
from tests.tune.agents import INPUT_USD, OUTPUT_USD, READ_USD, WRITE_USD, reads, run, step

KEEP_3 = flags(trigger=1, keep=3)
SEARCH = step(5000, "search", query="ledger")


def comebacks(steps, config=KEEP_3, **options):
    found = list_comebacks(ctxsim.simulate(run(steps, **options), config))
    return [(one.tool, one.lost_at_request, one.back_at_request) for one in found]


def test_a_repeated_search_is_listed_with_its_tool_and_requests():
    assert comebacks([SEARCH, *reads(5, 200), SEARCH]) == [("search", 4, 6)]


@pytest.mark.parametrize(("between", "expected"), [(2, []), (3, [("search", 4, 4)])])
def test_a_repeat_counts_only_if_the_result_was_gone_when_the_call_was_made(between, expected):
    assert comebacks([SEARCH, *reads(between, 200), SEARCH]) == expected


def test_a_fresh_copy_makes_up_for_a_cleared_one():
    steps = [SEARCH, *reads(1, 200), SEARCH, *reads(1, 200, first=1), SEARCH]
    assert comebacks(steps) == []
    assert measure_loss(ctxsim.simulate(run(steps), KEEP_3)).repeated_calls == 2


def test_a_file_that_is_edited_many_times_comes_back_once():
    edits = [step(30, "edit", path="0.txt", line=line) for line in range(8)]
    assert comebacks([*reads(1, 3000), *edits]) == [("read", 4, 4)]


def test_an_excluded_tool_loses_nothing():
    assert comebacks([SEARCH, *reads(5, 200), SEARCH], flags(trigger=1, exclude_tools=["search"])) == []


@pytest.mark.parametrize(
    ("cached", "read", "write"), [(True, READ_USD, WRITE_USD), (False, INPUT_USD, INPUT_USD)]
)
def test_fetching_again_is_charged_one_round_trip(cached, read, write):
    traces = run([SEARCH, *reads(5, 200), SEARCH], cached=cached)
    result = ctxsim.simulate(traces, KEEP_3)
    (one,) = list_comebacks(result)
    call = traces[0].counts["3.0"].tokens[1]
    prompt = result.threads[0].requests[6].input_tokens
    assert one.tokens == pytest.approx(5000, rel=0.02)
    assert one.refetch_usd == pytest.approx(prompt * read + one.tokens * write + call * OUTPUT_USD)
    assert measure_loss(result).charge_usd == one.refetch_usd


def test_results_survive_as_many_requests_as_keep_allows():
    lost = measure_loss(ctxsim.simulate(run(reads(10, 200)), KEEP_3))
    assert (lost.results, lost.cleared_results, lost.mean_survival_requests) == (10, 7, 3)
    assert lost.charge_usd == 0 < lost.refetch_all_usd


def test_a_summary_is_charged_for_what_comes_back_and_is_carried():
    result = ctxsim.simulate(run(reads(10, 8000)), flags(compact_at="50k"))
    (compacted,) = [request for request in result.threads[0].requests if request.compaction]
    lost = measure_loss(result)
    assert lost.return_usd == pytest.approx(20_000 * (WRITE_USD + (10 - compacted.index) * READ_USD))
    assert lost.summarised_tokens == pytest.approx(compacted.compaction.input_tokens - 1500, rel=0.01)


def test_what_a_summary_hid_first_is_not_blamed_on_clearing():
    steps = [SEARCH, *reads(7, 8000), *reads(6, 100, first=7), SEARCH]
    config = flags(trigger_uses=12, keep=3, compact_at="50k")
    lost = measure_loss(ctxsim.simulate(run(steps), config))
    assert (lost.cleared_results, lost.comebacks) == (13 - 3 - 7, 0)


def test_unbilled_requests_lose_nothing():
    (trace,) = run([SEARCH, *reads(5, 200), SEARCH, *reads(2, 200, first=5)])
    calls = [*(replace(call, billed=False) for call in trace.calls[:-2]), *trace.calls[-2:]]
    lost = measure_loss(ctxsim.simulate(replace(trace, calls=calls), KEEP_3))
    assert (lost.results, lost.cleared_results, lost.comebacks, lost.repeated_calls) == (2, 2, 0, 0)


def test_losses_add_up_and_travel():
    first, second = run([SEARCH, *reads(5, 200), SEARCH]), run(reads(9, 700))
    one, two, both = (
        measure_loss(ctxsim.simulate(traces, KEEP_3)) for traces in (first, second, first + second)
    )
    assert Loss() + pickle.loads(pickle.dumps(one)) + two == both
    unpriced = measure_loss(ctxsim.simulate(run([SEARCH, *reads(5, 200), SEARCH], model="other"), KEEP_3))
    assert (one + unpriced).comebacks == 2
    assert (one + unpriced).charge_usd is None


def test_each_config_of_a_batch_loses_what_it_loses_alone():
    (trace,) = run([one for _ in range(4) for one in reads(7, 4000)])
    configs = [
        parse_config(flags(trigger=trigger, keep=keep, clear_at_least=least, compact_at=compact_at))
        for trigger in ("5k", "40k")
        for keep in (1, 5)
        for least in (None, "30k")
        for compact_at in (None, "50k", "70k")
    ]
    seen = set()
    for part in replay(trace, batch_configs(configs), AS_IS):
        sums = loss.sum_loss(part)
        assert np.array_equal(loss.sum_charge(part), sums[loss.REFETCH] + sums[loss.RETURN])
        for index, column in zip(part.config, sums.T[part.column], strict=True):
            seen.add(alone := measure_loss(ctxsim.simulate([trace], configs[index])))
            assert loss.to_loss(column) == alone
    assert len(seen) > 8


@pytest.mark.parametrize(
    "name",
    ["memory", "Skill", "skill_view", "Task", "task", "Agent", "TaskOutput", "subagent", "spawn_sub_agent",
     "delegate_task", "mcp__memory__read_graph", "mcp__notes__searchMemories", "load-skill"],
)  # fmt: skip
def test_memory_skills_and_sub_agents_are_protected(name):
    assert is_protected(name)


@pytest.mark.parametrize(
    "name",
    ["Read", "bash", "TaskUpdate", "TaskCreate", "list_tasks", "mcp__agent_browser__click", "reagent", ""],
)
def test_ordinary_tools_are_not(name):
    assert not is_protected(name)


def test_a_long_prompt_is_charged_at_its_long_context_rates():
    # Above 100,000 tokens, Haiku 5.5 reads at $0.05 a million and writes at $0.625: five times the usual.
    traces = run([SEARCH, *reads(10, 8000), SEARCH], model="claude-haiku-5-5", system=120_000)
    cleared = ctxsim.simulate(traces, KEEP_3)
    (one,) = list_comebacks(cleared)
    prompt = cleared.threads[0].requests[11].input_tokens
    assert one.refetch_usd == pytest.approx((0.05 * prompt + 0.625 * one.tokens) / 1e6, rel=0.02)
    compacted = ctxsim.simulate(traces, flags(compact_at=prompt + 30_000))
    (index,) = [request.index for request in compacted.threads[0].requests if request.compaction]
    assert measure_loss(compacted).return_usd == pytest.approx(20_000 * (0.625 + (12 - index) * 0.05) / 1e6)
