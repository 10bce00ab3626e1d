"""The engine equals the naive reference on every request: edits, sizes, cache reads and writes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsim
from ctxsim.models import get_model
from ctxsim.trace import build_trace
from tests.proof.reference import Prompt
from tests.proof.reference_cache import Served
from tests.proof.runs import runs
from tests.proof.strategies import requests, rule_settings

EXAMPLES = settings.default.max_examples


def as_served(row, applied_edits=()):
    return Served(
        row.input_tokens,
        row.cache_read_input_tokens,
        row.cache_creation_input_tokens,
        row.cache_creation_1h_input_tokens,
        list(applied_edits),
    )


def input_cost_usd(served, model):
    rates = get_model(model).prices.usd_per_mtok
    return (
        (served.size - served.read - served.written) * rates.input
        + served.read * rates.cache_read
        + (served.written - served.written_1h) * rates.cache_write_5m
        + served.written_1h * rates.cache_write_1h
    ) / 1e6


def assert_replays_as_the_reference(run):
    result = ctxsim.simulate(
        [build_trace(run.thread())], run.config(), rules=run.rules, summary_tokens=run.summary_tokens
    )
    simulated = []
    for row in result.threads[0].requests:
        simulated.append(as_served(row, row.applied_edits))
        simulated[-1].compaction = row.compaction and as_served(row.compaction)
    expected = run.served()
    assert simulated == expected

    passes = [
        (one, request.model)
        for served, request in zip(expected, run.requests, strict=True)
        for one in (served, served.compaction)
        if one
    ]
    totals = result.totals
    assert totals.input_tokens == sum(one.size for one, _ in passes)
    assert totals.cache_read_input_tokens == sum(one.read for one, _ in passes)
    assert totals.cache_creation_input_tokens == sum(one.written for one, _ in passes)
    assert totals.peak_input_tokens == max(one.size for one, _ in passes)
    assert totals.compactions == len(passes) - len(expected)
    assert totals.input_cost_usd == pytest.approx(sum(input_cost_usd(*one) for one in passes))


@settings(max_examples=2 * EXAMPLES)
@given(st.data(), rule_settings())
def test_one_request_is_edited_and_counted_as_the_reference_does(data, rules):
    body = data.draw(requests(rules))
    expected = Prompt(body, rules)
    edited, counted = ctxsim.apply(rules=rules, **body), ctxsim.count_tokens(rules=rules, **body)
    assert edited.messages == expected.messages()
    assert edited.applied_edits == expected.applied_edits()
    reply = expected.count_tokens()
    assert counted.input_tokens == reply["input_tokens"]
    if "context_management" in reply:
        original = reply["context_management"]["original_input_tokens"]
        assert counted.context_management.original_input_tokens == original


@settings(max_examples=2 * EXAMPLES)
@given(runs())
def test_a_run_is_edited_and_cached_as_the_reference_does(run):
    assert_replays_as_the_reference(run)


@given(runs(compact=True))
def test_a_run_is_compacted_as_the_reference_does(run):
    assert_replays_as_the_reference(run)
