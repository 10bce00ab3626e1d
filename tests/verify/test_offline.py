"""Verify predicts what it hides, and cannot see it."""

import pytest

import ctxsim
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.verify import try_trace, verify
from ctxsim.config import DEFAULT_RULES, Rules
from tests.lint.agents import BETAS, PROMPT, cli, config, logged, loop, request, save, words


def trials(tmp_path, lines):
    (trace,) = ctxsim.load(save(tmp_path / "log.jsonl", lines))
    return try_trace(trace, DEFAULT_RULES)[1:]


def test_recorded_sizes_do_not_reach_their_prediction(tmp_path):
    honest, inflated = logged(6), logged(6)
    for line in inflated[5::2]:
        line["message"]["usage"]["input_tokens"] += 9000
    sizes = [[trial.input_tokens for trial in trials(tmp_path, lines)] for lines in (honest, inflated)]
    assert [size.predicted for size in sizes[0]] == [size.predicted for size in sizes[1]]
    assert sizes[1][-1].recorded == sizes[0][-1].recorded + 9000
    assert sizes[0][-1].predicted == pytest.approx(sizes[0][-1].recorded, rel=0.01)


def test_recorded_reads_do_not_reach_their_prediction(tmp_path):
    hits, missing = (
        [trial.cache_read_input_tokens for trial in trials(tmp_path, logged(8, reads=reads))]
        for reads in ({}, {3: 0, 6: 18_700})
    )
    assert [read.predicted for read in hits] == [read.predicted for read in missing]
    assert [read.predicted for read in hits] == [read.recorded for read in hits]
    assert [number for number, read in enumerate(missing, 1) if read.missed.recorded] == [3, 6]


def test_an_expiry_is_foreseen_and_an_unexplained_miss_is_not(tmp_path):
    log = save(tmp_path / "log.jsonl", logged(10, reads={3: 0, 7: 0}, pauses={3: 400}))
    overall = cli("verify", log, "--json").json()["overall"]
    assert overall["cache_read_input_tokens"] == {
        "requests": 9,
        "within_2_percent": 8,
        "baseline_within_2_percent": 7,
        "misses": 2,
        "misses_foreseen": 1,
        "false_alarms": 0,
    }
    bill = overall["cost_usd"]
    assert bill["recorded"] - bill["predicted"] == pytest.approx(30_700 * (3.75 - 0.3) / 1e6)
    assert bill["baseline"] < bill["predicted"]
    text = cli("verify", log).text
    assert all(part in text for part in ("1 of 2 foreseen", "miss foreseen", "miss unforeseen"))


@pytest.mark.parametrize("hour", [False, True])
def test_a_pause_is_a_false_alarm_only_under_the_short_ttl(tmp_path, hour):
    log = save(tmp_path / "log.jsonl", logged(5, pauses={3: 400}, hour=hour))
    assert verify(Fleet(log), DEFAULT_RULES).overall.cache_read_input_tokens.false_alarms == (not hour)


def test_a_prompt_that_shrinks_is_no_foreseen_miss_unless_the_read_falls(tmp_path):
    lines = logged(8)
    lines[-2]["message"]["usage"] |= {"cache_read_input_tokens": 18_700}
    read = trials(tmp_path, lines)[-1].cache_read_input_tokens
    assert read.missed.recorded
    assert read.missed.predicted == (read.predicted < 20_000)


def record_a_run(api, path):
    client, history = ctxsim.record(api.client(), path), loop(10)
    api.reply = lambda body: history[len(body["messages"]) - 1]["content"]
    for count in range(10):
        body = request(history[: 2 * count], context_management=config(trigger="9k", keep=1))
        client.beta.messages.create(**body, betas=BETAS, max_tokens=100)
    return path


def test_a_recording_under_the_assumed_rules_is_predicted_in_full(api, tmp_path):
    result = verify(Fleet(record_a_run(api, tmp_path / "run.jsonl")), DEFAULT_RULES)
    scores = result.overall
    assert result.logs[0].requests[-1].edits.recorded.cleared_tool_uses > 3
    assert (scores.edits.agree, scores.input_tokens.within_2_percent) == (10, 10)
    assert scores.cache_read_input_tokens.within_2_percent == 9
    assert scores.cost_usd.predicted == pytest.approx(scores.cost_usd.recorded, rel=0.005)


def test_a_server_with_other_rules_shows_until_it_is_calibrated(api, tmp_path):
    api.session = type(api.session)(rules=Rules(trigger_level="unedited"))
    log = record_a_run(api, tmp_path / "run.jsonl")
    stored = {"format": "ctxsim-calibration", "version": 1, "rules": {"trigger_level": "unedited"}}
    assert "cleared, not" in cli("verify", log).text
    assert (
        "10 of 10 as recorded" in cli("verify", log, "--calibration", save(tmp_path / "c.json", stored)).text
    )


def test_a_summary_from_before_the_log_is_billed_as_it_was_sent(tmp_path):
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": words(900)}]}
    body = request(messages=[PROMPT, summary, PROMPT], context_management=config(compact_at="50k"))
    del body["cache_control"], body["system"]
    used = {"input_tokens": ctxsim.count_tokens(**body).input_tokens, "output_tokens": 5}
    reply = {"role": "assistant", "content": "Done.", "usage": used | {"cache_read_input_tokens": 0}}
    bill = verify(Fleet([{"request": body, "response": reply}]), DEFAULT_RULES).overall.cost_usd
    assert bill.predicted == bill.recorded


def test_an_export_is_verified_like_its_transcript(tmp_path):
    log = save(tmp_path / "log.jsonl", logged(10, reads={7: 0}))
    cli("export", log, "-o", tmp_path / "trace.json")
    original, exported = (cli("verify", path, "--json").json() for path in (log, tmp_path / "trace.json"))
    assert original["overall"] == exported["overall"]


def test_nothing_to_compare_with_exits_2(tmp_path):
    body = save(tmp_path / "request.json", request(loop(2)))
    for arguments, cause in (([body], "recorded usage"), ([], "nothing"), ([body, "--keep", 1], "--live")):
        done = cli("verify", *arguments)
        assert done.exit_code == 2
        assert cause in done.stderr


def test_real_cache_reads_are_predicted_better_than_by_the_baseline(shared):
    scores = verify(Fleet(shared / "transcripts" / "claude-code"), DEFAULT_RULES).overall
    reads, bill = scores.cache_read_input_tokens, scores.cost_usd
    assert reads.within_2_percent >= 0.97 * reads.requests
    assert reads.within_2_percent > reads.baseline_within_2_percent
    assert abs(bill.predicted - bill.recorded) < abs(bill.baseline - bill.recorded)


def test_recorded_compactions_are_predicted(shared):
    files = sorted((shared / "transcripts" / "anthropic-raw").glob("server-compaction*"))
    scores = verify(Fleet(files), DEFAULT_RULES).overall
    assert (scores.edits.requests, scores.edits.agree, scores.input_tokens.within_2_percent) == (3, 3, 3)
