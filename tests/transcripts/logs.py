"""Write small Claude Code logs, and view what a reader made of any log."""

import json
from datetime import UTC, datetime

from ctxsim.transcripts import Source, read_source
from ctxsim.transcripts.model import UNSEEN
from tests.transcripts import invariants

MODEL = "claude-sonnet-4-6"
START = 1_780_000_000
LAST = sentinel("LAST")


def stamp(second):
    return (
        datetime.fromtimestamp(START + second, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )


def text(words):
    return {"type": "text", "text": words}


def call(name, tool="Read"):
    return {"type": "tool_use", "id": name, "name": tool, "input": {"file_path": f"src/{name}.py"}}


def result(name, content="ok"):
    return {"type": "tool_result", "tool_use_id": name, "content": content}


def usage(read=1000, written=100, output=20, uncached=3):
    return {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
    }


class Log:
    """Each method adds a line, by default a child of the last and a second later, and returns its uuid."""

    def __init__(self, session="s1"):
        self.session = session
        self.lines = []

    def line(self, type, parent=LAST, at=None, **fields):
        last = self.lines[-1].get("uuid") if self.lines else None
        self.lines.append(
            {
                "parentUuid": last if parent is LAST else parent,
                "isSidechain": False,
                "sessionId": self.session,
                "type": type,
                "uuid": f"u{len(self.lines) + 1}",
                "timestamp": stamp(len(self.lines) if at is None else at),
                **fields,
            }
        )
        return self.lines[-1]["uuid"]

    def user(self, *content, **fields):
        content = content[0] if isinstance(content[0], str) else list(content)
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, name, *content, used=None, stop=None, model=MODEL, **fields):
        blocks = [text(block) if isinstance(block, str) else block for block in content]
        message = {"id": name, "role": "assistant", "model": model, "content": blocks, "stop_reason": stop}
        return self.line("assistant", message=message | {"usage": used or usage()}, **fields)

    def read(self):
        return read_lines(self.lines)


def jsonl(lines):
    return "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines).encode()


def read_lines(lines):
    transcript = read_source(Source("log", jsonl(lines)))
    invariants.check(transcript)
    for thread in transcript.threads:
        invariants.check_turns_are_whole(thread)
    return transcript


def sent(thread, request=-1):
    """What a request sent, as a string for each message: `>a` is a call, `<a` its result, `?` unseen."""
    request = thread.requests[request]
    return [" ".join(map(_short, m["content"])) for m in thread.messages[request.start : request.end]]


def _short(block):
    if block["type"] == "tool_use":
        return f">{block['id']}"
    if block["type"] == "tool_result":
        return f"<{block['tool_use_id']}"
    return "?" if block["type"] == UNSEEN else block.get("text", block["type"])


def billing(transcript):
    """Each thread's kind and request ids, with those that it does not bill in brackets."""
    return [(t.kind, [r.id if r.billed else f"({r.id})" for r in t.requests]) for t in transcript.threads]
