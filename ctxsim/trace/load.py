"""Read files into traces, billing each request once however many files repeat it."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ctxsim.errors import TranscriptError
from ctxsim.files import StrPath
from ctxsim.trace.build import Known, build_trace, config_faults
from ctxsim.trace.export import is_export, read_export
from ctxsim.trace.model import Trace
from ctxsim.transcripts import Found, Source, UnrecognisedError, find_files, open_source, read_source

_LABEL = re.compile(r"(.+)(#\d+)")


class Loaded(msgspec.Struct):
    """What came of one file."""

    source: str
    traces: list[Trace] = []
    warnings: list[str] = []
    skipped: bool = False  # It is no transcript, and was not named outright.
    error: str | None = None  # It could not be read, and was not named outright.
    gap: str | None = None  # See `Transcript.gap`.


def read_traces(source: Source, format: str | None = None) -> Loaded:
    """Return the traces in an open source."""
    if is_export(source):
        return Loaded(source.name, read_export(source))
    transcript = read_source(source, format)
    transcript.warnings += dict.fromkeys(
        note for thread in transcript.threads for note in config_faults(thread)
    )
    known: Known = {}  # Branches repeat their trunk's text.
    traces = [build_trace(thread, known) for thread in transcript.threads]
    for trace in traces:
        trace.warnings, trace.assumptions = transcript.warnings, transcript.assumptions
    return Loaded(source.name, traces, transcript.warnings, gap=transcript.gap)


def load_file(found: Found, format: str | None = None) -> Loaded:
    """Read one file. Only one that the user named raises an error: a folder may hold anything."""
    try:
        return read_traces(open_source(found.path), format)
    except TranscriptError as error:
        if found.named:
            raise
        if isinstance(error, UnrecognisedError):
            return Loaded(str(found.path), skipped=True)
        return Loaded(str(found.path), error=str(error))


def is_transcript(path: Path) -> bool:
    """Say whether a folder's walk would take the file at `path` for a transcript."""
    return not load_file(Found(path, named=False)).skipped


def request_keys(traces: Iterable[Trace]) -> list[str]:
    """Return a key for each billed request that can be recognised in another file."""
    return [key for trace in traces for key in _keys(trace) if key]


def without_repeats(trace: Trace, billed_elsewhere: Container[str]) -> Trace:
    """Return `trace` with the requests unbilled that a resumed run has copied from another file."""
    repeats = [key is not None and key in billed_elsewhere for key in _keys(trace)]
    if not any(repeats):
        return trace
    calls = [
        msgspec.structs.replace(call, billed=False) if repeat else call
        for call, repeat in zip(trace.calls, repeats, strict=True)
    ]
    return msgspec.structs.replace(trace, calls=calls)


def _keys(trace: Trace) -> Iterator[str | None]:
    # Made-up and masked ids ("msg_1") recur in unrelated files, so a copy must match in more than its id.
    for call in trace.calls:
        usage = call.recorded.usage if call.recorded else None
        size = (usage.uncached, usage.cache_read, usage.cache_write) if usage else trace.offsets[call.end]
        yield f"{call.id} {call.model} {size}" if call.id and call.billed else None


def load_files(paths: Iterable[StrPath] | StrPath, format: str | None = None) -> Iterator[Loaded]:
    """Read every file that `paths` name or hold, one after another."""
    billed: set[str] = set()
    for found in find_files(paths):
        loaded = load_file(found, format)
        loaded.traces = [without_repeats(trace, billed) for trace in loaded.traces]
        billed.update(request_keys(loaded.traces))
        yield loaded


def load(source: Any, *, format: str | None = None) -> list[Trace]:
    """Return one trace for each thread in a path, a list of paths, a request body or a list of messages."""
    if isinstance(source, Trace):
        return [source]
    if isinstance(source, str) and (label := _LABEL.fullmatch(source)) and not os.path.lexists(source):
        return _one_of_export(label[1], label[2])
    items = [source] if isinstance(source, str | os.PathLike) else source
    if not (isinstance(items, dict) or hasattr(items, "model_dump")) and isinstance(items, Iterable):
        items = list(items)
        if items and len(traces := [item for item in items if isinstance(item, Trace)]) == len(items):
            return traces
        if all(isinstance(item, str | os.PathLike) for item in items):
            return _gather(list(load_files(items, format)), ", ".join(map(str, items[:3])))
    return _gather([read_traces(Source.of(items, "request"), format)], "request")


def _one_of_export(path: str, number: str) -> list[Trace]:
    """Return the transcript that reports call `traces.json#3`."""
    source = open_source(path)
    traces = read_export(source) if is_export(source) else []
    if chosen := [trace for trace in traces if trace.source == source.name + number]:
        return chosen
    raise TranscriptError(path, f"it holds no transcript {number}", "Name the file alone to read all of it.")


def _gather(files: list[Loaded], place: str) -> list[Trace]:
    traces = [trace for loaded in files for trace in loaded.traces]
    # A file without a trace has none to carry its warnings.
    stray = [note for f in files if not f.traces for note in [*f.warnings, *([f.error] if f.error else [])]]
    if not traces:
        raise TranscriptError(
            place, "there is no transcript to replay", " ".join(stray[:3]) or "Check the path."
        )
    if stray:
        traces[0].warnings = [*traces[0].warnings, *stray]
    return traces
