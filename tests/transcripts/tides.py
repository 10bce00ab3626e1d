"""One small agent run, the same that `fixtures/formats/generate.py` has the real libraries make."""

import json

from ctxsim.transcripts import Source, read_source
from ctxsim.transcripts.model import Usage
from tests.transcripts import invariants

MODEL = "claude-sonnet-4-5"
SYSTEM = "You report on the tides."
PROMPT = "When is high water at Brest, Cork and Vigo?"
ANSWER = "High water is at 06:10 in all three."
USAGE = [Usage(5, 0, 1200, output=40), Usage(6, 1200, 300, output=30), Usage(7, 1500, 150, output=20)]
PORTS = [["Brest", "Cork"], ["Vigo"], []]


def table(port):
    return f"{port}: " + "high water 06:10, low water 12:25. " * 4


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def call(port):
    return {"type": "tool_use", "id": f"toolu_{port}", "name": "tide", "input": {"port": port}}


def result(port, **fields):
    return {"type": "tool_result", "tool_use_id": f"toolu_{port}", "content": table(port), **fields}


def history():
    messages = [user(PROMPT)]
    for ports in PORTS[:-1]:
        messages += [assistant([call(port) for port in ports]), user([result(port) for port in ports])]
    return [*messages, assistant([text(ANSWER)])]


def body(turn):
    return {"model": MODEL, "max_tokens": 99, "system": SYSTEM, "messages": history()[: 2 * turn + 1]}


def response(turn):
    usage = USAGE[turn]
    return history()[2 * turn + 1] | {
        "id": f"msg_{turn}",
        "type": "message",
        "model": MODEL,
        "usage": {
            "input_tokens": usage.uncached,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
            "output_tokens": usage.output,
        },
    }


def chat_history():
    """The same run as OpenAI-style messages."""
    messages = [{"role": "system", "content": SYSTEM}, user(PROMPT)]
    for ports in PORTS[:-1]:
        calls = [
            {"id": f"toolu_{port}", "function": {"name": "tide", "arguments": json.dumps({"port": port})}}
            for port in ports
        ]
        messages.append(assistant(None) | {"tool_calls": calls})
        messages += [{"role": "tool", "tool_call_id": f"toolu_{p}", "content": table(p)} for p in ports]
    return [*messages, assistant(ANSWER)]


CHAT_ENDS = (2, 5, 7)


def read(value):
    """Read a document, or JSON Lines given as a tuple of records, or bytes."""
    if not isinstance(value, bytes):
        value = "\n".join(map(json.dumps, value if isinstance(value, tuple) else [value])).encode()
    transcript = read_source(Source("log", value))
    invariants.check(transcript)
    return transcript


def blocks(thread, kind):
    return [block for message in thread.messages for block in message["content"] if block["type"] == kind]


def words(content):
    return content if isinstance(content, str) else "".join(block["text"] for block in content)


def check(transcript, *, recorded=True):
    """Assert that `transcript` is this run and nothing else."""
    (thread,) = transcript.threads
    assert not transcript.warnings
    assert [message["role"] for message in thread.messages] == ["user", "assistant"] * 3
    assert [(request.start, request.end) for request in thread.requests] == [(0, 1), (0, 3), (0, 5)]
    assert words(thread.messages[0]["content"]) == PROMPT
    assert words(thread.messages[-1]["content"]) == ANSWER
    ports = [port for turn in PORTS for port in turn]
    calls, results = blocks(thread, "tool_use"), blocks(thread, "tool_result")
    assert [(block["name"], block["input"]) for block in calls] == [("tide", {"port": p}) for p in ports]
    assert [block["tool_use_id"] for block in results] == [block["id"] for block in calls]
    assert [words(block["content"]) for block in results] == [table(port) for port in ports]
    assert all(words(request.body["system"]) == SYSTEM for request in thread.requests)
    usage = [request.recorded and request.recorded.usage for request in thread.requests]
    assert usage == (USAGE if recorded else [None] * 3)
