"""Get a transcript's bytes from a file or a pipe, unpacked and within the limits."""

import gzip
import json
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import limits
from ctxsim.transcripts.jsontext import LOG_PREFIX
from ctxsim.transcripts.limits import UnrecognisedError

ZIP_MAGIC = b"PK\x03\x04"

_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 64 << 10
_SMALL_BYTES = 16 << 20  # A larger file is measured, a chunk at a time, before it is held in memory.

_JSON_LINE = re.compile(r'^\s{0,80}(\{\s*"|\[\s*[\[{]|\{\s*$|\[\s*$)', re.MULTILINE)
_YAML_LINE = re.compile(r"^(- )?[a-z_]+:(\s|$)", re.MULTILINE)
_TELLTALES = (b"role", b"gen_ai", b"messages", b"tool_call", b"_tokens")


def has_telltale(data: bytes) -> bool:
    """Say whether `data` has any word that a record of a conversation is bound to have."""
    return any(word in data for word in _TELLTALES)


def read_bytes(path: Path | None, name: str, skip: Callable[[str], None]) -> bytes:
    """Return a ZIP archive as it is and any other file as UTF-8. No path means standard input."""
    try:
        with ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            if not (path and file.seekable()):
                file = _spool(file, stack.enter_context(tempfile.SpooledTemporaryFile(_SMALL_BYTES)), name)
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            if packed:
                file = cast("IO[bytes]", stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
            data = _read_checked(file, name, skip)
        encoding = "utf-8" if data.startswith(ZIP_MAGIC) else json.detect_encoding(data)
        # Not `files.decode`: a log that is still being written may end in the middle of a character.
        return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TranscriptError(name, f"the gzip data is damaged ({error})", "Copy the file again.") from None
    except OSError as error:
        raise TranscriptError(name, error.strerror or str(error), "Check the path.") from None


def _spool(pipe: IO[bytes], file: IO[bytes], name: str) -> IO[bytes]:
    while chunk := pipe.read(_CHUNK_BYTES):
        file.write(chunk)
        if file.tell() > limits.MAX_UNPACKED_BYTES:
            raise limits.too_big(name, "the input", limits.MAX_UNPACKED_BYTES)
    file.seek(0)
    return file


def _chunks(file: IO[bytes], skip: Callable[[str], None]) -> Iterator[bytes]:
    file.seek(0)
    read = file.read1 if isinstance(file, gzip.GzipFile) else file.read  # Keeps what precedes a cut.
    try:
        while chunk := read(_CHUNK_BYTES):
            yield chunk
    except EOFError:
        skip("the end of the file, where the gzip data is cut off")


def _read_checked(file: IO[bytes], name: str, skip: Callable[[str], None]) -> bytes:
    kept: list[bytes] = []
    size = 0
    for chunk in _chunks(file, skip):
        kept.append(chunk)
        size += len(chunk)
        if size - len(chunk) < _HEAD_BYTES <= size:
            _sniff(b"".join(kept)[:_HEAD_BYTES], name)
        if size > _SMALL_BYTES:
            kept.clear()
            size = _measure(file, name, skip)
            file.seek(0)
            return file.read(size)
    return b"".join(kept)


def _sniff(head: bytes, name: str) -> None:
    """Refuse a long file whose start shows it to be something else, before the rest is read."""
    text = head.decode(json.detect_encoding(head), "replace")
    if not (
        head.startswith(ZIP_MAGIC) or any(one.search(text) for one in (_JSON_LINE, _YAML_LINE, LOG_PREFIX))
    ):
        raise not_structured(head, name)


def not_structured(head: bytes, name: str) -> UnrecognisedError:
    """The error for a file in which there is no JSON or YAML to be found."""
    binary = re.search("[\0\ufffd]", head[:1024].decode("utf-8", "replace")[:-1])
    cause = "this is a binary file" if binary else "this is not JSON, JSON Lines or a YAML cassette"
    return UnrecognisedError(
        name,
        cause,
        "Pass an agent's log as JSON, plain or gzipped, with at most a logger's prefix before it on a line.",
    )


def _measure(file: IO[bytes], name: str, skip: Callable[[str], None]) -> int:
    """Return the unpacked size of a large file, or refuse it, in constant memory."""
    file.seek(0)
    promising = file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
    size = line_start = lines = 0
    for chunk in _chunks(file, skip):
        first = chunk.find(b"\n")
        if size + (len(chunk) if first < 0 else first) - line_start > limits.MAX_LINE_BYTES:
            raise limits.too_big(name, f"the line at byte {line_start:,}", limits.MAX_LINE_BYTES)
        if first >= 0:
            line_start = size + chunk.rfind(b"\n") + 1
        size += len(chunk)
        if size > limits.MAX_UNPACKED_BYTES:
            raise limits.too_big(name, "the unpacked file", limits.MAX_UNPACKED_BYTES)
        lines += chunk.count(b"\n")
        if lines > limits.MAX_LINES:
            raise TranscriptError(
                name, f"the file is over the limit of {limits.MAX_LINES:,} lines", "Split it."
            )
        promising = promising or has_telltale(chunk.replace(b"\0", b""))  # UTF-16 pads with zeros.
    if not promising:
        raise UnrecognisedError(
            name, "it holds no messages, so it is not a transcript", "Pass an agent's log."
        )
    return size
