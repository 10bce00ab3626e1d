"""Agent runs with round numbers, so that each expected figure can be worked out by hand.

A run opens at 20,000 tokens and grows by 10,000 with each tool call. It is on Sonnet 4.6, where a million
tokens cost $3 uncached, $0.30 read, $3.75 written ($6 for an hour) and $15 as output.
"""

import json

from ctxsim.tokens import PLACEHOLDER, count_request
from tests.transcripts.logs import LAST, MODEL, Log, jsonl, stamp, text

BASE, TURN, OUTPUT = 20_000, 10_000, 100
FLOOR = 15_000  # The part of the base that a logged run finds cached when it starts.
GAP = 30  # Seconds between requests.
MARK = {"type": "ephemeral"}
CLEAR, THINK, COMPACT = "clear_tool_uses_20250919", "clear_thinking_20251015", "compact_20260112"


def words(count):
    """Return text of `count` tokens in either vocabulary."""
    return " ".join(["the"] * count)


def usd(uncached=0, read=0, written=0, hour=0, output=0):
    return (3 * uncached + 0.3 * read + 3.75 * written + 6 * hour + 15 * output) / 1e6


def amount(value, unit="input_tokens"):
    return {"type": unit, "value": value}


def clearing(trigger=58_000, keep=1, **more):
    """By default it fires at request 4 (60,000 tokens), and no request is near enough to be warned."""
    return {"edits": [{"type": CLEAR, "trigger": amount(trigger), "keep": amount(keep, "tool_uses"), **more}]}


def compacting(trigger=58_000, **more):
    return {"edits": [{"type": COMPACT, "trigger": amount(trigger), **more}]}


def keeping_thinking(turns):
    return {"edits": [{"type": THINK, "keep": turns if turns == "all" else amount(turns, "thinking_turns")}]}


def turn(number, content, tool="read"):
    """Return a call and its result, in six blocks: four turns put an entry beyond the cache's lookback."""
    call = {"type": "tool_use", "id": f"t{number}", "name": tool, "input": {"page": number % 100}}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": content}
    said = [text(word) for word in ("Now", " the", " next", " page")]
    return [{"role": "assistant", "content": [*said, call]}, {"role": "user", "content": [result]}]


OPENING = {"role": "user", "content": [text("Go.")]}


def _size(*messages, **fields):
    return count_request({"model": MODEL, "messages": [OPENING, *messages], **fields})


RESULT = words(1 + TURN - (_size(*turn(1, words(1))) - _size()))
SYSTEM = words(1 + BASE - _size(system=words(1)))
FREED = _size(*turn(1, RESULT)) - _size(*turn(1, PLACEHOLDER))  # What clearing one result saves.


def body(turns=6, *, cached=True, tool="read", **fields):
    """Return a request body, which stands for `turns` + 1 requests."""
    messages = [OPENING, *(message for n in range(1, turns + 1) for message in turn(n, RESULT, tool))]
    request = {"model": MODEL, "max_tokens": 1024, "system": [text(SYSTEM)], "messages": messages}
    if cached:
        request |= {"system": [text(SYSTEM) | {"cache_control": MARK}], "cache_control": MARK}
    return request | fields


def usage(size, read=0, *, hour=False, output=OUTPUT, **more):
    """Return the usage of a request that writes all that it does not read."""
    split = {f"ephemeral_{'1h' if hour else '5m'}_input_tokens": size - read}
    counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": size - read}
    return {"input_tokens": 0, **counts, "cache_creation": split, "output_tokens": output, **more}


def exchange(number, request, used, content=None, **more):
    """Return one line of a log of raw calls."""
    content = content or turn(number + 1, "")[0]["content"]
    response = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request["model"]}
    response |= {"content": content, "stop_reason": "tool_use", "usage": used, **more}
    return {"timestamp": stamp(number * GAP), "request": request, "response": response}


class Session(Log):
    """A Claude Code log, whose system prompt and tools show only in its usage."""

    def __init__(self, name="msg", model=MODEL, tool="read"):
        super().__init__(name)
        self.model, self.tool = model, tool
        self.sizes, self.results, self.now = [], [], 0
        self.user("Go.", at=0)

    def ask(self, size=None, read=None, *, thinking=(), idle=GAP, parent=LAST, **more):
        """Log a request, by default a turn larger than the last and reading all of that, and run its tool."""
        last = self.sizes[-1] if self.sizes else None
        self.sizes.append(size or (last + TURN if last else BASE))
        used = usage(self.sizes[-1], (last or FLOOR) if read is None else read, **more)
        reply, answer = turn(len(self.sizes), RESULT, self.tool)
        name, blocks = f"{self.session}_{len(self.sizes) - 1}", [*thinking, *reply["content"]]
        self.reply(name, *blocks, used=used, stop="tool_use", model=self.model, at=self.now, parent=parent)
        self.now += idle
        self.results.append(self.user(*answer["content"], at=self.now))
        return self

    def steady(self, count, **more):
        for _ in range(count):
            self.ask(**more)
        return self

    def save(self, path):
        return save_lines(path, self.lines)


def save_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jsonl(lines))
    return path


def save(path, value):
    path.write_text(json.dumps(value))
    return path


def requests_of(result):
    return [request for thread in result.threads for request in thread.requests]


def sizes(result):
    return [request.input_tokens for request in requests_of(result)]


def reads(result):
    return [request.cache_read_input_tokens for request in requests_of(result)]


def causes(result):
    """Return the cause of each cache break, by request."""
    return {
        request.index: request.cache_break.cause for request in requests_of(result) if request.cache_break
    }
