"""Choose the reader for a source and run it, so that any input gives a transcript or a clear error."""

import re

import msgspec

from ctxsim.errors import InputError, TranscriptError
from ctxsim.transcripts import envelopes, limits, unpack
from ctxsim.transcripts.formats import Format, all_formats
from ctxsim.transcripts.limits import UnrecognisedError
from ctxsim.transcripts.model import Transcript
from ctxsim.transcripts.repeats import bill_copies_once
from ctxsim.transcripts.source import Record, Source, out_of_memory

# What a reader raises when the data is not shaped as its format promises.
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, msgspec.MsgspecError)
_SPECIFIC = 10  # Readers up to this priority expect their records at the top. The others search.
_GENERIC = 50
_SAMPLE = 30
_REPR_CONTENT = re.compile(rb'"(?:content":\s*\[\s*"|assistant",\s*"content":\s*"\[)\w{1,40}Block\(')


def read_source(source: Source, format: str | None = None) -> Transcript:
    """Read `source` as the format that its content shows, or as the one named."""
    try:
        reader = _named(format) if format else _detected(source)
        if format and reader.PRIORITY <= _SPECIFIC and not _detects(reader, source):
            _unwrapped(source, [reader])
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
    readers = all_formats().values()
    # A generic reader would take the lines of a wrapped log for plain messages, and count them wrongly.
    found = (
        _first([reader for reader in readers if reader.PRIORITY < _GENERIC], source)
        or _unwrapped(source, [reader for reader in readers if reader.PRIORITY <= _SPECIFIC])
        or _first([reader for reader in readers if reader.PRIORITY >= _GENERIC], source)
    )
    if found is None:
        raise _why_unrecognised(source)
    return found


def _first(readers: list[Format], source: Source) -> Format | None:
    return next((reader for reader in readers if _detects(reader, source)), None)


def _detects(reader: Format, source: Source) -> bool:
    try:
        return reader.detect(source)
    except InputError:
        raise
    except _MALFORMED:
        return False


def _unwrapped(source: Source, readers: list[Format]) -> Format | None:
    """If one of `readers` knows a log inside the records, narrow `source` to that log and return it."""

    def known(records: list[Record]) -> Format | None:
        return _first(readers, _narrowed(source, records))

    candidates = dict.fromkeys(map(known, envelopes.logs_in(source.records, known, _SAMPLE)))
    return next((reader for reader in candidates if reader and _narrow_for(reader, source)), None)


def _narrow_for(reader: Format, source: Source) -> bool:
    """Narrow `source` to all of the reader's logs in it, unless they are stray lines with no request."""
    logs = envelopes.logs_in(source.records, lambda records: _detects(reader, _narrowed(source, records)))
    records = [record for log in logs for record in log]
    source.check_depth(records)
    if not _read(_narrowed(source, records), reader).threads:
        return False
    envelopes.warn_of_cut_off(source, records)
    source.assume("Of a file that holds a log inside other records, only that log is read.")
    source.narrow(records)
    return True


def _narrowed(source: Source, records: list[Record]) -> Source:
    inner = Source(source.name)
    inner.narrow(records)
    return inner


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
    return Transcript(reader.NAME, threads, warnings, source.assumptions, source.first_gap())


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
