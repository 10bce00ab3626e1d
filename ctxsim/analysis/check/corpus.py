"""Load the transcripts that a check names. Unlike `run`, a check may leave none of them out."""

import glob
import os
import zlib
from collections.abc import Collection
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ctxsim.analysis.check.spec import Check, portable
from ctxsim.errors import TranscriptError
from ctxsim.models import Family
from ctxsim.trace import Trace
from ctxsim.trace.load import Loaded, load_files
from ctxsim.transcripts import open_source

_TRANSCRIPT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".eval", ".traj")


class Transcript(NamedTuple):
    """The threads of one original file."""

    name: str  # Relative to the check's folder.
    traces: list[Trace]
    fingerprint: str  # Of the file that holds it.


class Corpus(NamedTuple):
    """The transcripts of a check, and what reading them gave cause to say."""

    transcripts: list[Transcript]
    warnings: list[str]


def load_corpus(check: Check, families: Collection[Family], others: Collection[Path]) -> Corpus:
    """Count the transcripts for their own models and `families`. `others` are files known to be none."""
    others = {path.resolve() for path in others}
    matches = {pattern: _matches(check.folder, pattern, others) for pattern in check.transcripts}
    corpus = Corpus([], [])
    fruitful: set[Path] = set()  # Each file with a request in it, and the folders above it.
    for loaded in load_files(
        sorted({path for paths in matches.values() for path in paths}, key=Path.as_posix)
    ):
        file = Path(loaded.source).resolve()
        if file not in others:
            _require_readable(loaded)
        corpus.warnings.extend(loaded.warnings)
        if loaded.traces:
            fruitful.update([file, *file.parents])
            corpus.transcripts.extend(_transcripts(loaded, check.folder, families))
    for pattern, paths in matches.items():
        if fruitful.isdisjoint(path.resolve() for path in paths) or not corpus.transcripts:
            raise TranscriptError(
                f"transcripts: {pattern!r}", "it holds no request to replay", "Check the path."
            )
    return corpus


def _matches(folder: Path, pattern: str, others: Collection[Path]) -> list[Path]:
    written = portable(pattern)
    exact = os.path.lexists(folder / written)
    names = [str(written)] if exact else glob.glob(str(written), root_dir=folder, recursive=True)  # noqa: PTH207
    if paths := [folder / name for name in names if (folder / name).resolve() not in others]:
        return paths
    fix = "Patterns are relative to the file that the check is in."
    raise TranscriptError(f"transcripts: {pattern!r}", "it matches no file", fix)


def _require_readable(loaded: Loaded) -> None:
    """A folder may hold other files, but none that could be a ruined transcript."""
    if loaded.error:
        raise TranscriptError("", loaded.error)
    if loaded.gap:
        fix = "A check needs all of a log. Mend it, or check what `ctxsim export` makes of the rest."
        raise TranscriptError("", loaded.gap, fix)
    if loaded.skipped and loaded.source.lower().endswith(_TRANSCRIPT_SUFFIXES):
        source = open_source(loaded.source)
        if not source.records or source.damaged or ".jsonl" in Path(loaded.source.lower()).suffixes:
            cause = "this is named like a transcript, but cannot be read as one"
            raise TranscriptError(loaded.source, cause, "Mend it, or use a pattern that leaves it out.")


def _transcripts(loaded: Loaded, folder: Path, families: Collection[Family]) -> list[Transcript]:
    # Without white space, so that a checkout with other line endings is the same file.
    content = open_source(loaded.source).data.translate(None, b" \t\r\n")
    fingerprint = f"{zlib.crc32(content):08x}"
    file = relative_name(Path(loaded.source), folder)
    billing = [trace.without_text(families) for trace in loaded.traces if any(c.billed for c in trace.calls)]
    return [
        Transcript(file + source.removeprefix(loaded.source), list(traces), fingerprint)
        for source, traces in groupby(billing, lambda trace: trace.source)
    ]


def relative_name(path: Path, folder: Path) -> str:
    """Write `path` as seen from `folder`, the same on every system."""
    on_one_drive = path.absolute().drive == folder.absolute().drive
    return Path(os.path.relpath(path, folder) if on_one_drive else path).as_posix()
