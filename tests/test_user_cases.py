"""Problems that users have reported in public, each as a small stand-in with its right answer."""

import pytest

import ctxsim
from tests.lint.agents import MODEL, PROMPT, cli, config, logged, loop, request, save, turn, words
from tests.transcripts.logs import Log, call, result, text, usage


def run(path, *arguments):
    report = cli("run", path, *arguments, "--json").json()
    return report, *report["scenarios"]


def requests_of(scenario):
    return scenario["threads"][0]["requests"]


def breaks_of(scenario):
    return {row["index"]: row["cache_break"] for row in requests_of(scenario) if row["cache_break"]}


def said(scenario):
    return {finding["rule"]: finding["message"] for finding in scenario["findings"]}


def exchange(body, content, **used):
    return {
        "request": body,
        "response": {"model": MODEL, "role": "assistant", "content": content, "usage": used},
    }


def step(kind, size, output, **more):
    return {"type": kind, "input_tokens": size, "output_tokens": output, **more}


@pytest.mark.parametrize(("long_run_tokens", "pays"), [(20, False), (450, True)])
def test_1_a_trigger_that_never_fires(tmp_path, long_run_tokens, pays):
    save(tmp_path / "short.json", request(loop(20, 900, first=[text(words(850))])))
    save(tmp_path / "long.json", request(loop(70, long_run_tokens)))
    default = {"edits": [{"type": "clear_tool_uses_20250919"}]}
    report, off, edited = run(tmp_path, "--config", default)
    assert edited["totals"] == off["totals"]
    assert "never reached the 100k trigger" in edited["verdict"]
    lower = [other["config"]["edits"][0]["trigger"]["value"] for other in edited["alternatives"]]
    assert 0 < len(lower) == sum(value < off["totals"]["peak_input_tokens"] for value in lower)
    costs = [other["totals"]["cost_usd"] for other in edited["alternatives"]]
    assert off["totals"]["peak_input_tokens"] < 40_000
    assert off["totals"]["cost_usd"] not in costs  # Each of them fires.
    assert (min(costs) < off["totals"]["cost_usd"]) == pays
    assert report["advice"].startswith("The best here" if pays else "Leave it off")
    assert "never-fires" in cli("lint", default, tmp_path).text


@pytest.mark.parametrize(("base", "back_to_back"), [(2000, False), (25_000, True)])
def test_2_a_clear_on_every_request(tmp_path, base, back_to_back):
    log = save(tmp_path / "a.json", request(loop(59), base=base))
    _, _, edited = run(log, "--trigger", "30k", "--keep", 3)
    cleared = [sum(edit["cleared_tool_uses"] for edit in row["applied_edits"]) for row in requests_of(edited)]
    clears = [index for index in range(1, 60) if cleared[index] > cleared[index - 1]]
    assert len(clears) > 3
    assert {index: broken["cause"] for index, broken in breaks_of(edited).items()} == dict.fromkeys(
        clears, "tool_clearing"
    )
    assert ("set `clear_at_least`" in said(edited).get("fires-too-often", "")) == back_to_back


def test_3_fewer_tokens_and_a_higher_bill(tmp_path):
    history = [
        *turn(0, 5000, "search", "rates"),
        *turn(1, 50_000),
        *turn(2, 100),
        *turn(3, 20, "search", "rates"),
    ]
    log = save(tmp_path / "a.json", request(history))
    flags = ("--trigger-uses", 2, "--keep", 2)
    _, off, edited = run(log, *flags)
    assert edited["totals"]["input_tokens"] < off["totals"]["input_tokens"]
    assert edited["totals"]["cost_usd"] > off["totals"]["cost_usd"]
    assert "fewer tokens, but" in edited["verdict"]
    assert "dearer" in edited["verdict"]
    assert [(back["tool"], back["lost_at_request"]) for back in edited["comebacks"]] == [("search", 3)]
    assert any(f"{count} requests" in cli("run", log, *flags).text for count in (115, 116))


def test_4_dropped_thinking_rewrites_a_whole_turn(tmp_path):
    thought = {"type": "thinking", "thinking": words(300), "signature": "s" * 1800}
    history = []
    for number in range(3):
        done = {"role": "assistant", "content": [text("Done.")]}
        history += [*loop(3, start=3 * number, first=[thought]), done, PROMPT]
    log = save(tmp_path / "a.json", request(history[:-2], thinking={"type": "adaptive"}))
    _, _, one, everything = run(log, "-c", config(keep_thinking=1), "-c", config(keep_thinking="all"))
    breaks = breaks_of(one).values()
    assert [(b["cause"], b["message"], b["block"]) for b in breaks] == [
        ("thinking_clearing", 1, 0),
        ("thinking_clearing", 9, 0),
    ]
    assert all(broken["rewritten_tokens"] > 6000 for broken in breaks)
    assert breaks_of(everything) == {}


def test_5_a_break_that_no_config_caused(tmp_path):
    log = Log()
    log.user("Read it all.")
    for number, (calls, read, size) in enumerate(
        [(1, 18_700, 19_000), (24, 19_000, 21_000), (1, 18_700, 70_000)]
    ):
        names = [f"t{number}_{index}" for index in range(calls)]
        log.reply(f"msg_{number}", *map(call, names), used=usage(read, size - read))
        log.user(*(result(name, words(1950)) for name in names))
    _, *scenarios = run(
        save(tmp_path / "a.jsonl", log.lines), "-c", config(trigger="100k"), "-c", config(trigger="30k")
    )
    for scenario in scenarios:
        assert requests_of(scenario)[2]["cache_read_input_tokens"] == 18_700
        assert [broken["cause"] for broken in breaks_of(scenario).values()] == ["lookback"]


def test_6_instructions_cleared_while_in_use(tmp_path):
    log = save(tmp_path / "a.json", request([*turn(0, tool="skill_view"), *loop(12, start=1)]))
    _, _, edited = run(log, "--trigger", "15k")
    first = next(row["index"] for row in requests_of(edited) if row["applied_edits"])
    assert f"skill_view is cleared at request {first}" in said(edited)["protected-cleared"]
    assert "`exclude_tools`" in said(edited)["protected-cleared"]
    priced = {str(a["config"]["edits"][0].get("exclude_tools")): a["totals"] for a in edited["alternatives"]}
    assert (
        priced["['skill_view']"] == run(log, "--trigger", "15k", "--exclude-tool", "skill_view")[2]["totals"]
    )
    checks = tmp_path / "ctxsim.toml"
    checks.write_text(
        '[[check]]\nname = "a"\nconfig = "c.json"\ntranscripts = ["a.json"]\nnever_clear = ["skill_view"]'
    )
    for excluded, code in (([], 1), (["skill_view"], 0)):
        save(tmp_path / "c.json", config(trigger="15k", exclude_tools=excluded))
        assert cli("check", checks).exit_code == code


def test_7_compaction_that_thrashes(tmp_path):
    _, _, edited = run(save(tmp_path / "a.json", request(loop(30, 8000), base=30_000)), "--compact-at", "50k")
    assert edited["totals"]["compactions"] == 10
    cost = sum(row["compaction"]["cost_usd"] for row in requests_of(edited) if row["compaction"])
    message = said(edited)["compaction-thrashes"]
    assert all(part in message for part in ("10 of 31 requests", f"${cost:.2f}", "16.9k of room"))
    _, _, edited = run(save(tmp_path / "a.json", request(loop(3), base=55_000)), "--compact-at", "50k")
    assert "cannot help" in said(edited)["compaction-cannot-help"]


def test_8_a_summary_that_is_never_sent_back(tmp_path):
    history, rows = [{"role": "user", "content": words(60_000)}], []
    for _ in range(2):
        body = {"model": MODEL, "messages": history, "context_management": config(compact_at="50k")}
        steps = [step("compaction", 60_200, 100), step("message", 180, 5)]
        reply = [{"type": "compaction", "content": words(100)}, text("Noted.")]
        rows.append(exchange(body, reply, input_tokens=180, output_tokens=5, iterations=steps))
        history = [*history, {"role": "assistant", "content": reply[1:]}, PROMPT]
    report, off, *others = run(save(tmp_path / "a.jsonl", rows))
    (warning,) = (note for note in report["warnings"] if "compaction" in note)
    assert "a.jsonl:2" in warning
    assert [row["input_tokens"] > 60_000 for row in requests_of(off)] == [True, True]
    (recorded,) = (scenario["totals"] for scenario in others if scenario["name"] == "as recorded")
    assert (recorded["compactions"], recorded["input_tokens"]) == (2, 2 * 60_380)


def test_9_server_tools_inflate_the_apparent_context(tmp_path):
    search = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rates"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
        text("Found."),
    ]
    opening = [{"role": "user", "content": words(85_000)}]
    later = [*opening, {"role": "assistant", "content": search}, PROMPT]
    used = {"input_tokens": 175_000, "output_tokens": 50, "server_tool_use": {"web_search_requests": 1}}
    rows = [
        exchange({"model": MODEL, "messages": opening}, search, **used),
        exchange({"model": MODEL, "messages": later}, [text("Done.")], input_tokens=90_100, output_tokens=5),
    ]
    log = save(tmp_path / "a.jsonl", rows)
    _, off, edited = run(log, "--compact-at", "150k")
    assert off["totals"]["input_tokens"] == 175_000 + 90_100
    assert off["totals"]["peak_input_tokens"] == 90_100
    assert edited["totals"]["compactions"] == 0
    report, _, by_client, on_server = run(log, "--client-compact-at", "150k")
    assert (by_client["totals"]["compactions"], on_server["totals"]["compactions"]) == (1, 0)
    assert any("fires early" in note for note in report["assumptions"])


def test_10_the_summarising_pass_is_in_the_total(shared):
    _, *scenarios = run(shared / "transcripts/anthropic-raw/server-compaction-cached.vcr.yaml")
    (totals,) = (scenario["totals"] for scenario in scenarios if scenario["name"] == "as recorded")
    figures = totals["input_tokens"], totals["cache_creation_input_tokens"], totals["output_tokens"]
    assert figures == (55_425, 55_096, 136)


def test_11_one_reply_on_several_lines_is_billed_once_at_its_last_count(tmp_path):
    log = Log()
    log.user("Read it.")
    log.reply("msg_1", "Reading.", used=usage(output=2))
    log.reply("msg_1", call("a"), used=usage(output=90), stop="tool_use")
    totals = ctxsim.simulate(save(tmp_path / "a.jsonl", log.lines)).totals
    assert (totals.requests, totals.input_tokens, totals.output_tokens) == (1, 1103, 90)


def test_11_the_real_log_has_103_requests(shared):
    (main,) = (shared / "transcripts/claude-code/opus45-flat-agent").glob("a7*.jsonl")
    threads = ctxsim.simulate(main).threads
    assert sum(thread.totals.requests for thread in threads if thread.source == str(main)) == 103


def test_12_one_hour_writes_cost_double(tmp_path):
    lines = logged(8, base=344_139 - 7 * 2000, hour=True, model="claude-opus-4-8")
    _, off, edited = run(save(tmp_path / "a.jsonl", lines), "--trigger-uses", 5)
    assert off["totals"]["cache_creation_input_tokens"] == 344_139
    assert sum(row["cost_parts_usd"]["cache_write"] for row in requests_of(off)) == pytest.approx(3.44139)
    (broken,) = breaks_of(edited).values()
    assert broken["cost_usd"] == pytest.approx(broken["rewritten_tokens"] * (10 - 0.5) / 1e6)


def test_13_a_result_without_its_call(tmp_path):
    summary = {"role": "user", "content": [text("Summary: two files were read."), result("toolu_gone")]}
    body = request(messages=[summary, *loop(5)])
    path = save(tmp_path / "a.json", body)
    (finding,) = ctxsim.lint(path)
    assert (finding.severity, finding.path) == ("error", "messages.0.content.1")
    (warning,) = run(path)[0]["warnings"]
    for message in (finding.message, warning):
        assert "toolu_gone" in message
        assert "API rejects" in message
    edits = config(trigger=1, keep=1, clear_tool_inputs=True)
    assert ctxsim.apply(**body, context_management=edits).messages[0] == summary
    edited = ctxsim.apply(**request(loop(5)), context_management=edits)
    assert edited.applied_edits
    assert ctxsim.lint(request(messages=edited.messages)) == []


def test_14_thinking_cleared_but_not_switched_on():
    edits = {"edits": [{"type": "clear_thinking_20251015"}]}
    done = cli("lint", {"model": "claude-opus-4-8", "context_management": edits}, "--json")
    (error,) = (finding for finding in done.json()["findings"] if finding["severity"] == "error")
    assert (done.exit_code, error["path"]) == (1, "context_management.edits.0")
    assert "Turn it on" in error["message"]
    assert "drop the edit" in error["message"]
    assert cli("lint", edits).exit_code == 0
