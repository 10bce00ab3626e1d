"""Find what reading lost of a log, and carry that through an export, so that no check passes on the rest."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctxsim.analysis.fleet import Fleet
from ctxsim.errors import TranscriptError
from ctxsim.trace import Trace
from ctxsim.trace.export import schema, store_threads
from ctxsim.trace.load import Loaded, load_file
from ctxsim.transcripts import find_files, open_source

NO_TRANSCRIPT = "this is named like a transcript, but cannot be read as one"
TRANSCRIPT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".eval", ".traj")
# Exports hold this sentence among their assumptions, so its wording is part of their format.
INCOMPLETE = "Parts of the exported logs could not be read, so requests may be missing."

# What a reader's warning says after the file's name, where it left data out.
_LOSS = re.compile(r"(?::(\d+))?: (?:skipped |the gzip data is cut off|and \S+ more damaged lines)")


def gaps_in(loaded: Loaded) -> list[str]:
    """Return the place and the cause of each part of a file that was left out."""
    if loaded.error:
        return [loaded.error]
    if loaded.skipped:
        return [f"{loaded.source}: {NO_TRANSCRIPT}"] if _is_ruined(loaded.source) else []
    if any(INCOMPLETE in trace.assumptions for trace in loaded.traces):
        return [f"{loaded.source}: `ctxsim export` could not read all of the logs that it was made from"]
    losses = [(note, found) for note in loaded.warnings if (found := _LOSS.search(note))]
    comments = _comment_lines(loaded.source) if losses else set()
    return [note for note, found in losses if int(found[1] or 0) not in comments]


def refuse_gaps(gaps: Sequence[str]) -> None:
    """Raise for the first of `gaps`, if there is one."""
    if gaps:
        more = f" (and {len(gaps) - 1:,} more like it)" * (len(gaps) > 1)
        fix = "A check needs whole logs: mend each one, or leave it out."
        raise TranscriptError("", gaps[0].rstrip(".") + more, fix)


def _is_ruined(name: str) -> bool:
    """Say whether a file that no reader took is named like a transcript, and is not even JSON."""
    if not name.lower().endswith(TRANSCRIPT_SUFFIXES):
        return False
    try:
        source = open_source(name)
        return bool(source.data.strip()) and (not source.records or bool(source.damaged))
    except TranscriptError:
        return True


def _comment_lines(name: str) -> set[int]:
    """A comment is skipped like a damaged line, but never was a record."""
    damaged = open_source(name).damaged if Path(name).is_file() else []
    return {line for line, text in damaged if text.startswith(("//", "#"))}


def store_fleet(fleet: Fleet, paths: Sequence[str]) -> tuple[dict[str, list[schema.Thread]], list[str]]:
    """Return each transcript at `paths` as an export stores it, and the gaps. Any gap marks them all."""
    results = dict(fleet.map(_store, "Counting"))
    files = [Loaded(source, warnings=warnings) for source, (_, warnings) in results.items()]
    gaps = [warning.removeprefix("Left out ") for warning in fleet.warnings[: fleet.unreadable]]
    gaps += (gap for loaded in (*files, *_others(paths, set(results))) for gap in gaps_in(loaded))
    stored = {source: threads for source, (threads, _) in results.items()}
    for first, *_ in stored.values() if gaps else ():
        first.assumptions = list(dict.fromkeys([*first.assumptions, INCOMPLETE]))
    return stored, list(dict.fromkeys(gaps))


def _store(traces: list[Trace]) -> tuple[list[schema.Thread], list[str]]:
    return store_threads(traces), traces[0].warnings


def _others(paths: Sequence[str], sources: set[str]) -> Iterator[Loaded]:
    """Read again the files that are named like transcripts and gave none."""
    for found in find_files(filter(os.path.lexists, paths)):
        if str(found.path) not in sources and found.path.name.lower().endswith(TRANSCRIPT_SUFFIXES):
            yield load_file(found._replace(named=False))
