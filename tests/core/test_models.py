"""Model facts and prices, against the published table and through to a bill."""

import json
from datetime import date
from importlib.metadata import version
from importlib.resources import files

import numpy as np
import pytest
from msgspec.structs import astuple
from pytest import approx

import ctxsim
from ctxsim.models import get_model
from ctxsim.models.update_prices import listed_models
from tests.core.runs import Session, body, clearing, exchange, requests_of, save_lines, usd

M, K200 = 1_000_000, 200_000
# Window, dollars in and out, the share of the input price for a read, minimum cacheable, token family.
PUBLISHED = {
    "fable-5-2": (M, 8, 40, 0.025, 512, "4.8"),
    "mythos-5-2": (M, 8, 40, 0.025, 512, "4.8"),
    "fable-5-1": (M, 10, 50, 0.025, 512, "4.8"),
    "mythos-5-1": (M, 10, 50, 0.025, 512, "4.8"),
    "fable-5": (M, 10, 50, 0.1, 512, "4.8"),
    "mythos-5": (M, 10, 50, 0.1, 512, "4.8"),
    "opus-5-6": (M, 4, 20, 0.05, 512, "4.8"),
    "opus-5-5": (M, 4, 20, 0.05, 512, "4.8"),
    "opus-5": (M, 5, 25, 0.1, 512, "4.8"),
    "opus-4-8": (M, 5, 25, 0.1, 1024, "4.8"),
    "opus-4-7": (M, 5, 25, 0.1, 2048, "4.7"),
    "opus-4-6": (M, 5, 25, 0.1, 4096, "3.0"),
    "opus-4-5": (K200, 5, 25, 0.1, 4096, "3.0"),
    "sonnet-5-6": (M, 2, 10, 0.05, 512, "4.8"),
    "sonnet-5-5": (M, 2, 10, 0.05, 512, "4.8"),
    "sonnet-5": (M, 2, 10, 0.1, 1024, "4.8"),
    "sonnet-4-6": (M, 3, 15, 0.1, 1024, "3.0"),
    "sonnet-4-5": (K200, 3, 15, 0.1, 1024, "3.0"),
    "sonnet-4-0": (K200, 3, 15, 0.1, 1024, "3.0"),
    "haiku-5-5": (M, 0.1, 0.5, 0.1, 512, "4.8"),
    "haiku-4-5": (K200, 1, 5, 0.1, 4096, "3.0"),
    "opus-4-1": (K200, 15, 75, 0.1, 1024, "3.0"),
    "opus-4-0": (K200, 15, 75, 0.1, 1024, "3.0"),
    "3-5-haiku": (K200, 0.8, 4, 0.1, 2048, "3.0"),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_model_has_its_published_facts(name):
    window, price, output, read, minimum, family = PUBLISHED[name]
    model = get_model(f"claude-{name}")
    assert (model.window_tokens, model.min_cache_tokens, model.family) == (window, minimum, family)
    assert astuple(model.prices.usd_per_mtok) == approx(
        (price, read * price, 1.25 * price, 2 * price, output)
    )
    assert model.compacts == (window == M)  # C11 lists the same models.
    assert (model.prices.long_above_tokens or window) == (100_000 if name == "haiku-5-5" else window)


def test_the_snapshot_is_what_genai_prices_listed_on_its_date():
    snapshot = json.loads(files("ctxsim.models").joinpath("prices.json").read_text())
    pytest.importorskip("genai_prices")
    listed = listed_models(date.fromisoformat(snapshot["date"]))
    if f"genai-prices {version('genai-prices')} " in snapshot["source"]:
        assert listed.keys() == snapshot["models"].keys()
    assert {name: listed.get(name) for name in snapshot["models"]} == snapshot["models"]


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4"),
        ("claude-opus-4-0", "claude-opus-4"),
        ("claude-3-5-haiku-latest", "claude-haiku-3-5"),
        ("claude-3-haiku-20240307", "claude-haiku-3"),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "claude-opus-4-1"),
        ("anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4.6", "claude-sonnet-4-6"),
        ("claude-opus-5-5[1m]", "claude-opus-5-5"),
        ("Claude Opus 5.5", "claude-opus-5-5"),
    ],
)
def test_a_model_is_known_under_any_spelling(spelling, name):
    assert get_model(spelling) is get_model(name)
    assert get_model(name).nearest is None


def test_a_long_prompt_puts_the_whole_request_on_the_long_rates(tmp_path):
    session = Session(model="claude-haiku-5-5").ask(size=100_000, read=0).ask()
    at, above = requests_of(ctxsim.simulate(session.save(tmp_path / "long.jsonl")))
    assert at.cost_usd == approx((100_000 * 0.125 + 100 * 0.5) / 1e6)
    assert above.cost_usd == approx(5 * (100_000 * 0.01 + 10_000 * 0.125 + 100 * 0.5) / 1e6)


def test_a_config_that_stays_under_the_long_rates_avoids_them(tmp_path):
    path = Session(model="claude-haiku-5-5").ask(size=85_000).steady(2).save(tmp_path / "long.jsonl")
    last = requests_of(ctxsim.simulate(path, clearing(104_000), cache="off"))[2]
    assert last.input_tokens < 100_000
    assert last.cost_usd == approx((last.input_tokens * 0.1 + 100 * 0.5) / 1e6)


@pytest.mark.parametrize(
    ("recorded", "factor", "fee"),
    [
        ({"service_tier": "standard"}, 1, 0),
        ({"service_tier": "batch"}, 0.5, 0),
        ({"inference_geo": "us"}, 1.1, 0),
        ({"service_tier": "batch", "inference_geo": "us"}, 0.55, 0),
        ({"server_tool_use": {"web_search_requests": 3}}, 1, 0.03),
    ],
)
def test_recorded_discounts_premiums_and_fees_are_billed(tmp_path, recorded, factor, fee):
    path = Session().ask(**recorded).save(tmp_path / "run.jsonl")
    cost = ctxsim.simulate(path).totals.cost_usd
    assert cost == approx(factor * usd(read=15_000, written=5000, output=100) + fee)


@pytest.mark.parametrize(
    ("name", "family"), [("claude-opus-9", "4.8"), ("claude-haiku-4-6", "3.0"), ("gpt-4o", "4.8")]
)
def test_an_unknown_model_gets_tokens_a_named_family_and_no_price(name, family):
    result = ctxsim.simulate(body(1, model=name))
    assert result.totals.input_tokens == approx(50_000, abs=50)
    assert result.totals.cost_usd is result.totals.input_cost_usd is None
    assert [request.cost_usd for request in requests_of(result)] == [None, None]
    assert any(name in note and family in note for note in result.assumptions)
    assert any(name in warning for warning in result.warnings)


def test_a_listed_model_without_a_price_gets_none():
    assert ctxsim.simulate(body(0, model="claude-mythos-preview")).totals.cost_usd is None


def test_one_unpriced_request_leaves_the_total_without_dollars(tmp_path, cli, steady):
    odd = Session("odd", model="claude-opus-9").steady(2).save(tmp_path / "odd.jsonl")
    off = cli.json("run", steady, odd, "--trigger", "58k")["scenarios"][0]
    assert off["totals"]["cost_usd"] is None
    assert off["totals"]["input_tokens"] == 400_000
    assert sorted(thread["totals"]["cost_usd"] is None for thread in off["threads"]) == [False, True]
    assert np.isnan(ctxsim.sweep([steady, odd], [None, clearing()]).cost_usd).all()
    assert "$" not in cli("run", odd).stdout


def test_an_unpriced_request_is_nan_in_a_data_frames_row():
    (row,) = ctxsim.simulate(
        {"model": "claude-opus-9", "messages": [{"role": "user", "content": "Hi"}]}
    ).rows()
    assert row["cost_usd"] != row["cost_usd"]


def test_a_fallbacks_pass_is_billed_and_what_has_no_price_is_named(tmp_path):
    kinds = ("message", "advisor_message", "fallback_message")
    passes = [{"type": kind, "input_tokens": 1000, "output_tokens": 10**n} for n, kind in enumerate(kinds)]
    used = {"input_tokens": 2000, "output_tokens": 101, "iterations": passes, "speed": "fast"}
    result = ctxsim.simulate(save_lines(tmp_path / "a.jsonl", [exchange(0, body(0), used)]))
    assert (result.totals.input_tokens, result.totals.output_tokens) == (2000, 101)
    assert ["fast mode" in result.warnings[0], "advisor" in result.warnings[1]] == [True, True]
