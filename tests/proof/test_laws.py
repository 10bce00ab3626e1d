"""What must hold of any edit, whatever the reference says."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsim
from ctxsim import tokens
from ctxsim.config import DEFAULT_RULES
from ctxsim.models import get_model
from ctxsim.trace import build_trace
from tests.proof.reference import COMPACT, TOOLS, edit_of, is_result, value_of
from tests.proof.runs import Run, runs
from tests.proof.strategies import edit_lists, requests

TOTALS = (
    *("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"),
    *("peak_input_tokens", "cache_breaks", "compactions", "overflows", "input_cost_usd", "cost_usd"),
)
FEWER = settings(max_examples=settings.default.max_examples // 3)
unhidden_requests = requests(features={"thinking", "server tools"})


def blocks(messages):
    return [block for message in messages for block in message["content"]]


def compaction_cost(body):
    return tokens.compaction_costs(get_model(body["model"]))[0] if edit_of(body, COMPACT) else 0


def cleared_uses(applied_edits):
    return sum(edit.get("cleared_tool_uses", 0) for edit in applied_edits)


@FEWER
@given(requests())
def test_counting_what_apply_returns_gives_what_count_tokens_gives(body):
    before = copy.deepcopy(body)
    applied = tokens.count_request({**body, "messages": ctxsim.apply(**body).messages})
    assert applied + compaction_cost(body) == ctxsim.count_tokens(**body).input_tokens
    assert body == before


@FEWER
@given(unhidden_requests)
def test_every_call_keeps_its_result_and_excluded_and_kept_results_survive(body):
    edited = ctxsim.apply(**body)
    edit = edit_of(body, TOOLS) or {}
    sent, seen = blocks(body["messages"]), blocks(edited.messages)
    names = {block["id"]: block["name"] for block in sent if "id" in block}
    assert [block["id"] for block in seen if "id" in block] == list(names)

    pairs = list(zip(filter(is_result, sent), filter(is_result, seen), strict=True))
    assert all(old["tool_use_id"] == new["tool_use_id"] for old, new in pairs)
    assert all(old == new for old, new in pairs if names[old["tool_use_id"]] in edit.get("exclude_tools", []))
    assert all(old == new for old, new in pairs[::-1][: value_of(edit, "keep", 3)])
    assert sum(old != new for old, new in pairs) == cleared_uses(edited.applied_edits)


@FEWER
@given(runs())
def test_editing_grows_a_prompt_only_by_placeholders_and_fixed_costs(run):
    result = ctxsim.simulate([build_trace(run.thread())], run.config())
    for request, row in zip(run.requests, result.threads[0].requests, strict=True):
        body = run.body(request)
        placeholders = cleared_uses(row.applied_edits) * (
            ctxsim.count_text(tokens.PLACEHOLDER, request.model) + 2
        )
        fixed = compaction_cost(body) + DEFAULT_RULES.warning_tokens
        assert row.input_tokens <= tokens.count_request(body) + placeholders + fixed


@FEWER
@given(runs(compact=True))
def test_reads_and_writes_are_parts_of_the_prompt(run):
    result = ctxsim.simulate([build_trace(run.thread())], run.config(), summary_tokens=run.summary_tokens)
    rows = [one for row in result.threads[0].requests for one in (row, row.compaction) if one]
    for row in rows:
        assert 0 <= row.cache_creation_1h_input_tokens <= row.cache_creation_input_tokens
        assert 0 <= row.cache_read_input_tokens <= row.input_tokens - row.cache_creation_input_tokens
    assert result.totals.input_tokens == sum(row.input_tokens for row in rows)


@FEWER
@given(runs(compact=True), st.data())
def test_a_sweep_equals_its_single_runs(run, data):
    # Several configs at once, so that state leaking between rows shows up.
    body = {**run.requests[0].body, "messages": run.messages}
    others = [Run([], [], data.draw(edit_lists(body)), run.rules).config() for _ in range(3)]
    configs = [others[0], run.config(), None, *others[1:]]
    traces = [build_trace(run.thread())]
    what_if = {"rules": run.rules, "summary_tokens": run.summary_tokens}
    swept = ctxsim.sweep(traces, configs, **what_if)
    for row, config in enumerate(configs):
        alone = ctxsim.simulate(traces, config, **what_if).totals
        assert [getattr(swept, name)[row] for name in TOTALS] == pytest.approx(
            [getattr(alone, name) for name in TOTALS], rel=1e-12
        )
