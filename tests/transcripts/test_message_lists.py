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


DIALECTS = {
    "openai": tides.chat_history(),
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
