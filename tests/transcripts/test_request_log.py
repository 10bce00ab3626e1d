import base64
import gzip
import json
import zlib
from compression import zstd

import brotli
import pytest
import yaml

from ctxsim.transcripts.wire import decode_response
from tests.transcripts import tides
from tests.transcripts.tides import MODEL, body, read, response

URL = "https://api.anthropic.com/v1/messages"
TURNS = range(3)


def events(turn):
    whole = response(turn)
    yield {"type": "message_start", "message": whole | {"content": []}}
    for index, block in enumerate(whole["content"]):
        field, piece = (
            ("text", block["text"]) if "text" in block else ("partial_json", json.dumps(block["input"]))
        )
        empty = block | ({"text": ""} if "text" in block else {"input": {}})
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for half in (piece[:4], piece[4:]):
            yield {"type": "content_block_delta", "index": index, "delta": {field: half}}
    yield {
        "type": "message_delta",
        "usage": {"input_tokens": None, "output_tokens": tides.USAGE[turn].output},
    }


def sse(turn):
    return "".join(f"event: {event['type']}\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events(turn))


def encoded(data):
    return base64.b64encode(data).decode()


def unnamed(turn):
    return {key: value for key, value in body(turn).items() if key != "model"}


def cassette(key, interaction):
    return yaml.safe_dump({key: [interaction(turn) for turn in TURNS]}).encode()


def bedrock_frames(turn):
    chunks = (b'\0\0\xc1{"bytes":"%s"}\xff' % base64.b64encode(json.dumps(e).encode()) for e in events(turn))
    return b"".join(chunks)


def packed_with(compress):
    return cassette(
        "interactions",
        lambda t: {
            "request": {"uri": URL, "body": json.dumps(body(t))},
            "response": {"body": {"string": compress(json.dumps(response(t)).encode())}},
        },
    )


def held(turn):
    """What the SDK sends when the server holds the thread."""
    if not turn:
        return body(0) | {"thread": {"type": "create"}}
    thread = {"type": "continue", "previous_message_id": f"msg_{turn - 1}"}
    return {"model": MODEL, "max_tokens": 99, "messages": body(turn)["messages"][-1:], "thread": thread}


def spelled(turn):
    return response(turn) | {"usage": {key: str(count) for key, count in response(turn)["usage"].items()}}


LOGS = {
    "zstd": packed_with(zstd.compress),
    "brotli": packed_with(brotli.compress),
    "deflate": packed_with(zlib.compress),
    "server-held": tuple({"request": held(t), "response": sse(t)} for t in TURNS),
    "server-held, flat": tuple(held(t) | {"response": response(t)} for t in TURNS),
    "counts in quotes": tuple({"request": body(t), "response": spelled(t)} for t in TURNS),
    "pairs": tuple({"request": body(t), "response": response(t)} for t in TURNS),
    "array": [{"request": body(t), "response": response(t)} for t in TURNS],
    "flat": tuple(body(t) | {"response": response(t), "latency": t} for t in TURNS),
    "alternating": tuple(line for t in TURNS for line in (body(t), response(t))),
    "by id": (
        *({"type": "request", "request_id": t, "body": body(t)} for t in TURNS),
        *({"type": "response", "request_id": t, "body": response(t)} for t in reversed(TURNS)),
    ),
    "claude-trace, newest first": tuple(
        {
            "request": {"timestamp": 1.78e9 + t, "url": URL, "body": body(t)},
            "response": {"status_code": 200, "body_raw": sse(t)},
        }
        for t in reversed(TURNS)
    ),
    "har": {
        "log": {
            "entries": [
                {
                    "request": {"url": URL, "postData": {"text": json.dumps(body(t))}},
                    "response": {"status": 200, "content": {"text": encoded(sse(t).encode())}},
                }
                for t in TURNS
            ]
        }
    },
    "bedrock": tuple(
        {
            "modelId": f"us.anthropic.{MODEL}-v1:0",
            "operation": "InvokeModelWithResponseStream",
            "input": {"inputBodyJson": unnamed(t)},
            "output": {"outputBodyJson": list(events(t))},
        }
        for t in TURNS
    ),
    "batch": (
        *({"custom_id": f"c{t}", "params": body(t)} for t in TURNS),
        *({"custom_id": f"c{t}", "result": {"type": "succeeded", "message": response(t)}} for t in TURNS),
    ),
    "unescaped": "\n".join(
        f'{{"input": "{json.dumps(body(t))}", "output": "{json.dumps(response(t))}", "session": "s"}}'
        for t in TURNS
    ).encode(),
    "ruby vcr": cassette(
        "http_interactions",
        lambda t: {
            "request": {"uri": URL, "body": {"encoding": "UTF-8", "string": json.dumps(body(t))}},
            "response": {
                "status": {"code": 200},
                "body": {"base64_string": encoded(gzip.compress(json.dumps(response(t)).encode()))},
            },
        },
    ),
    "go-vcr": cassette(
        "interactions",
        lambda t: {
            "request": {"url": URL, "body": json.dumps(body(t))},
            "response": {"code": 200, "body": sse(t)},
        },
    ),
    "bedrock cassette": cassette(
        "interactions",
        lambda t: {
            "request": {
                "uri": f"https://b/model/{MODEL}/invoke-with-response-stream",
                "parsed_body": unnamed(t),
            },
            "response": {"body": {"string": bedrock_frames(t)}},
        },
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_every_wrapper_gives_the_same_run(name):
    transcript = read(LOGS[name])
    tides.check(transcript)
    assert transcript.format == "request-log"
    requests = transcript.threads[0].requests
    assert all(request.whole and request.body is requests[0].body for request in requests)


@pytest.mark.parametrize("key", ["reply", "completion"])
def test_a_response_is_found_under_any_key(key):
    tides.check(read(tuple({"request": body(turn), key: response(turn)} for turn in TURNS)))


def test_an_earlier_response_beside_a_history_is_not_its_answer():
    (thread,) = read(body(2) | {"last_reply": response(1)}).threads
    assert [(request.end, request.recorded) for request in thread.requests] == [
        (1, None),
        (3, None),
        (5, None),
    ]


@pytest.mark.parametrize("key", ["request", "input", "history"])
def test_a_bare_list_of_messages_beside_a_response_is_its_request(key):
    lines = (
        {key: body(turn)["messages"], "system": tides.SYSTEM, "output": response(turn)} for turn in TURNS
    )
    tides.check(read(tuple(lines)))


def test_ids_that_only_number_the_rows_do_not_keep_halves_apart():
    halves = [half for turn in TURNS for half in ({"request": body(turn)}, {"response": response(turn)})]
    tides.check(read(tuple(half | {"id": row} for row, half in enumerate(halves))))


def test_responses_that_all_follow_their_requests_are_paired_in_order():
    transcript = read({"requests": list(map(body, TURNS)), "responses": list(map(response, TURNS))})
    assert "in order" in transcript.warnings.pop()
    tides.check(transcript)


def test_a_request_that_got_no_response_does_not_take_the_next_one():
    (thread,) = read((body(0), body(1), response(1), body(2), response(2))).threads
    assert [request.id for request in thread.requests] == [None, "msg_1", "msg_2"]


def test_a_converse_request_names_its_model_and_so_keeps_its_usage():
    sent = {"modelId": MODEL, "messages": [tides.user([{"text": "Hello"}])]}
    usage = {"inputTokens": 5, "cacheWriteInputTokens": 1200, "outputTokens": 40, "totalTokens": 1245}
    received = {"output": {"message": tides.assistant([{"text": "Hi"}])}, "stopReason": "", "usage": usage}
    (thread,) = read({"request": sent, "response": received}).threads
    assert thread.requests[0].recorded.usage == tides.USAGE[0]


def test_failed_calls_token_counts_and_other_traffic_are_no_requests():
    noise = (
        {"request": {"url": URL, "body": body(0)}, "response": {"status_code": 529, "body": "Overloaded"}},
        {"request": {"url": f"{URL}/count_tokens", "body": body(0)}},
        {"request": body(0), "response": {"input_tokens": 5}},
        {"request": body(0), "error": "timed out"},
        {
            "request": {"url": "https://example.com", "body": "{}"},
            "response": {"status_code": 200, "body": "{}"},
        },
    )
    tides.check(read(noise + LOGS["pairs"]))


def test_a_held_thread_keeps_no_marks_of_earlier_requests_and_can_branch():
    def marked(turn):
        request = held(turn)
        request["messages"] = [tides.user([tides.text(f"Turn {turn}.", cache_control={"type": "ephemeral"})])]
        return {"request": request, "response": response(turn)}

    aside = {"request": held(1), "response": response(2) | {"id": "aside"}}
    main, branch = read((marked(0), marked(1), aside, marked(2))).threads
    assert [[mark.message for mark in request.breakpoints] for request in main.requests] == [[0], [2], [4]]
    assert [(r.id, r.end, r.billed) for r in branch.requests] == [("msg_0", 1, False), ("aside", 3, True)]


def test_a_held_turn_that_was_paused_is_resumed_with_no_message():
    resumed = {"request": held(1) | {"messages": []}, "response": response(1)}
    (thread,) = read(({"request": held(0), "response": response(0)}, resumed)).threads
    assert [(request.end, request.body["system"]) for request in thread.requests] == [
        (end, tides.SYSTEM) for end in (1, 2)
    ]


@pytest.mark.parametrize("log", [LOGS["server-held"][1:], (held(1),)], ids=["log", "body alone"])
def test_a_held_thread_whose_start_is_missing_says_so(log):
    transcript = read(log)
    (thread,) = transcript.threads
    assert "server-held thread" in transcript.warnings[0]
    assert thread.starts_midway
    assert [request.whole for request in thread.requests] == [False] * len(log)


def test_a_stream_of_chat_completion_chunks_is_folded():
    pieces = [
        {"id": "c", "function": {"name": "tide", "arguments": '{"port"'}},
        {"function": {"arguments": ": 1}"}},
    ]
    chunks = [{"model": "gpt-5", "choices": [{"delta": {"tool_calls": [p | {"index": 0}]}}]} for p in pieces]
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n"
    (thread,) = read({"request": {"messages": [tides.user("Go.")]}, "response": stream}).threads
    assert tides.blocks(thread, "tool_use") == [
        {"type": "tool_use", "id": "c", "name": "tide", "input": {"port": 1}}
    ]
    assert not thread.requests[0].whole


def test_a_stream_that_was_cut_off_has_no_final_output_count():
    cut = sse(2).partition("event: message_delta")[0]
    assert decode_response(cut)["content"] == response(2)["content"]
    (thread,) = read({"request": body(2), "response": cut}).threads
    assert not thread.requests[0].recorded.output_complete


def test_a_response_that_cannot_be_read_is_reported():
    transcript = read({"request": {"url": URL, "body": body(0)}, "response": {"body": "\x8b\x15 brotli"}})
    assert "1 of the responses could not be read" in transcript.warnings[0]
    assert transcript.threads[0].requests[0].recorded is None


def test_a_bare_response_is_one_request_that_starts_midway():
    (thread,) = read(response(1)).threads
    (request,) = thread.requests
    assert (thread.starts_midway, request.end, request.id) == (True, 0, "msg_1")
    assert request.recorded.usage == tides.USAGE[1]
