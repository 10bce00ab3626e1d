import json

import pytest

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import Source
from ctxsim.transcripts.messages import Conversation, read_messages
from ctxsim.transcripts.parts import blocks_of
from tests.transcripts import tides
from tests.transcripts.tides import MODEL, SYSTEM, assistant, call, read, result, table, text, user

MARK = {"type": "ephemeral"}
OPENING = {"role": "system", "content": SYSTEM}


def turns(count):
    messages = [user([text("Go.")])]
    for number in range(count - 1):
        messages += [assistant([call(number)]), user([result(number)])]
    return messages


def test_a_body_stands_for_a_request_at_each_user_turn_and_keeps_its_indices():
    messages = [user("One."), user("Two."), assistant("Yes."), user("Three.")]
    (thread,) = read({"model": MODEL, "cache_control": MARK, "system": None, "messages": messages}).threads
    assert [(request.end, request.whole) for request in thread.requests] == [(2, True), (4, True)]
    assert thread.requests[0].body == {"model": MODEL, "cache_control": MARK}
    assert len(thread.messages) == 4


@pytest.mark.parametrize("shape", [list, tuple, lambda messages: {"messages": messages}])
def test_a_bare_list_is_not_the_whole_request(shape):
    (thread,) = read(shape(turns(3))).threads
    assert [(request.end, request.whole) for request in thread.requests] == [
        (1, False),
        (3, False),
        (5, False),
    ]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ([10], [[0], [2], [4], [6], [8], [10]]),
        ([8, 10], [[0], [0, 2], [2, 4], [4, 6], [6, 8], [8, 10]]),
        ([0, 10], [[0], [0, 2], [0, 4], [0, 6], [0, 8], [0, 10]]),
        ([4], [[], [], [4], [4], [4], [4]]),
    ],
)
def test_marks_on_the_last_turns_roll_and_others_stay(marked, expected):
    messages = turns(6)
    for index in marked:
        messages[index]["content"][0]["cache_control"] = MARK
    (thread,) = read({"model": MODEL, "messages": messages}).threads
    assert [[mark.message for mark in request.breakpoints] for request in thread.requests] == expected


@pytest.mark.parametrize(
    ("message", "path"),
    [
        ({"role": "robot", "content": "Hi."}, "messages.1.role"),
        (user(None), "messages.1.content"),
        (user([{"type": "text", "text": 4}]), "messages.1.content.0.text"),
        (user([result("A") | {"content": [7]}]), "messages.1.content.0.content.0"),
    ],
)
def test_a_malformed_body_is_refused_with_the_path_of_the_field(message, path):
    with pytest.raises(TranscriptError, match=f"log: {path}: "):
        read({"model": MODEL, "messages": [user("Go."), message]})


def test_read_messages_does_not_copy_blocks():
    block = text("Go.")
    assert read_messages([user([block])], "request")[0]["content"][0] is block


def test_a_result_without_its_call_is_named_and_kept():
    transcript = read(
        {"model": MODEL, "messages": [user("Summary."), assistant("Yes."), user([result("A")])]}
    )
    (warning,) = transcript.warnings
    assert "message 2" in warning and "'toolu_A'" in warning and "rejects" in warning
    assert tides.blocks(transcript.threads[0], "tool_result")


def test_a_conversation_joins_halves_but_never_changes_what_was_sent():
    talk = Conversation(Source("log"))
    half = [text("One.")]
    talk.add("user", half)
    talk.add("user", "Two.")
    talk.request()
    talk.add("user", "Three.")
    assert [len(message["content"]) for message in talk.messages] == [2, 1]
    assert half == [text("One.")]


@pytest.mark.parametrize("shape", [list, tuple, lambda ms: tuple({"ts": 1, "message": m} for m in ms)])
def test_responses_kept_in_the_list_give_their_usage(shape):
    messages = tides.history()
    messages[1::2] = [tides.response(turn) | {"container": None} for turn in range(3)]
    tides.check(read(shape([OPENING, *messages])))


def test_bodies_without_responses_are_one_log_and_unrelated_ones_are_each_a_run():
    (thread,) = read(tuple(tides.body(turn) for turn in range(3))).threads
    assert [request.end for request in thread.requests] == [1, 3, 5]
    threads = read((tides.body(2), {"model": MODEL, "messages": turns(2)})).threads
    assert [len(thread.requests) for thread in threads] == [3, 2]


def dialect(role, words, called, answered):
    """Spell the run with parts of another API."""
    messages = [OPENING]
    for message in tides.history():
        blocks = [text(message["content"])] if isinstance(message["content"], str) else message["content"]
        spell = {"text": words, "tool_use": called, "tool_result": answered}
        messages += role(message["role"], [spell[block["type"]](block) for block in blocks])
    return messages


def ui_step(*ports):
    yield {"type": "step-start"}
    for port in ports:
        used = {"toolCallId": f"toolu_{port}", "input": {"port": port}, "output": table(port)}
        yield {"type": "tool-tide", "state": "output-available", **used}


def invocations():
    """The calls as version 4 of the Vercel AI SDK has them."""
    for step, ports in enumerate(tides.PORTS):
        for port in ports:
            used = {"toolCallId": f"toolu_{port}", "args": {"port": port}, "result": table(port)}
            yield {"state": "result", "step": step, "toolName": "tide", **used}


def stored(messages, field):
    """Rows of a table that keeps lists as JSON text."""
    return [m | {field: json.dumps(m[field])} if isinstance(m.get(field), list) else m for m in messages]


DIALECTS = {
    "openai": tides.chat_history(),
    "camel case": json.loads(
        json.dumps(tides.chat_history())
        .replace("tool_calls", "toolCalls")
        .replace("tool_call_id", "toolCallId")
    ),
    "calls as text": stored(tides.chat_history(), "tool_calls"),
    "blocks as text": stored([OPENING, *tides.history()], "content"),
    "agents sdk for javascript": dialect(
        lambda role, parts: parts if "callId" in parts[0] else [{"role": role, "content": parts}],
        lambda b: {"type": "input_text", "text": b["text"]},
        lambda b: {"type": "function_call", "callId": b["id"], "name": "tide", "arguments": b["input"]},
        lambda b: {"type": "function_call_result", "callId": b["tool_use_id"], "output": text(b["content"])},
    ),
    "vercel ui 4.0": [
        OPENING,
        {"role": "user", "content": tides.PROMPT},
        {"role": "assistant", "content": tides.ANSWER, "toolInvocations": list(invocations())},
    ],
    "vercel ui 4.2": [
        OPENING,
        {"role": "user", "content": tides.PROMPT},
        {
            "role": "assistant",
            "content": tides.ANSWER,
            "parts": [
                *({"type": "tool-invocation", "toolInvocation": one} for one in invocations()),
                text(tides.ANSWER),
            ],
        },
    ],
    "responses": dialect(
        lambda role, parts: parts if "call_id" in parts[0] else [{"role": role, "content": parts}],
        lambda b: {"type": "input_text", "text": b["text"]},
        lambda b: {
            "type": "function_call",
            "call_id": b["id"],
            "name": "tide",
            "arguments": json.dumps(b["input"]),
        },
        lambda b: {"type": "function_call_output", "call_id": b["tool_use_id"], "output": b["content"]},
    ),
    "converse": dialect(
        lambda role, parts: [{"role": role, "content": parts}],
        lambda b: {"text": b["text"]},
        lambda b: {"toolUse": {"toolUseId": b["id"], "name": "tide", "input": b["input"]}},
        lambda b: {"toolResult": {"toolUseId": b["tool_use_id"], "content": [{"text": b["content"]}]}},
    ),
    "gemini": dialect(
        lambda role, parts: [{"role": role.replace("assistant", "model"), "parts": parts}],
        lambda b: {"text": b["text"]},
        lambda b: {"functionCall": {"name": "tide", "args": b["input"]}},
        lambda b: {"functionResponse": {"name": "tide", "response": b["content"]}},
    ),
    "haystack": dialect(
        lambda role, parts: [{"role": "tool" if "tool_call_result" in parts[0] else role, "content": parts}],
        lambda b: {"text": b["text"]},
        lambda b: {"tool_call": {"tool_name": "tide", "arguments": b["input"], "id": b["id"]}},
        lambda b: {"tool_call_result": {"result": b["content"], "origin": {"id": b["tool_use_id"]}}},
    ),
    "vercel ui": [
        OPENING,
        {"role": "user", "parts": [text(tides.PROMPT)]},
        {
            "role": "assistant",
            "parts": [*ui_step("Brest", "Cork"), *ui_step("Vigo"), *ui_step(), text(tides.ANSWER)],
        },
    ],
    "vercel": dialect(
        lambda role, parts: [{"role": "tool" if "output" in parts[0] else role, "content": parts}],
        lambda b: b,
        lambda b: {"type": "tool-call", "toolCallId": b["id"], "toolName": "tide", "input": b["input"]},
        lambda b: (
            {"type": "tool-result", "toolCallId": b["tool_use_id"]}
            | {"output": {"type": "text", "value": b["content"]}}
        ),
    ),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect_gives_the_same_run(name):
    tides.check(read(DIALECTS[name]), recorded=False)


@pytest.mark.parametrize("field", ["providerOptions", "providerMetadata"])
def test_thinking_that_is_only_a_signature_is_kept(field):
    part = {"type": "reasoning", "text": "", field: {"anthropic": {"signature": "c2ln"}}}
    (thread,) = read([OPENING, tides.user("Hello"), tides.assistant([part, text("Hello")])]).threads
    assert tides.blocks(thread, "thinking") == [{"type": "thinking", "thinking": "", "signature": "c2ln"}]


def test_a_thought_of_gemini_is_thinking():
    reply = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Hello"}]}
    (thread,) = read([tides.user("Hello"), reply]).threads
    assert [block["type"] for block in thread.messages[1]["content"]] == ["thinking", "text"]


def test_a_built_in_tool_of_the_responses_api_is_a_call_with_a_result():
    called = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
    answered = {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "tides.txt"}]}
    (thread,) = read([tides.user("List"), called, answered]).threads
    assert [(b["name"], b["input"]) for b in tides.blocks(thread, "tool_use")] == [
        ("shell", called["action"])
    ]
    assert "tides.txt" in tides.blocks(thread, "tool_result")[0]["content"]


def test_text_that_is_other_json_stays_text():
    words = json.dumps([{"type": "port", "name": "Brest"}])
    (thread,) = read([tides.user(words)]).threads
    assert thread.messages[0]["content"] == [text(words)]


def test_a_streamed_reply_of_langchain_js_names_its_model_among_its_extras():
    usage = {"input_tokens": 1205, "output_tokens": 40, "input_token_details": {"cache_creation": 1200}}
    reply = {"type": "ai", "content": "Hello", "additional_kwargs": {"model": MODEL}, "usage_metadata": usage}
    (thread,) = read([tides.user("Hello"), reply]).threads
    assert thread.requests[0].recorded.usage == tides.USAGE[0]


@pytest.mark.parametrize("shape", [tuple, list, lambda rows: {"rows": rows}])
def test_a_table_of_messages_gives_a_thread_for_each_conversation(shape):
    rows = [message | {"conversation_id": name} for message in tides.history() for name in (1, 2)]
    threads = read(shape(rows)).threads
    assert [[request.end for request in thread.requests] for thread in threads] == [[1, 3, 5]] * 2


def test_smolagents_calls_and_responses_are_the_text_that_it_sends():
    step = [assistant("I look."), {"role": "tool-call", "content": "tide()"}]
    transcript = read([user("Go."), *step, {"role": "tool-response", "content": "06:10"}, assistant("Soon.")])
    (thread,) = transcript.threads
    said = [tides.words(message["content"]) for message in thread.messages]
    assert (said, len(thread.requests)) == (["Go.", "I look.tide()", "06:10", "Soon."], 2)


def test_a_message_with_an_unknown_role_is_not_dropped_in_silence():
    transcript = read((*turns(2), {"role": "critic", "content": "No."}))
    assert transcript.warnings == ["log:4: skipped a message whose role is missing or unknown"]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0lG"}},
        {"type": "image", "image": "data:image/gif;base64,R0lG"},
        {"type": "image", "base64": "R0lG", "mime_type": "image/gif"},
        {"kind": "binary", "data": "R0lG", "media_type": "image/gif"},
        {"inlineData": {"data": "R0lG", "mimeType": "image/gif"}},
    ],
)
def test_an_image_is_never_taken_for_text(part):
    source = {"type": "base64", "media_type": "image/gif", "data": "R0lG"}
    assert blocks_of([part]) == [{"type": "image", "source": source}]


@pytest.mark.parametrize("stored", [list, json.dumps])
def test_a_results_file_gives_a_thread_for_each_run_under_any_key(stored):
    runs = [{"score": 1, "log": {"dialogue": stored(tides.chat_history()[:end])}} for end in (8, 8)]
    cut_short = [user("Another task."), *tides.chat_history()[2:5]]
    runs.append({"input": cut_short[:1], "log": {"dialogue": stored(cut_short)}})
    threads = read({"config": {"model": MODEL}, "rows": runs}).threads
    assert [len(thread.requests) for thread in threads] == [3, 3, 1]
    assert {request.model for thread in threads for request in thread.requests} == {MODEL}


def test_a_prompt_and_its_completion_are_one_run():
    messages = tides.chat_history()
    tides.check(read({"prompt": messages[:2], "completion": messages[2:]}), recorded=False)


def test_data_in_a_result_is_the_json_that_was_sent():
    messages = tides.chat_history()
    messages[3]["content"] = [{"type": "file", "size": 3}, {"port": table("A")}]
    block = tides.blocks(read(messages).threads[0], "tool_result")[0]
    assert json.loads(block["content"]) == messages[3]["content"]


@pytest.mark.parametrize(
    "value", [{"messages": []}, {"messages": ["Hi."]}, [{"role": "admin"}], [{"type": "user", "value": 1}]]
)
def test_other_json_is_not_a_transcript(value):
    with pytest.raises(TranscriptError, match="not a transcript"):
        read(value)


def test_the_vercel_sdks_cache_counts_are_parts_of_its_input():
    details = {"noCacheTokens": 6, "cacheReadTokens": 1200, "cacheWriteTokens": 300}
    usage = {"inputTokens": 1506, "inputTokenDetails": details, "outputTokens": 30}
    (thread,) = read(
        [tides.user("Hello"), tides.assistant("Hello") | {"model": MODEL, "usage": usage}]
    ).threads
    assert thread.requests[0].recorded.usage == tides.USAGE[1]
