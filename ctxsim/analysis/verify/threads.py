"""Read transcripts with their text, which a live check sends."""

from collections.abc import Sequence

from ctxsim.errors import TranscriptError
from ctxsim.trace.export import refuse_export
from ctxsim.transcripts import UnrecognisedError, find_files, open_source, read_source
from ctxsim.transcripts.model import Thread


def read_threads(paths: Sequence[str], format: str | None = None) -> tuple[list[Thread], list[str]]:
    """Return the threads at `paths` and the warnings. As in a replay, only a named file raises an error."""
    threads: list[Thread] = []
    warnings: list[str] = []
    for found in find_files(paths):
        try:
            source = open_source(found.path)
            refuse_export(source, "verify --live")
            transcript = read_source(source, format)
        except TranscriptError as error:
            if found.named:
                raise
            warnings += [] if isinstance(error, UnrecognisedError) else [f"Left out {error}"]
        else:
            threads += transcript.threads
            warnings += transcript.warnings
    if not any(thread.requests for thread in threads):
        fix = " ".join(warnings[:3]) or "Check the path."
        raise TranscriptError(", ".join(paths[:3]), "there is no request to send", fix)
    return threads, warnings
