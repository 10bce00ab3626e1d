import csv

import pytest

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import Source, limits, open_source, read_source
from ctxsim.transcripts.model import Usage
from tests.transcripts.logs import START, Log, billing, call, jsonl, read_lines, result, sent, text, usage


@pytest.fixture
def log():
    log = Log()
    log.user("go")
    return log


def test_the_fixture_has_a_main_thread_a_branch_and_a_subagent(fixtures):
    transcript = read_source(open_source(fixtures / "formats/claude-code.jsonl"))
    assert billing(transcript) == [
        ("main", ["msg_cc1", "msg_cc2", "msg_cc4", "msg_cc6"]),
        ("branch", ["(msg_cc1)", "(msg_cc2)", "msg_cc3"]),
        ("subagent", ["msg_cc5"]),
    ]
    assert (transcript.format, transcript.warnings) == ("claude-code", [])


def test_a_split_response_is_one_request_with_its_largest_output(log):
    log.reply("m1", call("a"), used=usage(output=1))
    log.user(result("a"))
    log.reply("m1", call("b"), used=usage(output=125), stop="tool_use")
    log.user(result("b"))
    log.reply("m2", "done", used=usage(2000, output=2))
    [thread] = log.read().threads
    first, second = (request.recorded for request in thread.requests)
    assert sent(thread) == ["go", ">a >b", "<a <b"]
    assert first.usage == Usage(3, 1000, 100, 0, 125)
    assert (first.output_complete, second.output_complete) == (True, False)


def test_sibling_results_and_what_hangs_off_them_are_all_sent(log):
    lines = [log.reply("m1", call(name)) for name in "abc"]
    log.user(result("c"), parent=lines[2])
    log.user(text("skill"), isMeta=True)
    log.user(result("a"), parent=lines[0])
    log.reply("m2", "done")
    [thread] = log.read().threads
    assert sent(thread) == ["go", ">a >b >c", "<a <c skill"]


def test_a_result_may_be_written_before_its_call(log):
    log.reply("m1", call("a"))
    log.user(result("a"))
    log.reply("m2", "done")
    log.lines[1], log.lines[2] = log.lines[2], log.lines[1]
    transcript = log.read()
    assert (sent(transcript.threads[0]), transcript.warnings) == (["go", ">a", "<a"], [])


def test_only_what_was_sent_is_in_the_messages(log):
    log.reply("m1", call("a"))
    log.user(result("a"), toolUseResult="PRIVATE")
    log.line("progress", data={"message": "PRIVATE"})
    log.line("system", content="PRIVATE")
    log.line("type-of-the-future", message="PRIVATE", data=[1])
    log.line("attachment", attachment={"type": "hook_success", "hookEvent": "PostToolUse", "content": "x"})
    log.reply("e", "PRIVATE", model="<synthetic>", isApiErrorMessage=True)
    log.reply("s", "No response requested.", model="<synthetic>")
    log.user("again")
    log.reply("m2", {"type": "block_of_the_future"})
    transcript = log.read()
    assert billing(transcript) == [("main", ["m1", "m2"])]
    assert sent(transcript.threads[0]) == ["go", ">a", "<a", "No response requested.", "again"]
    assert "PRIVATE" not in repr(transcript)
    assert not transcript.warnings


def test_an_attachment_joins_the_results_and_grows_with_its_data(log):
    log.reply("m1", call("a"))
    log.user(result("a"))
    log.line("attachment", attachment={"type": "task_reminder", "content": []})
    log.line("attachment", attachment={"type": "edited_text_file", "snippet": "x = 1\n" * 1000})
    log.reply("m2", "done")
    [thread] = log.read().threads
    assert sent(thread) == ["go", ">a", "<a ? ?"]
    _, reminder, edit = thread.messages[2]["content"]
    assert 100 < reminder["tokens"] < 200
    assert 2000 < edit["tokens"] < 4000


def test_branches_share_their_prefix_and_bill_it_once(log):
    fork = log.reply("m1", "one")
    log.user("left")
    inner = log.reply("m2", "two")
    for name in ("m3", "m4"):
        log.user(f"to {name}", parent=inner)
        log.reply(name, "three")
    log.user("never answered", parent=fork)
    log.user("right", parent=fork)
    log.reply("m5", "five")
    transcript = log.read()
    assert billing(transcript) == [
        ("main", ["m1", "m5"]),
        ("branch", ["(m1)", "m2", "m3"]),
        ("branch", ["(m1)", "(m2)", "m4"]),
    ]
    main, _, last = transcript.threads
    assert (sent(main), sent(last)) == (["go", "one", "right"], ["go", "one", "left", "two", "to m4"])
    assert last.messages[1] is main.messages[1]


def test_each_branch_keeps_its_own_answer_to_a_call(log):
    asked = log.reply("m1", call("a"))
    for name, answer in (("m2", "denied"), ("m3", "allowed")):
        log.user(result("a", answer), parent=asked)
        log.reply(name, "done")
    assert [t.messages[2]["content"][0]["content"] for t in log.read().threads] == ["allowed", "denied"]


@pytest.mark.parametrize("same_uuids", [True, False])
def test_history_that_is_written_again_counts_once(log, same_uuids):
    log.reply("m1", "look", call("a"))
    log.user(result("a"))
    log.reply("m2", "done", used=usage(2000))
    for line in log.lines.copy():
        new = {key: line[key] and f"copy-{line[key]}" for key in ("uuid", "parentUuid")}
        log.lines.append(line if same_uuids else line | new)
    log.user("more")
    log.reply("m3", "more done")
    transcript = log.read()
    assert billing(transcript) == [("main", ["m1", "m2", "m3"])]
    assert sent(transcript.threads[0]) == ["go", "look >a", "<a", "done", "more"]


@pytest.mark.parametrize("logical", ["u2", "absent", "u5", "no boundary line"])
def test_a_compaction_starts_the_history_anew(log, logical):
    log.reply("m1", "one")
    if logical == "no boundary line":
        log.user("summary", isCompactSummary=True, parent=None)
    else:
        log.line("system", parent=None, subtype="compact_boundary", logicalParentUuid=logical)
        log.user("summary", isCompactSummary=True)
    log.reply("m2", "two")
    log.user("on")
    log.reply("m3", "three")
    [thread] = log.read().threads
    assert [sent(thread, n) for n in range(3)] == [["go"], ["summary"], ["summary", "two", "on"]]
    assert not thread.starts_midway


@pytest.mark.parametrize("how", ["listed", "segment", "segment as parent", "written again"])
def test_messages_that_a_compaction_keeps_follow_the_summary(log, how):
    log.reply("m1", "one")
    log.user("next")
    head = log.reply("m2", call("a"))
    tail = log.user(result("a"))
    metadata = {"preservedSegment": {"headUuid": head, "tailUuid": tail, "anchorUuid": "u7"}}
    if how == "listed":
        metadata["preservedMessages"] = {"anchorUuid": "u7", "uuids": [head, tail]}
    log.line(
        "system", parent=None, subtype="compact_boundary", compactMetadata={} if "again" in how else metadata
    )
    last = log.user("summary", isCompactSummary=True)
    if how == "written again":
        log.reply("m2", call("a"), at=3, used=usage(0, 0, 0, 0))
        last = log.user(result("a"), at=4)
    log.reply("m3", "done", parent=tail if how == "segment as parent" else last)
    [thread] = log.read().threads
    assert sent(thread) == ["summary", ">a", "<a"]
    assert [request.recorded.usage.prompt for request in thread.requests] == [1103] * 3


def test_microcompaction_marks_the_next_request(log):
    log.reply("m1", call("a"))
    log.user(result("a"))
    log.line("system", subtype="microcompact_boundary")
    log.reply("m2", "done")
    log.user("on")
    log.reply("m3", "done")
    assert [request.client_cleared for request in log.read().threads[0].requests] == [False, True, False]


def test_a_request_is_timed_from_when_it_was_sent(log):
    first, second = log.reply("m1", call("a"), at=200), log.reply("m1", call("b"), at=201)
    log.user(result("b"), parent=second, at=500)
    log.user(result("a"), parent=first, at=210)
    log.reply("m2", "done", at=600)
    log.user("on", at=1000)
    log.line("system", subtype="api_error", retryInMs=8000, at=1100)
    log.reply("m3", "done", at=1200)
    assert [request.time - START for request in log.read().threads[0].requests] == [0, 500, 1108]


def test_a_clock_that_runs_backwards_is_reported(log):
    log.reply("m1", "one")
    log.user("on", at=-5000)
    log.reply("m2", "two", at=-4990)
    assert log.read().warnings == ["log:4: the clock runs backwards, so cache expiry here is a guess"]


def test_parallel_sidechains_are_separate_threads(log):
    task = log.reply("m1", call("a", "Task"), call("b", "Task"))
    roots = [log.user(prompt, parent=None, isSidechain=True) for prompt in ("first", "second")]
    for name, root in zip(("x", "y"), roots, strict=True):
        log.reply(name, "found", parent=root, isSidechain=True)
    log.user(result("a"), result("b"), parent=task)
    log.reply("m2", "done")
    transcript = log.read()
    assert billing(transcript) == [("main", ["m1", "m2"]), ("subagent", ["x"]), ("subagent", ["y"])]
    assert sent(transcript.threads[2]) == ["second"]


def test_an_agent_file_without_its_prompt_still_sends_something():
    log = Log()
    log.reply("m1", "ready", isSidechain=True)
    [thread] = log.read().threads
    assert (thread.kind, thread.starts_midway, sent(thread)) == ("subagent", False, ["?"])


def test_progress_lines_are_counted_in_a_warning_unless_the_agent_has_its_own_file(log, tmp_path):
    for name in ("x", "x", "y"):
        log.line("progress", data={"agentId": "a7", "message": {"message": {"id": name, "usage": usage()}}})
    log.reply("m1", "done")
    path = tmp_path / "s1.jsonl"
    path.write_bytes(jsonl(log.lines))
    transcript = read_source(open_source(path))
    assert billing(transcript) == [("main", ["m1"])]
    assert "2 sub-agent requests" in transcript.warnings[0]
    (tmp_path / "s1/subagents").mkdir(parents=True)
    (tmp_path / "s1/subagents/agent-a7.jsonl").touch()
    assert not read_source(open_source(path)).warnings


def test_a_log_that_starts_mid_conversation_says_so_and_names_an_orphan():
    log = Log()
    log.user(result("gone"), parent="absent")
    log.reply("m1", "done")
    transcript = log.read()
    assert (transcript.threads[0].starts_midway, sent(transcript.threads[0])) == (True, ["<gone"])
    assert transcript.warnings[0].startswith("log:1: the result for 'gone' has no tool call")


def test_a_damaged_line_does_not_cut_the_thread_in_two(log):
    log.reply("m1", "one")
    log.line("progress")
    log.user("on")
    log.reply("m2", "two")
    log.lines[2] = '{"type": "progr'
    transcript = log.read()
    assert [sent(thread) for thread in transcript.threads] == [["go", "one", "on"]]
    assert transcript.warnings[0] == "log:3: skipped a line that is not valid JSON"


@pytest.mark.parametrize("parent", ["u1", "u2", "u4"])
def test_a_loop_of_parents_is_cut_and_reported(log, parent):
    log.reply("m1", "one")
    log.user("on")
    log.reply("m2", "two")
    log.lines[0]["parentUuid"] = parent
    transcript = log.read()
    assert [sent(thread) for thread in transcript.threads] == [["go", "one", "on"]]
    assert "log:1: the parents of this line form a loop" in transcript.warnings[0]


def test_responses_that_were_given_one_id_are_all_billed(log):
    for number in range(3):
        log.reply("REDACTED", call("a"), used=usage(1000 + number), requestId="REDACTED")
        log.user(result("a", str(number)))
    transcript = log.read()
    [thread] = transcript.threads
    assert [request.recorded.usage.cache_read for request in thread.requests] == [1000, 1001, 1002]
    assert [message["content"][0]["content"] for message in thread.messages[2::2]] == ["0", "1"]
    assert any("the same id, such as 'REDACTED'" in warning for warning in transcript.warnings)
    assert any("'a' was used before" in warning for warning in transcript.warnings)


@pytest.mark.parametrize("count", [-5, 10**15, 1.5, float("nan"), "many", [1]])
def test_impossible_usage_is_reported_and_not_used(log, count):
    log.reply("m1", "one", used=usage(read=count))
    transcript = log.read()
    assert transcript.threads[0].requests[0].recorded is None
    assert "log:2: the recorded usage is impossible" in transcript.warnings[0]


def test_another_vendors_usage_is_not_used(log):
    log.reply("m1", "one", model="glm-4.6")
    [request] = log.read().threads[0].requests
    assert (request.model, request.recorded) == ("glm-4.6", None)


def test_a_log_of_bookkeeping_alone_has_nothing_to_replay():
    transcript = read_lines([{"type": "summary", "summary": "A title", "leafUuid": "u1"}])
    assert (transcript.format, transcript.threads) == ("claude-code", [])


def test_long_chains_many_branches_and_wide_batches_are_read(log):
    for _ in range(20_000):
        fork = log.line("progress")
    for number in range(2000):
        log.reply(f"b{number}", "no", parent=fork)
    for number, line in enumerate([log.reply("wide", call(f"c{number}")) for number in range(500)]):
        log.user(result(f"c{number}"), parent=line)
    log.reply("last", "done")
    threads = log.read().threads
    assert (len(threads), len(threads[-1].messages[-2]["content"])) == (2000, 500)


def test_branches_that_repeat_too_much_are_refused(log, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REPEATED_REQUESTS", 3)
    fork = log.reply("m1", "one")
    for number in range(5):
        log.reply(f"b{number}", "no", parent=fork)
    with pytest.raises(TranscriptError, match="repeat over 3 requests"):
        read_source(Source("log", jsonl(log.lines)))


def test_real_logs_give_the_totals_that_were_recorded(shared):
    with (shared / "transcripts/RECORDED.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert rows
    for row in rows:
        threads = read_source(open_source(shared / "transcripts" / row["file"])).threads
        used = [request.recorded.usage for thread in threads for request in thread.requests if request.billed]
        totals = [
            sum(getattr(u, part) for u in used) for part in ("prompt", "cache_read", "cache_write", "output")
        ]
        columns = ("requests", "total_input", "cache_read", "cache_write", "output")
        assert [len(used), *totals] == [int(row[column]) for column in columns], row["file"]
