"""Read a transcript again for the opening words of its blocks. Only `--include-text` comes here."""

import json
from pathlib import Path
from typing import Any

from ctxsim.errors import TranscriptError
from ctxsim.trace import Trace
from ctxsim.trace.build import build_trace
from ctxsim.trace.export import is_export
from ctxsim.transcripts import open_source, read_source
from ctxsim.transcripts.model import Thread

LONGEST = 240
_SHORTEST = 40
_IN_ALL = 2_000_000  # Characters. Excerpts get shorter where there are many blocks.
_TEXT_KEYS = ("text", "thinking", "content", "input")


def read_excerpts(threads: list[tuple[Trace, int]], format: str | None) -> list[list[str]]:
    """Return one excerpt per block of each trace, which comes with its number within its transcript.

    An export, a pipe, and a file that has changed or gone have no text to give, and get none.
    """
    blocks = sum(trace.offsets[-1] for trace, _ in threads)
    length = max(min(_IN_ALL // max(blocks, 1), LONGEST), _SHORTEST)
    excerpts: list[list[str]] = [[] for _ in threads]
    for source in {trace.source for trace, _ in threads}:
        read = _read(source, format)
        for found, (trace, number) in zip(excerpts, threads, strict=True):
            # Threads that bill nothing have no number, so a thread is at its number or later.
            candidates = read[number:] if trace.source == source else []
            if thread := next((one for one in candidates if _is_same(one, trace)), None):
                found += [_cut(_text(b), length) for message in thread.messages for b in message["content"]]
    return excerpts


def _read(path: str, format: str | None) -> list[Thread]:
    if not Path(path).is_file():
        return []
    try:
        source = open_source(path)
        return [] if is_export(source) else read_source(source, format).threads
    except TranscriptError:
        return []


def _is_same(thread: Thread, trace: Trace) -> bool:
    if [len(message["content"]) for message in thread.messages] != trace.message_blocks:
        return False
    return all(trace.counts.get(family) == counts for family, counts in build_trace(thread).counts.items())


def _text(block: Any) -> str:
    """Return what a block says. Images, documents and signatures have nothing to quote."""
    if isinstance(block, list):
        return " ".join(map(_text, block))
    if not isinstance(block, dict):
        return str(block)
    key = next((key for key in _TEXT_KEYS if block.get(key)), None)
    if key == "input":
        return json.dumps(block[key], ensure_ascii=False, default=str)
    return _text(block[key]) if key else ""


def _cut(text: str, length: int) -> str:
    words = " ".join(text[: 20 * length].split())
    return words if len(words) <= length else f"{words[: length - 1]}…"
