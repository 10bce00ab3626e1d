"""Read the files that `ctxsim.record` writes. docs/recording.md describes the format."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ctxsim.errors import TranscriptError
from ctxsim.transcripts.held import History, grown
from ctxsim.transcripts.model import Message, Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.stitch import Exchange, stitch

NAME = "recording"
PRIORITY = 5
FORMAT = "ctxsim-recording"
VERSION = 1


class _Call(msgspec.Struct):
    time: float
    settings: dict[str, Any]
    head: dict[str, str]
    marks: list[tuple[int, int, dict[str, Any]]]
    after: str
    messages: list[str]
    response: dict[str, Any]


# A call with its line, its body less the messages, and its history.
_Resolved = tuple[int, _Call, dict[str, Any], History]


def content_id(text: str) -> str:
    """Name a part by its JSON."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def history_id(earlier: str, message: str) -> str:
    """Name a history by the one before it, which is "" at the start, and by its last message's id."""
    return content_id(earlier + message)


def detect(source: Source) -> bool:
    return next(source.head(), {}).get("format") == FORMAT


def read(source: Source) -> list[Thread]:
    # Calls are written as they end, which for concurrent ones is not the order in which they were sent.
    calls = sorted(_calls(source), key=lambda call: call[1].time)
    return stitch(_exchanges(calls), source)


def _calls(source: Source) -> Iterator[_Resolved]:
    parts: dict[str, Any] = {}
    histories: dict[str, History] = {}
    for line, entry in source.entries:
        if entry.get("format") == FORMAT and entry.get("version") != VERSION:
            cause = f"recording version {entry.get('version')!r:.20} is not one that this ctxsim reads"
            raise TranscriptError(
                source.place(line), f"{cause} (it reads version {VERSION})", "Upgrade ctxsim."
            )
        try:
            if "part" in entry:
                parts[entry["part"]] = entry["value"]
            elif "call" in entry:
                call = msgspec.convert(entry["call"], _Call)
                body = call.settings | {key: parts[name] for key, name in call.head.items()}
                yield line, call, body, _extend(histories, call, [parts[name] for name in call.messages])
        except KeyError, msgspec.ValidationError:
            source.skip(line, "a line that is damaged, or needs an earlier one that is missing")


def _extend(histories: dict[str, History], call: _Call, added: list[Message]) -> History:
    messages, length = grown(histories[call.after] if call.after else ([], 0), added)
    name = call.after
    for size, part in enumerate(call.messages, length - len(added) + 1):
        name = history_id(name, part)
        histories[name] = messages, size
    return messages, length


def _exchanges(calls: Iterable[_Resolved]) -> Iterator[Exchange]:
    for line, call, body, (history, length) in calls:
        messages = _marked(history[:length], call.marks)
        yield Exchange(body | {"messages": messages}, call.response, call.time, line)


def _marked(messages: list[Message], marks: list[tuple[int, int, dict[str, Any]]]) -> list[Message]:
    """Put `marks` into the list, on copies of the messages that other calls share."""
    for m, b, mark in marks:
        content = list(messages[m]["content"])
        content[b] = content[b] | {"cache_control": mark}
        messages[m] = messages[m] | {"content": content}
    return messages
