"""Choose the reader for a source and run it, so that any input gives a transcript or a clear error."""

from __future__ import annotations

import re

import msgspec

from ctxsim.errors import InputError, TranscriptError
from ctxsim.transcripts import limits, unpack
from ctxsim.transcripts.formats import Format, all_formats
from ctxsim.transcripts.limits import UnrecognisedError
from ctxsim.transcripts.model import Transcript
from ctxsim.transcripts.repeats import bill_copies_once
from ctxsim.transcripts.source import Source, out_of_memory

# What a reader raises when the data is not shaped as its format promises.
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, msgspec.MsgspecError)
_REPR_CONTENT = re.compile(rb'"(?:content":\s*\[\s*"|assistant",\s*"content":\s*"\[)\w{1,40}Block\(')


def read_source(source: Source, format: str | None = None) -> Transcript:
    """Read `source` as the format that its content shows, or as the one named."""
    try:
        reader = _named(format) if format else _detected(source)
        return _read(source, reader)
    except RecursionError:
        raise limits.too_deep(source.name) from None
    except MemoryError:
        raise out_of_memory(source.name) from None


def _named(name: str) -> Format:
    if name not in all_formats():
        raise InputError("--format", f"there is no format {name!r}", f"Use one of: {_names()}.")
    return all_formats()[name]


def _names() -> str:
    return ", ".join(sorted(all_formats()))


def _detected(source: Source) -> Format:
    for reader in all_formats().values():
        try:
            if reader.detect(source):
                return reader
        except InputError:
            raise
        except _MALFORMED:
            continue
    raise _why_unrecognised(source)


def _why_unrecognised(source: Source) -> TranscriptError:
    if source.records or source.is_zip:
        cause = "this is not a transcript in a format that ctxsim knows"
        return UnrecognisedError(source.name, cause, f"It reads: {_names()}.")
    if not source.data.strip():
        return UnrecognisedError(source.name, "the file is empty", "Pass an agent's log.")
    fault = source.first_fault()
    if fault and re.match(rb'[\s\[]*+(?:[{"]|$)', source.data):  # A TOML table opens with "[" too.
        # In a folder, a broken transcript must not pass for one more file that is no transcript.
        kind = TranscriptError if unpack.has_telltale(source.data) else UnrecognisedError
        return kind(fault[0], f"not valid JSON: {fault[1]}", "Pass the whole file, as `json.dump` writes it.")
    return unpack.not_structured(source.data, source.name)


def _refuse_reprs(source: Source) -> None:
    if b"Block(" in source.data and (found := _REPR_CONTENT.search(source.data)):
        raise TranscriptError(
            source.place(source.data.count(b"\n", 0, found.end()) + 1),
            "the replies were saved as Python text such as TextBlock(...), as `default=str` does",
            "Save them with `default=lambda block: block.model_dump()`, or use ctxsim.record.",
        )


def _read(source: Source, reader: Format) -> Transcript:
    _refuse_reprs(source)
    try:
        threads = [thread for thread in reader.read(source) if thread.requests]
    except InputError:
        raise
    except _MALFORMED as error:
        cause = f"this is not well-formed {reader.NAME} data: {_describe(error)}"
        raise TranscriptError(
            source.name, cause, "Export it again, or name its format with --format."
        ) from error
    bill_copies_once(source, threads)
    warnings = source.warnings()
    if not threads:
        warnings.append(f"{source.name}: nothing to replay: this {reader.NAME} file holds no model request")
    return Transcript(reader.NAME, threads, warnings, source.assumptions)


def _describe(error: Exception) -> str:
    """Say what was wrong without quoting a value, which may be private."""
    if isinstance(error, KeyError) and error.args and str(error.args[0]).isidentifier():
        return f"the field {str(error.args[0])[:40]!r} is missing"
    if isinstance(error, msgspec.ValidationError):
        return str(error)
    return (
        "a field is missing or empty"
        if isinstance(error, LookupError)
        else "a field has the wrong type or value"
    )
