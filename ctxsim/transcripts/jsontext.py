"""Parse JSON as programs really write it: one document, one per line, or several run together."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

# msgspec is tried first, for speed. This one also takes NaN, and control characters inside strings.
_LENIENT = json.JSONDecoder(strict=False)
_ESCAPE = re.compile(
    r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
_GAP = re.compile("[\\s,\0\x1a\x1e\ufeff]*")  # What editors, `cat` and crashes leave between records.
_ZEROED = "\0" * 16  # A crash leaves zeros where records had not reached the disk.
# What a logger or a CI runner writes before a record. It must have a time or a level, so that an object in
# source code or prose is not taken for one.
LOG_PREFIX = re.compile(
    r"""^(?![\s#/])(?=[^{"'\n]{0,200}?(?:\d\d:\d\d:\d\d|(?<![a-z])(?:INFO|DEBUG|TRACE)\b)|(?:info|debug):)"""
    r'[^{"\n]{1,300}(?=\{")',
    re.MULTILINE,
)
_TOP_LEVEL_LINE = re.compile(rb"\n(?=[{\[])")


class Damage(NamedTuple):
    """Text that is not JSON."""

    text: str
    reason: str
    lines_in: int  # How many lines into the text the fault is.


class Parsed(NamedTuple):
    """A value as plain data, whatever shape was asked for."""

    value: Any
    garbled: bool = False  # Some of its bytes were not UTF-8.


class TooDeep(Exception):
    """The parser ran out of stack on the line that is the argument."""


def _text(data: bytes) -> str:
    """Decode, with U+FFFD for whatever is not Unicode: a lone surrogate would fail in every later step."""
    return _ESCAPE.sub(lambda match: match[1] or "\ufffd", data.decode("utf-8", "replace"))


def _is_garbled(data: bytes) -> bool:
    return data.decode("utf-8", "replace").encode() != data


def loads(data: bytes) -> Parsed:
    """Parse one document. Raises `ValueError` or `RecursionError`."""
    try:
        return Parsed(msgspec.json.decode(data))
    except (msgspec.DecodeError, ValueError) as error:
        if "trailing characters" in str(error):  # JSON Lines: spare it a copy of the whole file.
            raise ValueError("there is more after the end of the JSON") from None
    return Parsed(_LENIENT.decode(_text(data)), _is_garbled(data))


def scan(data: bytes, decode: Callable[[bytes], Any]) -> Iterator[tuple[int, Any]]:
    """Yield the line number and what `decode` gives, or else a `Parsed` or a `Damage`, for each record."""
    stream = io.BytesIO(data)
    number = 0
    try:
        for line in stream:
            number += 1
            if line.isspace():
                continue
            try:
                yield number, decode(line)
            except msgspec.DecodeError, ValueError:
                if _opens_block(line):
                    start = stream.tell() - len(line)
                    following = _TOP_LEVEL_LINE.search(data, stream.tell() - 1)
                    line = data[start : stream.seek(following.end() if following else len(data))]
                yield from _scan_leniently(line, number)
                number += line.count(b"\n", 0, -1)
    except RecursionError:
        raise TooDeep(number) from None


def _opens_block(line: bytes) -> bool:
    """Say whether a pretty-printed record starts here. Its inner objects must not pass for records."""
    line = line.strip()
    return line.startswith((b"{", b"[")) and line.endswith((b"{", b"[", b",")) and not line.endswith(b"},")


def _scan_leniently(data: bytes, number: int) -> Iterator[tuple[int, Parsed | Damage]]:
    text, garbled = _text(data), _is_garbled(data)
    prefix = LOG_PREFIX.match(text)
    counted, end = 0, prefix.end() if prefix else 0
    if text.startswith(_ZEROED):
        yield number, Damage(_ZEROED, "it is overwritten with zeros", 0)
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        number += text.count("\n", counted, start)
        counted = start
        try:
            if text[start] not in "{[":
                raise json.JSONDecodeError("Expecting an object", "", 0)
            value, end = _LENIENT.raw_decode(text, start)
        except ValueError as error:
            reason = (
                getattr(error, "msg", "A number is too long").removesuffix(" at").removesuffix(" starting")
            )
            lines_in = text.count("\n", start, min(getattr(error, "pos", 0), len(text.rstrip())))
            yield number, Damage(text[start:].rstrip(), reason[0].lower() + reason[1:], lines_in)
            return
        yield number, Parsed(value, garbled)
