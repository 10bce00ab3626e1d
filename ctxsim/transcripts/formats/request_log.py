"""Logs of raw calls in any wrapper: VCR cassettes, proxies, LiteLLM, Bedrock, HAR files and batches."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ctxsim.transcripts import wire
from ctxsim.transcripts.calls import Calls
from ctxsim.transcripts.chat import is_message
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Record, Source
from ctxsim.transcripts.stitch import stitch
from ctxsim.transcripts.values import dig, first, logged_time, mapping, string

NAME = "request-log"
PRIORITY = 50

_REQUEST_KEYS = (
    *("request", "req", "request_body", "requestBody", "request_data", "proxy_server_request", "input"),
    *("modelInput", "params", "kwargs", "body", "payload", "data"),
)
_RESPONSE_KEYS = (
    *("response", "res", "resp", "response_body", "responseBody", "response_data", "response_obj", "output"),
    *("modelOutput", "result"),
)
_TIME_KEYS = (
    "startedDateTime",
    "startTime",
    "start_time",
    "timestamp",
    "time",
    "ts",
    "recorded_at",
    "created_at",
)
_PAIRING_KEYS = ("custom_id", "request_id", "requestId", "call_id", "id")
_REQUEST_FIELDS = (
    *(
        "model",
        "messages",
        "system",
        "tools",
        "tool_choice",
        "thinking",
        "context_management",
        "cache_control",
    ),
    *("max_tokens", "output_config", "mcp_servers", "compaction", "thread"),
)
_UNESCAPED = re.compile(r'"(?:input|output|request|response|body)": ?"(?=\{")')


@dataclass(slots=True)
class _Entry:
    """A record that holds a request, a response or both."""

    line: int
    record: dict[str, Any]
    sent: Any  # What wraps the request.
    request: dict[str, Any] | None
    response: dict[str, Any] | None
    sampled: bool


def detect(source: Source) -> bool:
    """Ask for a response, or for signs of a log: bodies alone are lists of messages."""
    asked = False
    for entry in _entries(_records(source)[0]):
        if entry.request is not None:
            asked = True
            if entry.response or wire.url_of(entry.sent, entry.record):
                return True
        if "custom_id" in entry.record or (asked and entry.request is None):
            return True
    values = [value for _, value in source.entries]
    return bool(values) and all(wire.is_response(value) and "usage" in value for value in values)


def read(source: Source) -> list[Thread]:
    records, mended = _records(source)
    source.damaged[:] = [damage for damage in source.damaged if damage[0] not in mended]
    entries, lone = _paired(_entries(records))
    timed = [(_time(entry), entry) for entry in entries if entry.sampled]
    if all(time is not None for time, _ in timed):  # Many logs are written as the calls end, or newest first.
        timed.sort(key=lambda pair: pair[0] or 0)
    if any("custom_id" in entry.record and not entry.response for entry in entries):
        source.assume("Batch requests without their results are priced at the standard rates.")
    if unread := [entry for _, entry in timed if not entry.response and first(entry.record, *_RESPONSE_KEYS)]:
        source.warn(
            unread[0].line,
            f"{len(unread):,} of the responses could not be read, so their requests are counted from text. "
            "Brotli bodies are not read: record with `Accept-Encoding: gzip`, or with VCR.py's "
            "decode_compressed_response=True",
        )
    calls = Calls(source)
    exchanges = (
        calls.raw(entry.line, entry.request or {}, entry.response, time, _model(entry))
        for time, entry in timed
    )
    replies = [calls.reply(entry.line, entry.response) for entry in lone if entry.sampled]
    if alone := [reply for reply in replies if reply.usage]:
        source.warn(
            alone[0].line,
            f"{len(alone):,} of the responses have no request. They are billed, but with no history to edit "
            "no config can save anything on them: log the requests too",
        )
    return stitch(exchanges, source) + [thread_of_turns(source, [reply], {}) for reply in alone]


def _records(source: Source) -> tuple[list[Record], set[int]]:
    """Return the records, with the damaged lines that can be mended, and the numbers of those lines."""
    mended = {line: value for line, text in source.damaged if (value := _mended(text))}
    records = source.records
    if len(records) == 1 and not mended:
        return [(0, records[0][1])], set()
    return sorted([*records, *mended.items()], key=lambda record: record[0]), set(mended)


def _mended(text: str) -> Any:
    """Parse a line whose bodies were pasted between quotes without escaping, as Letta's traces are."""
    decoder = json.JSONDecoder(strict=False)
    pieces, done = [], 0
    try:
        while found := _UNESCAPED.search(text, done):
            _, end = decoder.raw_decode(text, found.end())
            pieces += [text[done : found.end() - 1], text[found.end() : end]]
            done = end + 1
        return decoder.decode("".join(pieces) + text[done:]) if pieces else None
    except ValueError:
        return None


def _entries(records: list[Record]) -> Iterator[_Entry]:
    for line, value in records:
        yield from _search(line, value)


def _search(line: int, value: Any) -> Iterator[_Entry]:
    if isinstance(value, dict):
        if entry := _entry(line, value):
            yield entry
            return
        value = list(value.values())
    elif not isinstance(value, list) or any(map(_is_plain_message, value[:3])):
        return
    for item in value:
        if isinstance(item, dict | list):
            yield from _search(line, item)


def _is_plain_message(value: Any) -> bool:
    return is_message(value) and not wire.is_response(value)


def _entry(line: int, record: dict[str, Any]) -> _Entry | None:
    sent, request = None, None
    for sent in (*(record[key] for key in _REQUEST_KEYS if key in record), record):
        if request := wire.decode_request(sent):
            break
    received = first(record, *_RESPONSE_KEYS)
    response = wire.decode_response(received)
    if request is record:  # LiteLLM, and logs made by hand, put the request's fields beside the response.
        if dig((wire.messages_in(record) or [None])[-1], "role") == "assistant":
            return None  # The record of a whole run.
        if "model_parameters" in record or received is not None:
            settings = mapping(record.get("model_parameters"))
            request = {key: value for key, value in (record | settings).items() if key in _REQUEST_FIELDS}
    elif request is None:
        response = response or wire.decode_response(record)
        if not wire.is_response(response):
            return None
    if (
        request
        and received is not None
        and not dig(response, "usage")
        and "input_tokens" in mapping(record.get("usage"))
    ):
        response = {**(response or {"content": received}), "usage": record["usage"]}
    sampled = wire.was_sampled(wire.url_of(sent, record), received, record)
    return _Entry(
        line, record, sent, request, response, sampled and not (record.get("error") and not response)
    )


def _paired(entries: Iterator[_Entry]) -> tuple[list[_Entry], list[_Entry]]:
    """Give each response on a line of its own to its request. Return the requests and the responses left."""
    requests, lone = [], []
    waiting: dict[str | None, _Entry] = {}
    for entry in entries:
        key = None if entry.record is entry.response else first(entry.record, *_PAIRING_KEYS)
        key = None if key is None else str(key)
        if entry.request is not None:
            requests.append(entry)
            if entry.response is None:
                waiting[key] = entry
        elif asked := waiting.pop(key, None) or waiting.pop(None, None):
            asked.response, asked.sampled = entry.response, asked.sampled and entry.sampled
        else:
            lone.append(entry)
    return requests, lone


def _time(entry: _Entry) -> float | None:
    """Return when the request was sent or, in a cassette, the date of the response."""
    headers = dig(entry.record, "response", "headers")
    date = first(headers, "date", "Date")
    stamps = (first(entry.sent, *_TIME_KEYS), date[0] if date and isinstance(date, list) else date)
    return logged_time(stamps[0]) or logged_time(first(entry.record, *_TIME_KEYS)) or logged_time(stamps[1])


def _model(entry: _Entry) -> str | None:
    named = string(first(entry.record, "modelId", "model"))
    return named or wire.model_in(wire.url_of(entry.sent, entry.record))
