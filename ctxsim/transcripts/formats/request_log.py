"""Logs of raw calls in any wrapper: VCR cassettes, proxies, LiteLLM, Bedrock, HAR files and batches."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ctxsim.transcripts import wire
from ctxsim.transcripts.calls import Calls
from ctxsim.transcripts.chat import is_message
from ctxsim.transcripts.envelopes import warn_of_cut_off
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Record, Source
from ctxsim.transcripts.stitch import stitch
from ctxsim.transcripts.values import decoded, dig, enclosed, first, logged_time, mapping, string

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
_PAIRING_KEYS = ("custom_id", "request_id", "requestId", "call_id")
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
    logged: Any = None  # The time on an envelope around the record.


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
    found = list(_entries(records))
    used = {entry.line for entry in found}
    unused = (
        (line, value) for line, record in records if line not in used for value in mapping(record).values()
    )
    warn_of_cut_off(source, unused)
    entries, lone = _paired(source, found)
    timed = [(_time(entry), entry) for entry in entries if entry.sampled]
    if all(time is not None for time, _ in timed):  # Many logs are written as the calls end, or newest first.
        timed.sort(key=lambda pair: pair[0] or 0)
    if any("custom_id" in entry.record and not entry.response for entry in entries):
        source.assume("Batch requests without their results are priced at the standard rates.")
    if unread := [entry for _, entry in timed if not entry.response and first(entry.record, *_RESPONSE_KEYS)]:
        source.warn(
            unread[0].line,
            f"{len(unread):,} of the responses could not be read, so their requests are counted from text. "
            "Log each body as JSON, or as base64 if it is compressed",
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


def _search(line: int, value: Any) -> list[_Entry]:
    value = decoded(value)  # A log shipper keeps the line that the program wrote as a string.
    if isinstance(value, list):
        return [] if any(map(_is_plain_message, value[:3])) else _search_all(line, value)
    if not isinstance(value, dict):
        return []
    entry = _entry(line, value)
    if entry and (entry.response or entry.request is value):
        return [entry]
    # A message's text is content, whatever it spells.
    inner = _search_all(line, enclosed(value) if _is_plain_message(value) else value.values())
    if entry and not (len(inner) == 1 and inner[0].request and inner[0].response):
        return [entry]
    if len(inner) == 1:
        inner[0].logged = inner[0].logged or first(value, *_TIME_KEYS)
    return inner


def _search_all(line: int, values: Iterable[Any]) -> list[_Entry]:
    holders = (v for v in values if isinstance(v, dict | list) or (isinstance(v, str) and v.startswith('{"')))
    return [entry for holder in holders for entry in _search(line, holder)]


def _is_plain_message(value: Any) -> bool:
    return is_message(value) and not wire.is_response(value)


def _is_billed_response(value: Any) -> bool:
    return wire.is_response(value) and "usage" in value and ("content" in value or "choices" in value)


def _answer_in(record: dict[str, Any], messages: list[Any]) -> dict[str, Any] | None:
    """Return a response under any key, unless it is an earlier one that the history already holds."""
    earlier = [dig(message, "content") for message in messages[-2:]]
    responses = filter(_is_billed_response, record.values())
    return next((one for one in responses if one.get("content", one) not in earlier), None)


def _history_in(record: dict[str, Any]) -> list[Any] | None:
    """Return a bare list of messages, under any key."""
    lists = (value for value in record.values() if value and isinstance(value, list))
    return next((value for value in lists if all(map(_is_plain_message, value[:1] + value[-1:]))), None)


def _entry(line: int, record: dict[str, Any]) -> _Entry | None:
    sent, request = None, None
    for sent in (*(record[key] for key in _REQUEST_KEYS if key in record), record):
        if request := wire.decode_request(sent):
            break
    received = first(record, *_RESPONSE_KEYS)
    response = wire.decode_response(received)
    if request and received is None:
        received = response = _answer_in(record, wire.messages_in(request) or [])
    elif not request and _is_billed_response(response) and (history := _history_in(record)):
        request = sent = record = record | {"messages": history}
    if request is record:  # LiteLLM, and logs made by hand, put the request's fields beside the response.
        messages = wire.messages_in(record) or []
        if messages and dig(messages[-1], "role") == "assistant":
            return None  # The record of a whole run.
        if messages and received is None and not any(map(is_message, messages)):
            return None  # These are the lines of a log.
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


def _paired(source: Source, entries: list[_Entry]) -> tuple[list[_Entry], list[_Entry]]:
    """Give each response on a line of its own to its request. Return the requests and the responses left."""
    asked = [entry for entry in entries if entry.request is not None and entry.response is None]
    answers = [entry for entry in entries if entry.request is None]
    # An `id` that no two halves share numbers the rows of the log.
    ids = [{_key(entry, ("id",)) for entry in half} - {None} for half in (asked, answers)]
    keys = _PAIRING_KEYS if ids[0].isdisjoint(ids[1]) else (*_PAIRING_KEYS, "id")
    # Where some calls got no response, one belongs to the latest request. Where all did, to the oldest.
    capacity = None if len(asked) == len(answers) else 1
    waiting: defaultdict[str | None, deque[_Entry]] = defaultdict(lambda: deque(maxlen=capacity))
    lone = []
    for entry in entries:
        if entry.request is not None:
            if entry.response is None:
                waiting[_key(entry, keys)].append(entry)
        elif queue := waiting.get(_key(entry, keys)) or waiting.get(None):
            if len(queue) > 1:
                source.warn(None, "calls overlap and no id pairs them, so responses go to requests in order")
            call = queue.popleft()
            call.response, call.sampled = entry.response, call.sampled and entry.sampled
        else:
            lone.append(entry)
    return [entry for entry in entries if entry.request is not None], lone


def _key(entry: _Entry, keys: tuple[str, ...]) -> str | None:
    key = None if entry.record is entry.response else first(entry.record, *keys)
    return None if key is None else str(key)


def _time(entry: _Entry) -> float | None:
    """Return when the request was sent or, in a cassette, the date of the response."""
    headers = dig(entry.record, "response", "headers")
    date = first(headers, "date", "Date")
    sent, answered = first(entry.sent, *_TIME_KEYS), date[0] if date and isinstance(date, list) else date
    stamps = (sent, first(entry.record, *_TIME_KEYS), answered, entry.logged)
    return next(filter(None, map(logged_time, stamps)), None)


def _model(entry: _Entry) -> str | None:
    named = string(first(entry.record, "modelId", "model")) or string(dig(entry.request, "modelId"))
    return named or wire.model_in(wire.url_of(entry.sent, entry.record))
