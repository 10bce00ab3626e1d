"""Each what-if, thinking, and the window, on runs whose figures can be worked out by hand."""

import base64

import pytest
from pytest import approx

import ctxsim
from ctxsim.tokens import count_request
from tests.core.runs import (
    BASE,
    CLEAR,
    FLOOR,
    FREED,
    THINK,
    TURN,
    Session,
    body,
    causes,
    clearing,
    compacting,
    keeping_thinking,
    reads,
    requests_of,
    sizes,
    usd,
    words,
)
from tests.transcripts.logs import text


def test_another_model_with_the_same_vocabulary_only_changes_the_price(steady):
    sonnet, opus = ctxsim.simulate(steady), ctxsim.simulate(steady, model="claude-opus-4-6")
    assert (sizes(opus), reads(opus)) == (sizes(sonnet), reads(sonnet))
    assert opus.totals.cost_usd == approx(sonnet.totals.cost_usd * 5 / 3)


def test_another_vocabulary_recounts_the_text():
    request = body(0, system="Überprüfe die Größenänderung des Fensters. " * 200)
    counts = {}
    for model in ("claude-sonnet-4-6", "claude-opus-5-5"):
        counts[model] = count_request(request | {"model": model})
        assert sizes(ctxsim.simulate(request, model=model)) == [counts[model]]
    assert counts["claude-opus-5-5"] > 1.1 * counts["claude-sonnet-4-6"]


def test_another_vocabulary_scales_only_what_the_log_hides(steady):
    # The unseen base grows by the documented 30%. The results are one token a word in both vocabularies.
    result = ctxsim.simulate(steady, model="claude-opus-5-5")
    assert sizes(result) == approx([1.3 * BASE + TURN * number for number in range(7)], rel=0.003)
    assert reads(result) == approx([1.3 * FLOOR, *sizes(result)[:-1]], abs=3)


def test_another_models_cache_minimum_applies():
    request = body(0, system=words(2000))  # Over Sonnet's 1,024 and under Opus 4.6's 4,096.
    assert ctxsim.simulate(request).totals.cache_creation_input_tokens > 2000
    assert ctxsim.simulate(request, model="claude-opus-4-6").totals.cache_creation_input_tokens == 0


def test_without_the_cache_every_token_costs_the_input_price(steady):
    totals = ctxsim.simulate(steady, clearing(), cache="off").totals
    assert (totals.cache_read_input_tokens, totals.cache_creation_input_tokens, totals.cache_breaks) == (
        0,
        0,
        0,
    )
    assert totals.cost_usd == approx(usd(uncached=350_000 - 9 * FREED, output=700))


def test_an_hour_doubles_the_price_of_writes_and_saves_an_expiry(tmp_path):
    path = Session().steady(2).ask(idle=600).ask(read=0).save(tmp_path / "idle.jsonl")
    as_run, hour = ctxsim.simulate(path), ctxsim.simulate(path, cache="1h")
    assert (reads(as_run)[3], causes(as_run)) == (0, {3: "expired"})
    assert ctxsim.simulate(path, cache="5m").totals == as_run.totals
    assert (reads(hour), causes(hour)) == ([FLOOR, 20_000, 30_000, 40_000], {})
    assert hour.totals.input_cost_usd == approx(usd(read=105_000, hour=35_000))


def test_an_hour_saves_neither_a_longer_pause_nor_a_miss_that_was_no_expiry(tmp_path):
    path = Session().ask(idle=3700).ask(read=0).ask(read=0).save(tmp_path / "idle.jsonl")
    assert reads(ctxsim.simulate(path, cache="1h")) == [FLOOR, 0, 0]


def test_five_minutes_expire_where_the_logs_hour_did_not(tmp_path):
    session = Session().steady(2, hour=True).ask(hour=True, idle=600).ask(hour=True)
    path = session.save(tmp_path / "hour.jsonl")
    assert ctxsim.simulate(path).totals.input_cost_usd == approx(usd(read=105_000, hour=35_000))
    short = ctxsim.simulate(path, cache="5m")
    assert causes(short) == {3: "expired"}
    assert reads(short)[3] in (0, FLOOR)  # Whoever warmed the base for request 0 may have kept it warm.
    read = sum(reads(short))
    assert short.totals.input_cost_usd == approx(usd(read=read, written=140_000 - read))


def test_an_uncached_request_says_that_caching_would_change_the_answer():
    request = body(2, cached=False)
    as_sent = ctxsim.simulate(request)
    assert as_sent.totals.input_cost_usd == approx(usd(uncached=90_000))
    assert any("--cache 5m" in note for note in as_sent.assumptions)
    assert reads(ctxsim.simulate(request, cache="5m")) == [0, 20_000 - 3, 30_000 - 1]  # Cache rule 8


def test_the_model_and_the_cache_apply_to_off_as_well_but_the_memory_tool_does_not(steady, cli):
    flags = ["--model", "claude-opus-4-6", "--cache", "off", "--memory-tool", "--trigger", "500k"]
    off, idle = (scenario["totals"] for scenario in cli.json("run", steady, *flags)["scenarios"][:2])
    assert off["input_tokens"] == 350_000
    assert off["input_cost_usd"] == approx(350_000 * 5 / 1e6)
    assert idle["input_tokens"] == 350_000 + 7 * 1068


def test_the_summarys_size_is_billed_as_output_and_carried_from_there_on(steady):
    small, large = (ctxsim.simulate(steady, compacting(), summary_tokens=n) for n in (1000, 6000))
    assert [b - a for a, b in zip(sizes(small), sizes(large), strict=True)] == [0] * 4 + [5000] * 3
    extra = usd(output=5000, written=2 * 5000, read=5000)  # C6
    assert large.totals.cost_usd - small.totals.cost_usd == approx(extra)


def test_the_memory_tool_adds_its_definition_to_every_request():
    request = body(2, tools=[{"name": "read", "input_schema": {"type": "object"}}])
    with_memory = ctxsim.simulate(request, clearing(), memory_tool=True)
    assert sizes(with_memory) == approx(
        [size + 1068 for size in sizes(ctxsim.simulate(request))], abs=2
    )  # M1


def test_a_log_that_hides_its_tools_is_not_charged_their_preamble_again(steady):
    assert sizes(ctxsim.simulate(steady, clearing(), memory_tool=True))[0] == approx(BASE + 1068, abs=2)


def test_the_agent_saves_notes_once_when_it_is_warned():
    request = body(3, tools=[{"type": "memory_20250818", "name": "memory"}])
    trigger = count_request(request) + 100
    plain, saving = (ctxsim.simulate(request, clearing(trigger), memory_tool=on) for on in (False, True))
    assert sizes(plain) == sizes(saving)
    assert sizes(saving)[3] == count_request(request) + 78  # M2
    assert saving.totals.requests == 4
    assert saving.totals.output_tokens - plain.totals.output_tokens == 500
    assert saving.totals.input_tokens - plain.totals.input_tokens == sizes(saving)[3] + 500


@pytest.mark.parametrize(
    ("size", "output", "fires"), [(4711, 57, False), (4934, 97, True), (4934, 66, True), (4934, 65, False)]
)
def test_the_sdk_compacts_when_prompt_and_reply_reach_its_threshold(tmp_path, size, output, fires):
    session = Session().ask(size=4000, read=0, output=40)
    session.lines[-1]["message"]["content"][0]["content"] = words(650)
    path = session.ask(size=size, output=output).ask().save(tmp_path / "run.jsonl")
    first, second, _ = requests_of(ctxsim.simulate(path, client_compact_at=5000, summary_tokens=100))
    assert (bool(first.compaction), bool(second.compaction)) == (False, fires)  # K2


def test_the_sdks_summary_is_uncached_and_the_reply_that_fired_it_is_paid_twice(steady):
    result = ctxsim.simulate(steady, client_compact_at=58_000)
    summary = requests_of(result)[4].compaction
    assert summary.input_tokens == approx(40_000, abs=500)  # K4: the history and a prompt, without the base.
    assert summary.cost_usd == approx(usd(uncached=summary.input_tokens, output=3000))
    assert sizes(result)[:4] == [20_000, 30_000, 40_000, 50_000]
    assert sizes(result)[4:] == approx([23_000, 33_000, 43_000], abs=50)
    assert result.totals.input_tokens == sum(sizes(result)) + summary.input_tokens + 60_000  # K3
    assert result.totals.output_tokens == 700 + 100 + 3000


@pytest.mark.parametrize(("threshold", "trigger"), [("58k", 58_000), ("30k", 50_000)])
def test_the_sdks_compaction_is_shown_beside_the_config_that_replaces_it(steady, cli, threshold, trigger):
    off, sdk, server = cli.json("run", steady, "--client-compact-at", threshold)["scenarios"]
    assert off["totals"]["compactions"] == 0 < sdk["totals"]["compactions"]
    assert (sdk["config"], server["config"]) == (None, compacting(trigger))


def test_a_request_over_the_window_is_billed_counted_and_named(tmp_path, cli):
    path = Session().ask(size=180_000).steady(4).save(tmp_path / "long.jsonl")
    assert ctxsim.simulate(path).totals.overflows == 0
    small = ctxsim.simulate(path, model="claude-sonnet-4-5")  # A window of 200,000.
    assert [request.overflow for request in requests_of(small)] == [False, False, False, True, True]
    assert small.totals.overflows == 2
    assert all(request.cost_usd > 0 for request in requests_of(small))
    flags = [path, "--model", "claude-sonnet-4-5", "--keep", "1", "--trigger"]
    assert "2 requests would overflow" in cli.json("run", *flags, "900k")["scenarios"][1]["verdict"]
    assert cli.json("run", *flags, "150k")["scenarios"][1]["totals"]["overflows"] == 0  # V11


def test_a_recorded_prompt_shows_that_a_larger_window_was_in_use(tmp_path):
    path = Session(model="claude-sonnet-4-5").ask(size=195_000).steady(2).save(tmp_path / "long.jsonl")
    assert ctxsim.simulate(path).totals.overflows == 0


def test_compaction_is_skipped_with_a_warning_where_the_model_lacks_it(steady):
    result = ctxsim.simulate(steady, compacting(), model="claude-sonnet-4-5")  # C11
    assert result.totals == ctxsim.simulate(steady, model="claude-sonnet-4-5").totals
    assert any("claude-sonnet-4-5 does not support compaction" in warning for warning in result.warnings)


def thought(tokens, shown=True):
    signature = base64.b64encode(bytes(4 * tokens + 174)).decode()
    return {"type": "thinking", "thinking": words(tokens) if shown else "", "signature": signature}


def chat(model):
    """Return three prompts, of which the first two were answered with 2,000 tokens of thinking."""
    reply = {"role": "assistant", "content": [thought(2000), text("Done.")]}
    prompt = {"role": "user", "content": "Go."}
    thinking = {"type": "enabled", "budget_tokens": 4000}
    return body(model=model, thinking=thinking, messages=[prompt, reply, prompt, reply, prompt])


def thoughts_sent(request, config=None):
    first, *_, last = sizes(ctxsim.simulate(request, config))
    return round((last - first) / 2007)


KEEP_ALL = ["opus-4-5", "opus-4-6", "opus-5-5", "sonnet-4-6", "sonnet-5", "haiku-5-5", "fable-5", "mythos-5"]
KEEP_NONE = ["opus-4-1", "opus-4-0", "sonnet-4-5", "sonnet-4-0", "haiku-4-5", "3-7-sonnet"]


@pytest.mark.parametrize("name", KEEP_ALL + KEEP_NONE)
def test_each_model_has_its_own_default_for_old_thinking(name):
    request, kept = chat(f"claude-{name}"), 2 * (name in KEEP_ALL)  # H4
    assert thoughts_sent(request) == thoughts_sent(request, {"edits": [{"type": THINK}]}) == kept
    assert [thoughts_sent(request, keeping_thinking(keep)) for keep in (1, 2, "all")] == [0, 1, 2]  # H3


def test_dropping_thinking_breaks_the_cache_at_that_block():
    last = requests_of(ctxsim.simulate(chat("claude-sonnet-4-6"), keeping_thinking(2)))[2]
    assert last.applied_edits == [{"type": THINK, "cleared_thinking_turns": 1, "cleared_input_tokens": 2007}]
    assert (last.cache_break.cause, last.cache_break.message, last.cache_break.block) == (
        "thinking_clearing",
        1,
        0,
    )


def test_hidden_thinking_is_sized_from_the_usage_and_not_taken_for_the_result(tmp_path):
    # The signature suggests under 1,000 tokens. The reply's output and the next prompt show 5,000.
    session = Session().ask(thinking=[thought(1000, shown=False)], output=5040).ask(size=35_000).steady(1)
    session.user("And then?", at=session.now)
    traces = ctxsim.load(session.ask(size=55_010).save(tmp_path / "hidden.jsonl"))
    assert sizes(ctxsim.simulate(traces)) == [20_000, 35_000, 45_000, 55_010]
    assert sizes(ctxsim.simulate(traces, keeping_thinking(1))) == approx(
        [20_000, 35_000, 45_000, 50_010], abs=20
    )
    (edit,) = requests_of(ctxsim.simulate(traces, clearing(44_000)))[2].applied_edits
    assert edit == {"type": CLEAR, "cleared_tool_uses": 1, "cleared_input_tokens": approx(FREED, abs=20)}


def test_a_summary_longer_than_its_history_is_the_peak(steady):
    result = ctxsim.simulate(steady, compacting(78_000), summary_tokens=90_000)
    assert result.totals.peak_input_tokens == sizes(result)[-1] > BASE + 90_000
