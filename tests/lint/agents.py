"""Build small configs, requests and logs, and run the command line on them."""

import json

from typer.testing import CliRunner

from ctxsim.cli import build_app
from ctxsim.config import config_from_flags as config
from tests.transcripts.logs import Log, call, jsonl, result, usage

__all__ = ["BETAS", "MARK", "MODEL", "cli", "config", "logged", "loop", "request", "save", "turn", "words"]

MODEL = "claude-sonnet-4-6"
BETAS = ["context-management-2025-06-27", "compact-2026-01-12"]
MARK = {"type": "ephemeral"}
PROMPT = {"role": "user", "content": "Sort out the ledger."}


def words(tokens):
    return " the" * tokens


def turn(number, tokens=2000, tool="read", query=None, first=()):
    use = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": {"q": query or f"q{number}"}}
    return [
        {"role": "assistant", "content": [*first, use]},
        {"role": "user", "content": [result(f"t{number}", words(tokens))]},
    ]


def loop(count, tokens=2000, start=0, **options):
    return [message for number in range(start, start + count) for message in turn(number, tokens, **options)]


def request(turns=(), base=2000, **fields):
    """A cached request whose system prompt takes `base` tokens."""
    system = [{"type": "text", "text": words(base), "cache_control": MARK}]
    return {"model": MODEL, "system": system, "messages": [PROMPT, *turns], "cache_control": MARK, **fields}


def logged(count, *, base=18_700, step=2000, reads=None, pauses=None, hour=False, model=MODEL):
    """A Claude Code log that grows by `step` a request. `reads` overrides some cache reads."""
    log, cached, second = Log(), 0, 0
    log.user("Sort out the ledger.", at=0)
    for number in range(count):
        size, read = base + number * step, (reads or {}).get(number, cached)
        used = usage(read=read, written=size - read, uncached=1)
        used["cache_creation"] = {f"ephemeral_{'1h' if hour else '5m'}_input_tokens": size - read}
        log.reply(f"msg_{number}", call(f"t{number}"), used=used, stop="tool_use", model=model, at=second + 1)
        second += (pauses or {}).get(number + 1, 5)
        log.user(result(f"t{number}", words(step - 70)), at=second)
        cached = size
    return log.lines


def save(path, data):
    path.write_bytes(jsonl(data) if path.suffix == ".jsonl" else json.dumps(data).encode())
    return path


def cli(*arguments):
    """Run a command. `.text` is its output on one line, and `.json()` parses it."""
    listed = [json.dumps(item) if isinstance(item, dict) else str(item) for item in arguments]
    done = CliRunner().invoke(build_app(), listed, catch_exceptions=False)
    done.text, done.json = " ".join(done.stdout.split()), lambda: json.loads(done.stdout)
    return done
