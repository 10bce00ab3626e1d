import csv
import json
import re

import pytest

from ctxsim.transcripts import open_source, read_source
from tests.transcripts import tides
from tests.transcripts.tides import CHAT_ENDS, MODEL, PORTS, SYSTEM, USAGE, assistant, read, table, user

WRITTEN_BY_LIBRARIES = {
    "haystack.json": "messages",
    "inspect.eval": "inspect",
    "inspect.json": "inspect",
    "langchain-dicts.json": "messages",
    "langchain-streamed.json": "messages",
    "langchain-v1.json": "messages",
    "langgraph-history.json": "messages",
    "langsmith.json": "langsmith",
    "litellm-log.jsonl": "request-log",
    "litellm-messages.json": "messages",
    "llamaindex.json": "messages",
    "otel-console.json": "otel",
    "otel-openinference.jsonl": "otel",
    "otel-otlp.json": "otel",
    "otel-strands.jsonl": "otel",
    "pydantic-ai.json": "pydantic-ai",
    "strands.json": "messages",
    "vcrpy-gzip.yaml": "request-log",
    "vcrpy-stream.yaml": "request-log",
}
# LlamaIndex keeps an input count without the cache, which must not be taken for the prompt's size.
WITHOUT_USAGE = ("litellm-messages.json", "llamaindex.json")


@pytest.mark.parametrize(("name", "format"), WRITTEN_BY_LIBRARIES.items())
def test_what_the_real_libraries_write_is_the_same_run(fixtures, name, format):
    transcript = read_source(open_source(fixtures / "formats" / name))
    assert transcript.format == format
    tides.check(transcript, recorded=name not in WITHOUT_USAGE)
    (thinking,) = tides.blocks(transcript.threads[0], "thinking")
    assert thinking["thinking"] == "Two ports first."


def test_inspect_counts_graders_apart_and_leaves_out_its_own_cache(fixtures):
    log = json.loads((fixtures / "formats/inspect.json").read_bytes())
    events = log["samples"][0]["events"]
    asked = next(event for event in events if event["event"] == "model")
    grading = asked | {"input": [user("Grade this.")], "input_refs": None}
    events += [asked | {"cache": "read"}, {"event": "span_begin", "type": "scorers"}, grading]
    assert [(t.kind, len(t.requests)) for t in read(log).threads] == [("main", 3), ("subagent", 1)]
    events.clear()
    tides.check(read(log), recorded=False)


def indexed(prefix, messages):
    attributes = {}
    for number, message in enumerate(messages):
        calls = [{"id": call["id"], **call["function"]} for call in message.get("tool_calls", ())]
        fields = {
            f"tool_calls.{n}.{key}": value for n, call in enumerate(calls) for key, value in call.items()
        }
        fields |= {key: value for key, value in message.items() if isinstance(value, str)}
        attributes |= {f"{prefix}.{number}.{key}": value for key, value in fields.items()}
    return attributes


def old_attributes(turn):
    messages, end, usage = tides.chat_history(), CHAT_ENDS[turn], USAGE[turn]
    return {
        "llm.request.type": "completion",
        "gen_ai.request.model": MODEL,
        "gen_ai.usage.prompt_tokens": usage.prompt,
        "gen_ai.usage.completion_tokens": usage.output,
        "gen_ai.usage.cache_read_input_tokens": usage.cache_read,
        "gen_ai.usage.cache_creation_input_tokens": usage.cache_write,
        **indexed("gen_ai.prompt", messages[:end]),
        **indexed("gen_ai.completion", [messages[end]]),
    }


def otlp(turn):
    attributes = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in old_attributes(turn).items()
    ]
    return {"spanId": f"s{turn}", "startTimeUnixNano": f"178000000{turn}000000000", "attributes": attributes}


def jaeger(turn, **fields):
    tags = [{"key": key, "value": value} for key, value in old_attributes(turn).items()]
    return {"spanID": f"s{turn}", "startTime": 1_780_000_000_000_000 + turn * 10**6, "tags": tags, **fields}


def with_events(turn):
    messages, end = tides.chat_history(), CHAT_ENDS[turn]
    events = [
        {"name": f"gen_ai.{message['role']}.message", "attributes": message} for message in messages[:end]
    ]
    events.append({"name": "gen_ai.choice", "attributes": messages[end]})
    attributes = {key: value for key, value in old_attributes(turn).items() if key.count(".") < 3}
    return {
        "span_id": f"s{turn}",
        "start_time": 1_780_000_000 + turn,
        "attributes": attributes,
        "events": events,
    }


def openinference(turn):
    messages, end, usage = tides.chat_history(), CHAT_ENDS[turn], USAGE[turn]
    attributes = {"openinference.span.kind": "LLM", "llm.model_name": MODEL}
    counts = {"prompt": usage.prompt, "completion": usage.output}
    counts |= {"prompt_details.cache_read": usage.cache_read, "prompt_details.cache_write": usage.cache_write}
    attributes |= {f"llm.token_count.{key}": value for key, value in counts.items()}
    spelled = indexed("llm.input_messages", messages[:end]) | indexed("llm.output_messages", [messages[end]])
    for key, value in spelled.items():
        wrapped = re.sub(r"(messages\.\d+)", r"\1.message", key)
        wrapped = re.sub(r"(calls\.\d+)", r"\1.tool_call", wrapped)
        attributes[re.sub(r"(name|arguments)$", r"function.\1", wrapped)] = value
    return {"context": {"span_id": f"s{turn}"}, "start_time": 1_780_000_000 + turn, "attributes": attributes}


def console_records(turn):
    """As the console exporter prints them: the span's events as log records, and then the span."""
    span = with_events(turn)
    about = {"span_id": span["span_id"], "severity_number": 9}
    for event in span.pop("events"):
        yield {"body": event["attributes"], "attributes": {"event.name": event["name"]}, **about}
    yield span


def details_record(turn):
    """The current convention's one record for a call, from a backend that got no spans."""
    messages, end = tides.chat_history(), CHAT_ENDS[turn]
    attributes = with_events(turn)["attributes"]
    attributes |= {"gen_ai.input.messages": messages[:end], "gen_ai.output.messages": [messages[end]]}
    name = "gen_ai.client.inference.operation.details"
    return {"timeUnixNano": f"178000000{turn}000000000", "eventName": name, "attributes": attributes}


SPANS = {
    "log records": tuple(record for t in range(3) for record in console_records(t)),
    "log records alone, one sent twice": [details_record(t) for t in (0, 1, 1, 2)],
    "openinference": [openinference(t) for t in range(3)],
    "collector": tuple({"resourceSpans": [{"scopeSpans": [{"spans": [otlp(t)]}]}]} for t in (0, 1, 1, 2)),
    "tempo": {"batches": [{"instrumentationLibrarySpans": [{"spans": [otlp(t) for t in (2, 0, 1)]}]}]},
    "jaeger": {"data": [{"spans": [jaeger(t) for t in (2, 1, 0)]}]},
    "traced twice": [
        *(jaeger(t) for t in range(3)),
        *(jaeger(t, spanID=f"inner{t}", references=[{"spanID": f"s{t}"}]) for t in range(3)),
    ],
    "with a failure": [*(otlp(t) for t in range(3)), otlp(1) | {"spanId": "f", "status": {"code": 2}}],
    "events": [with_events(t) for t in range(3)],
}


@pytest.mark.parametrize("name", SPANS)
def test_spans_in_every_envelope_give_the_same_run(name):
    transcript = read(SPANS[name])
    tides.check(transcript)
    assert [request.time for request in transcript.threads[0].requests] == [1.78e9, 1.78e9 + 1, 1.78e9 + 2]


def test_spans_without_content_say_how_to_get_it():
    transcript = read([{"span_id": "s", "attributes": {"gen_ai.operation.name": "chat"}}])
    assert not transcript.threads
    assert "capture of message content" in transcript.warnings[0]


def openllmetry_records(fixtures):
    return map(json.loads, (fixtures / "formats/otel-log-records.jsonl").read_text().splitlines())


def test_log_records_that_name_no_span_go_to_the_one_that_was_open(fixtures):
    transcript = read(tuple(openllmetry_records(fixtures)))
    tides.check(transcript, recorded=False)  # These spans name no model either.
    assert [tool["name"] for tool in transcript.threads[0].requests[0].body["tools"]] == ["tide"]


def test_log_records_are_not_guessed_among_calls_that_overlap(fixtures):
    logs, traces = openllmetry_records(fixtures)
    spans = traces["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[1]["endTimeUnixNano"] = spans[2]["endTimeUnixNano"]
    transcript = read((logs, traces))
    assert [len(thread.requests) for thread in transcript.threads] == [1]
    assert "any of 2 calls at once" in transcript.warnings[0]


def test_log_records_without_their_spans_say_what_is_missing(fixtures):
    transcript = read(next(openllmetry_records(fixtures)))
    assert not transcript.threads
    assert "whose model spans are not in this file" in transcript.warnings[0]


def test_a_langfuse_generation_without_content_does_not_hide_the_one_around_it():
    observations = []
    for turn in range(3):
        shared = {"type": "GENERATION", "traceId": "t", "model": MODEL}
        outer = {"id": f"outer{turn}", "input": tides.body(turn), "output": tides.response(turn)}
        inner = {"id": f"inner{turn}", "parentObservationId": f"outer{turn}", "input": None}
        observations += [shared | outer, shared | inner]
    tides.check(read(observations))


def test_langfuse_generations_are_sorted_and_definitions_are_no_messages():
    messages = tides.chat_history()
    definition = {
        "role": "tool",
        "content": {"type": "function", "function": {"name": "tide", "parameters": {}}},
    }
    observations = [
        {
            "id": f"o{end}",
            "traceId": "t",
            "type": "GENERATION",
            "startTime": f"2026-05-01T10:00:0{end}Z",
            "model": MODEL,
            "input": json.dumps([*messages[:end], definition]),
            "output": json.dumps(messages[end]),
            "usageDetails": {"input": usage.uncached, "output": usage.output}
            | {"input_cache_read": usage.cache_read, "input_cache_creation": usage.cache_write},
        }
        for end, usage in zip(CHAT_ENDS, USAGE, strict=True)
    ]
    transcript = read({"observations": observations[::-1]})
    tides.check(transcript)
    assert transcript.threads[0].requests[0].body["tools"] == [{"name": "tide", "input_schema": {}}]


def atif(*more):
    steps = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": tides.PROMPT}]
    for ports, usage in zip(PORTS, USAGE, strict=True):
        metrics = {"prompt_tokens": usage.prompt, "completion_tokens": usage.output}
        metrics |= {
            "cached_tokens": usage.cache_read,
            "extra": {"cache_creation_input_tokens": usage.cache_write},
        }
        steps.append(
            {
                "source": "agent",
                "message": "" if ports else tides.ANSWER,
                "tool_calls": [
                    {"tool_call_id": p, "function_name": "tide", "arguments": {"port": p}} for p in ports
                ],
                "observation": {"results": [{"source_call_id": p, "content": table(p)} for p in ports]},
                "metrics": metrics,
            }
        )
    return {"schema_version": "ATIF-v1.7", "agent": {"model_name": MODEL}, "steps": [*steps, *more]}


def test_atif_steps_with_a_summary_and_copied_context():
    tides.check(read(atif()))
    summary = {"source": "system", "extra": {"context_management": {"boundary": "replace"}}}
    summary["observation"] = {"results": [{"content": "So far."}]}
    copied = {"source": "agent", "message": "Questions?", "is_copied_context": True}
    (thread,) = read(
        atif(summary, copied, {"source": "user", "message": "None."}, atif()["steps"][-1])
    ).threads
    assert [(request.start, request.end) for request in thread.requests[2:]] == [(0, 5), (6, 9)]


def test_swe_agent_history_gives_no_request_after_its_last_result():
    history = tides.chat_history()
    for message in history:
        if "tool_call_id" in message:
            message["tool_call_ids"] = [message.pop("tool_call_id")]
    run = {
        "trajectory": [],
        "history": history,
        "replay_config": json.dumps({"agent": {"model": {"name": MODEL}}}),
    }
    tides.check(read(run), recorded=False)
    assert [request.model for request in read(run | {"history": history[:-1]}).threads[0].requests] == [
        MODEL
    ] * 2


@pytest.mark.parametrize(
    "wrap",
    [
        lambda messages: {"trajectory_format": "mini-swe-agent-1", "messages": messages},
        lambda messages: {"trajectory": [], "history": messages},
    ],
)
def test_actions_in_text_become_tool_calls(wrap):
    acting = assistant("I will look.\n```bash\nls -R\n```") | {"action": "ls -R"}
    transcript = read(
        wrap([user("Fix it."), assistant("No action."), user("Give one."), acting, user("a.py")])
    )
    (thread,) = transcript.threads
    (call,), (result,) = tides.blocks(thread, "tool_use"), tides.blocks(thread, "tool_result")
    assert (call["input"], result["tool_use_id"]) == ({"command": "ls -R"}, call["id"])
    assert tides.words(result["content"]) == "a.py"
    assert "ls -R" not in thread.messages[3]["content"][0]["text"]
    assert len(thread.requests) == 2
    assert transcript.assumptions


# The catalogue counts a reply that the client threw away, and no action written as text.
OTHER_CALLS = {
    "anthropic-raw/sdk-client-compaction.json": 0,
    "mini-swe-agent/django-11138.traj.json": 100,
    "mini-swe-agent/pytest-6197.traj.json": 91,
    "otel/autogen-spans.json": 0,  # A tool span, but no model span.
}


@pytest.mark.parametrize(
    "folder", ["anthropic-raw", "atif", "inspect", "langchain", "mini-swe-agent", "otel", "swe-agent"]
)
def test_real_files_have_the_requests_and_calls_of_their_catalogue(shared, folder):
    with (shared / "transcripts/SOURCES.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(f"{folder}/")]
    assert rows
    for row in rows:
        threads = read_source(open_source(shared / "transcripts" / row["file"])).threads
        requests = sum(request.billed for thread in threads for request in thread.requests)
        calls = sum(len(tides.blocks(thread, "tool_use")) for thread in threads)
        expected = int(row["requests"] or 0), OTHER_CALLS.get(row["file"], int(row["tool_uses"]))
        assert (requests, calls) == expected, row["file"]
