"""An HTTP server on this machine that answers as the Messages API would, by the reference's rules."""

import gzip
import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic

from tests.proof.reference import COMPACT, THINKING, TOOLS, Prompt, blocks_of
from tests.proof.reference_cache import Session

KEY = "sk-ant-not-a-real-key"
COUNT_FIELDS = {"model", "messages", "system", "tools", "tool_choice", "thinking", "context_management"}


def refusal(body, betas):
    """Return the reason for a 400, if there is one (V1 to V7)."""
    edits = (body.get("context_management") or {}).get("edits", [])
    kinds = [edit["type"] for edit in edits]
    blocks = {block["type"] for message in body["messages"] for block in blocks_of(message)}
    faults = {
        "the thinking edit must be first": THINKING in kinds[1:],
        "the thinking edit requires thinking": THINKING in kinds and "thinking" not in body,
        "context_management: Extra inputs are not permitted": kinds and "-20" not in betas,
        "the compaction edit needs its beta": COMPACT in kinds and "compact-2026-01-12" not in betas,
        "compaction blocks require the edit": "compaction" in blocks and COMPACT not in kinds,
        "an edit is repeated": len(set(kinds)) < len(kinds),
        "trigger.value must be at least 1": any(
            edit["type"] == TOOLS and edit.get("trigger", {}).get("value") == 0 for edit in edits
        ),
        "unknown block type": any(kind.startswith("ctxsim") for kind in blocks),
    }
    return next((reason for reason, found in faults.items() if found), None)


def events(message):
    """Spell a message as the events of a stream."""
    usage = message["usage"]
    start = {**message, "content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": {k: v for k, v in start.items() if k != "context_management"}}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"], "input_tokens": None},
        "context_management": message["context_management"],
    }
    yield {"type": "message_stop"}


def in_pieces(block):
    def halves(kind, field, whole):
        return [{"type": kind, field: whole[:3]}, {"type": kind, field: whole[3:]}]

    match block["type"]:
        case "text":
            return {"text": ""}, halves("text_delta", "text", block["text"])
        case "tool_use":
            return {"input": {}}, halves("input_json_delta", "partial_json", json.dumps(block["input"]))
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [
                *halves("thinking_delta", "thinking", block["thinking"]),
                signature,
            ]
        case "compaction":
            return {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]
    return {}, []


class Api(ThreadingHTTPServer):
    """Tests steer it through its attributes."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.prompt = Prompt  # Called with a body. Another class or other rules make a wrong server.
        self.refusal = refusal
        self.faults = iter(())  # For the next requests: an HTTP status, "drop", "cut" or "page".
        self.reply = lambda body: [{"type": "text", "text": "All done."}]
        self.gzip = False
        self.session = Session()
        self.seen = []  # (path, body)
        self.answered = []
        self.bodies = {}  # By response id: the whole request, and the reply.

    def client(self, kind=anthropic.Anthropic, **options):
        return kind(**{"api_key": KEY, "base_url": self.url, "max_retries": 0, **options})

    def message(self, body):
        if previous := body.get("thread", {}).get("previous_message_id"):
            held, reply = self.bodies[previous]
            head = {key: held[key] for key in ("system", "tools") if key in held}
            body = {**body, **head, "messages": [*held["messages"], reply, *body["messages"]]}
        content = self.reply(body)
        with self.lock:
            self.bodies[f"msg_{len(self.answered)}"] = body, {"role": "assistant", "content": content}
            served = self.session.send(body)
            self.answered.append(
                {
                    "id": f"msg_{len(self.answered)}",
                    "type": "message",
                    "role": "assistant",
                    "model": body["model"],
                    "content": content,
                    "stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn",
                    "usage": {
                        "input_tokens": served.size - served.read - served.written,
                        "cache_read_input_tokens": served.read,
                        "cache_creation_input_tokens": served.written,
                        "output_tokens": 25,
                    },
                    "context_management": {"applied_edits": served.applied_edits},
                }
            )
            return self.answered[-1]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Some tests hang up early.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        api, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api.seen.append((path, body))
        fault = next(api.faults, None) if KEY in str(self.headers) else 401
        if fault == "drop":
            self.close_connection = True
        elif fault == "page":
            self.answer(200, "<html>Sign in to this network</html>", "text/html")
        elif isinstance(fault, int):
            self.error(fault, "as the test asked")
        elif reason := api.refusal(body, self.headers.get("anthropic-beta", "")):
            self.error(400, reason)
        elif path == "/v1/messages/count_tokens":
            if extra := set(body) - COUNT_FIELDS:
                self.error(400, f"{extra.pop()}: Extra inputs are not permitted")
            else:
                self.answer(200, json.dumps(api.prompt(body).count_tokens()))
        elif body.get("stream"):
            lines = "".join(
                f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events(api.message(body))
            )
            self.answer(
                200, lines, "text/event-stream", cut=lines.index("content_block_stop") if fault else None
            )
        else:
            self.answer(200, json.dumps(api.message(body)))

    def error(self, status, message):
        self.answer(status, json.dumps({"type": "error", "error": {"type": "error", "message": message}}))

    def answer(self, status, text, kind="application/json", cut=None):
        data = gzip.compress(text.encode()) if self.server.gzip else text.encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        if self.server.gzip:
            self.send_header("content-encoding", "gzip")
        self.end_headers()
        self.wfile.write(data[:cut])
        self.close_connection = cut is not None

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with Api() as api:
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()
