"""A file opened for the readers: its records, parsed on first need, and the notes made while reading it."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from ctxsim.errors import TranscriptError
from ctxsim.files import StrPath, plain
from ctxsim.transcripts import jsontext, limits, unpack
from ctxsim.transcripts.jsontext import Damage, Parsed
lazy from ctxsim.transcripts import archive, yamltext

Record = tuple[int, Any]  # A line number and the value that starts there.

MAX_WARNINGS = 20
_HEAD_RECORDS = 200
_YAML_START = re.compile(rb"(?:[ \t\r]*(?:#.*)?\n){0,200}+(?:---|%YAML|- |[a-z_]+:\s)")
_RECORD_REMAINS = re.compile(r'\0|(?!//|#).*?"\s*:', re.DOTALL)
_GARBLED = "some bytes are not UTF-8, and each is counted as one unknown character"


class Source:
    """The contents of one file. Nothing here knows a format."""

    def __init__(self, name: str, data: bytes = b"", path: Path | None = None) -> None:
        self.name = name
        self.path = path
        self.data = data  # UTF-8 without a byte-order mark, or a ZIP archive.
        self.assumptions: list[str] = []
        self._warnings: dict[str, None] = {}
        self._first_skip: str | None = None
        self._damage: dict[int, Damage] | None = None

    @classmethod
    def of(cls, value: Any, name: str) -> Source:
        """Wrap data that is already in memory, SDK objects included, as a file of one document."""
        source = cls(name)
        try:
            source._documents = [(1, plain(value))]
        except RecursionError:
            raise limits.too_deep(name) from None
        return source

    def narrow(self, records: list[Record]) -> None:
        """From now on, stand for these records and not the file's own."""
        self._documents = self.records = records
        vars(self).pop("entries", None)

    @property
    def is_zip(self) -> bool:
        return self.data.startswith(unpack.ZIP_MAGIC)

    @cached_property
    def records(self) -> list[Record]:
        """One record for each line of JSON Lines, or a single one for a whole JSON or YAML document."""
        records = self._scan(Any) if self._documents is None else self._documents
        self.check_depth(records)
        return records

    @cached_property
    def entries(self) -> list[tuple[int, dict[str, Any]]]:
        """The objects of a log, whether it has one a line or was saved as an array (numbered by item)."""
        records = self.records
        if len(records) == 1 and isinstance(records[0][1], list):
            records = list(enumerate(records[0][1], 1))
        return [record for record in records if isinstance(record[1], dict)]

    def head(self) -> Iterator[dict[str, Any]]:
        """Yield the first few `entries`, parsing no more of a log than is asked for."""
        if self._documents is not None or "records" in vars(self):
            yield from (entry for _, entry in self.entries[:_HEAD_RECORDS])
            return
        for _, value in islice(self._lines(Any), _HEAD_RECORDS):
            value = value.value if isinstance(value, Parsed) else value
            items = value[:_HEAD_RECORDS] if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, dict))

    def entries_as[T](self, shape: type[T]) -> list[tuple[int, T]]:
        """Return `entries` as structs, which skips the cost of all fields that `shape` leaves out.

        The caller passes what it keeps of them to `check_depth`.
        """
        if self._documents is None:
            return self._scan(shape)
        return [pair for line, entry in self.entries for pair in self._convert(line, entry, shape)]

    @cached_property
    def damaged(self) -> list[tuple[int, str]]:
        """The lines that are not JSON. A reader removes those it can use; the rest get a warning."""
        if self._damage is None:
            _ = self.records
        return [(line, damage.text) for line, damage in (self._damage or {}).items()]

    def members(self) -> Iterator[tuple[str, Any]]:
        """Yield the name and parsed value of each JSON file in a ZIP archive. Other files have none."""
        if self.is_zip:
            yield from archive.json_members(self.data, self.name)

    def place(self, line: int | None) -> str:
        return f"{self.name}:{line}" if line else self.name

    def warn(self, line: int | None, text: str) -> None:
        """Note a fault at a line, or in the whole file. `text` holds no transcript text."""
        self._warnings[f"{self.place(line)}: {text}"] = None

    def skip(self, line: int | None, what: str) -> None:
        """Warn that a part of the conversation is left out."""
        self.warn(line, f"skipped {what}")
        self._first_skip = self._first_skip or f"{self.place(line)}: skipped {what}"

    def first_gap(self) -> str | None:
        """Say where a part of the conversation was left out, if any was.

        Stray text never was a record, and the last line is cut off whenever the agent is still writing.
        """
        lost = next((damage for damage in self.damaged if _RECORD_REMAINS.match(damage[1])), None)
        if lost and lost[0] <= self.data.rstrip().count(b"\n"):
            return self._not_json(*lost)
        return self._first_skip

    def assume(self, text: str) -> None:
        """Note, once, something that the file does not say and the figures depend on."""
        if text not in self.assumptions:
            self.assumptions.append(text)

    def warnings(self) -> list[str]:
        """All warnings so far, with those for damaged lines first, each kind cut to `MAX_WARNINGS`."""
        skipped = [self._not_json(line, text) for line, text in self.damaged]
        return self._capped(skipped, "damaged lines") + self._capped(list(self._warnings), "warnings")

    def first_fault(self) -> tuple[str, str] | None:
        """The place and the reason of the first JSON syntax error."""
        for line, damage in (self._damage or {}).items():
            return self.place(line + damage.lines_in), damage.reason
        return None

    def check_depth(self, records: list[Record]) -> None:
        """Refuse the file if any of these values is nested past the limit.

        Data from memory may hold any object, which must not be followed. Copying it has bounded its depth.
        """
        if self.data and not limits.within_depth([value for _, value in records]):
            line = next(line for line, value in records if not limits.within_depth([value]))
            raise limits.too_deep(self.place(line))

    def _not_json(self, line: int, text: str) -> str:
        lines = text.count("\n") + 1
        extent = "a line that is" if lines == 1 else f"{lines:,} lines that are"
        return f"{self.place(line)}: skipped {extent} not valid JSON"

    def _capped(self, notes: list[str], what: str) -> list[str]:
        more = len(notes) - MAX_WARNINGS
        return notes if more <= 0 else [*notes[:MAX_WARNINGS], f"{self.name}: and {more:,} more {what}"]

    @cached_property
    def _documents(self) -> list[Record] | None:
        """The records of a file that is parsed as a whole, or None for one that goes line by line."""
        if self.is_zip:
            return []
        if _YAML_START.match(self.data) and not _has_json_lines(self.data[: 1 << 16]):
            if not unpack.has_telltale(self.data):
                return []
            return [(1, document) for document in yamltext.load_all(self.data, self.name)]
        try:
            return [(1, self._value(None, jsontext.loads(self.data)))]
        except ValueError, RecursionError:
            return None

    def _lines(self, shape: Any) -> Iterator[Record]:
        try:
            yield from jsontext.scan(self.data, msgspec.json.Decoder(shape).decode)
        except jsontext.TooDeep as error:
            raise limits.too_deep(self.place(error.args[0])) from None

    def _scan(self, shape: Any) -> list[Record]:
        records: list[Record] = []
        self._damage = {}
        for record in self._lines(shape):
            line, value = record
            if type(value) is Damage:
                self._damage[line] = value
                if len(self._damage) > limits.MAX_DAMAGED_LINES:
                    kind = TranscriptError if records else limits.UnrecognisedError
                    cause = f"more lines are not JSON than the limit of {limits.MAX_DAMAGED_LINES:,}"
                    raise kind(self.place(line), cause, "Pass the agent's log alone.")
            elif type(value) is not Parsed:
                records.append(record)
            elif shape is Any:
                records.append((line, self._value(line, value)))
            else:
                value = self._value(line, value)
                for item in value if isinstance(value, list) else [value]:
                    records += self._convert(line, item, shape)
        return records

    def _value(self, line: int | None, parsed: Parsed) -> Any:
        if parsed.garbled and not any(_GARBLED in warning for warning in self._warnings):
            self.warn(line, _GARBLED)
        return parsed.value

    def _convert[T](self, line: int, value: Any, shape: type[T]) -> list[tuple[int, T]]:
        try:
            return [(line, msgspec.convert(value, shape))]
        except msgspec.ValidationError as error:
            self.skip(line, f"a malformed line ({error})")
            return []


def _has_json_lines(head: bytes) -> bool:
    return bool(re.search(rb'^\{"', head, re.MULTILINE) or jsontext.LOG_PREFIX.search(head.decode("latin-1")))


def open_source(path: StrPath) -> Source:
    """Read a file, or standard input for "-"."""
    name = os.fspath(path)
    source = Source("<stdin>") if name == "-" else Source(name, path=Path(name))
    try:
        data = unpack.read_bytes(source.path, source.name, lambda what: source.skip(None, what))
    except MemoryError:
        raise out_of_memory(source.name) from None
    old_mac = b"\n" not in data and not data.startswith(unpack.ZIP_MAGIC)
    source.data = data.replace(b"\r", b"\n") if old_mac else data
    return source


def out_of_memory(name: str) -> TranscriptError:
    return TranscriptError(name, "there is not enough memory to read it", "Split it into smaller files.")
