import json

import pytest

from ctxsim.transcripts import Source, open_source, read_source
from ctxsim.transcripts.limits import UnrecognisedError
from tests.transcripts import tides
from tests.transcripts.tides import body, read, response

CALLS = [json.dumps({"request": body(turn), "response": response(turn)}) for turn in range(3)]


def prefixed(prefix):
    return lambda lines: "".join(f"{prefix}{line}\n" for line in lines).encode()


WAYS = {
    "logging": prefixed("2026-01-01 10:00:00,123 INFO agent.loop: "),
    "default logging": prefixed("DEBUG:root:"),
    "brackets": prefixed("[2026-01-01 10:00:00] [INFO] "),
    "winston, which looks like YAML": prefixed("info: "),
    "ci": prefixed("2026-01-01T10:00:00.1234567Z "),
    "docker": lambda lines: tuple({"log": f"{line}\n", "stream": "stdout"} for line in lines),
    "cloudwatch": lambda lines: {"events": [{"message": line} for line in lines]},
    "encoded twice": tuple,
    "an object on each line": lambda lines: tuple({"level": 30, "data": json.loads(line)} for line in lines),
    "a list under a key": lambda lines: {"task": "tides", "messages": list(map(json.loads, lines))},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_request_log_keeps_its_usage_in_any_envelope(way):
    tides.check(read(WAYS[way](CALLS)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["claude-code", "stream-json", "pi"])
def test_an_agents_log_reads_the_same_in_any_envelope(fixtures, name, way):
    data = (fixtures / f"formats/{name}.jsonl").read_bytes()
    wrapped, plain = read(WAYS[way](data.decode().splitlines())), read(data)
    assert (wrapped.format, wrapped.threads, wrapped.warnings) == (
        plain.format,
        plain.threads,
        plain.warnings,
    )


def test_every_log_in_a_results_file_is_read(fixtures):
    text = "Starting.\n" + (fixtures / "formats/stream-json.jsonl").read_text()
    session = json.loads(text.splitlines()[1])["session_id"]
    runs = {
        f"task{n}": {"stdout": text.replace(session, f"s{n}").replace("msg_", f"msg{n}_")} for n in range(40)
    }
    assert len(read({"results": runs}).threads) == 40 * len(read(text.encode()).threads)


def test_a_named_format_is_looked_for_in_the_envelope(fixtures):
    lines = (fixtures / "formats/pi.jsonl").read_text().splitlines()
    assert read_source(Source.of(WAYS["cloudwatch"](lines), "log"), "pi").threads


def test_an_envelope_gives_a_call_its_time():
    events = [{"timestamp": 1_767_261_600_000 + 1000 * n, "message": call} for n, call in enumerate(CALLS)]
    (thread,) = read({"events": events}).threads
    assert [request.time - 1_767_261_600 for request in thread.requests] == [0, 1, 2]


def test_an_inner_record_that_was_cut_off_is_reported(fixtures):
    for lines in (CALLS, (fixtures / "formats/pi.jsonl").read_text().splitlines()):
        transcript = read(WAYS["docker"]([*lines, lines[-1][:50]]))
        assert f"log:{len(lines) + 1}: skipped a record inside" in transcript.warnings[0]


def test_a_stray_line_of_a_log_does_not_hide_the_messages_beside_it():
    closing = {"type": "result", "subtype": "success", "session_id": "s"}
    tides.check(read({"closing": closing, "messages": tides.chat_history()}), recorded=False)


def test_a_log_that_a_tool_returned_is_content(fixtures):
    for log in (CALLS[0], (fixtures / "formats/claude-code.jsonl").read_text()):
        messages = tides.chat_history()
        messages[3]["content"] = log
        for shape in (tuple(messages), {"messages": messages}):
            transcript = read(shape)
            assert (transcript.format, len(transcript.threads[0].requests)) == ("messages", 3)


def test_a_log_in_a_trace_does_not_hide_the_trace(fixtures):
    ran = {"type": "TOOL", "traceId": "t", "input": "", "output": (fixtures / "formats/pi.jsonl").read_text()}
    asked = {"type": "GENERATION", "traceId": "t", "input": body(0), "output": response(0)}
    assert read([ran, asked]).format == "langfuse"


def test_a_lone_surrogate_in_an_inner_record_is_replaced():
    (thread,) = read(WAYS["docker"]([CALLS[0].replace("When", "\\ud83d")])).threads
    assert thread.messages[0]["content"][0]["text"].startswith("\ufffd")


def test_a_long_log_with_prefixes_is_not_refused_by_its_start(tmp_path):
    (path := tmp_path / "agent.log").write_bytes(WAYS["logging"](CALLS * 100))
    tides.check(read_source(open_source(path)))


@pytest.mark.parametrize("prefix", ["request = ", "# INFO ", "// 10:00:00 "])
def test_an_object_in_code_or_a_comment_is_no_record(prefix):
    with pytest.raises(UnrecognisedError):
        read(prefixed(prefix)(CALLS))
