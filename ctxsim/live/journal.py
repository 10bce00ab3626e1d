"""Append calls to a recording, writing each message, system prompt and tool list once.

docs/recording.md describes the format. Parts are named by their content and each call is one write
to the end of the file, so threads and processes share a file with no lock and no agreement.
"""

import json
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, NamedTuple

from ctxsim.errors import InputError
from ctxsim.files import plain
from ctxsim.transcripts.formats.recording import FORMAT, VERSION, content_id, history_id

# Only what shapes the prompt or the bill is kept: other fields hold user ids and access tokens.
_SETTINGS = (
    *("model", "max_tokens", "tool_choice", "thinking", "output_config", "output_format", "speed"),
    *("context_management", "compaction", "cache_control", "service_tier", "inference_geo", "thread"),
)
_REPLY = ("id", "model", "content", "stop_reason", "usage", "context_management", "diagnostics", "error")
_MAX_HEADER_BYTES = 4096
_APPENDING = threading.RLock() if os.name == "nt" else nullcontext()  # Windows does not append atomically.


class Sent(NamedTuple):
    """A request, frozen at the time of its call: the agent goes on changing its own copy."""

    fields: dict[str, Any]
    messages: list[str]  # Part ids.
    parts: dict[str, str]  # JSON, by id.


def snapshot(request: Any, betas: list[str], time: float) -> Sent:
    """Split a request body into parts. Cache marks move with each call, so they are kept apart."""
    body = plain(request)
    parts: dict[str, str] = {}

    def part(value: Any) -> str:
        text = _encode(value)
        name = content_id(text)
        parts[name] = text
        return name

    marks = [
        [m, b, block.pop("cache_control")]
        for m, message in enumerate(body["messages"])
        for b, block in enumerate(message["content"])
        if isinstance(block, dict) and block.get("cache_control")
    ]
    settings = {key: body[key] for key in _SETTINGS if key in body} | ({"betas": betas} if betas else {})
    if servers := body.get("mcp_servers"):
        settings["mcp_servers"] = [{"name": server.get("name")} for server in servers]
    head = {key: part(body[key]) for key in ("system", "tools") if key in body}
    fields = {"time": round(time, 3), "settings": settings, "head": head, "marks": marks}
    return Sent(fields, [part(message) for message in body["messages"]], parts)


class Journal:
    """One writer's view of a recording."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header = b""
        self._written: set[str] = set()  # The ids of the parts and histories in the file with that header.

    def start(self) -> None:
        """Create the file, or check that it is a recording to which calls can be added."""
        with self._open():
            pass

    def append(self, sent: Sent, reply: dict[str, Any]) -> None:
        """Write one call, after the parts of it that the file lacks."""
        histories = list(accumulate(sent.messages, history_id, initial=""))
        with self._open() as file:
            written = self._written
            shared = max(n for n, history in enumerate(histories) if not n or history in written)
            call = {
                **sent.fields,
                "after": histories[shared],
                "messages": sent.messages[shared:],
                "response": {key: reply[key] for key in _REPLY if reply.get(key) is not None},
            }
            lines = [
                f'{{"part":"{name}","value":{text}}}'
                for name, text in sent.parts.items()
                if name not in written
            ]
            _write(file, [*lines, _encode({"call": call})])
            written.update(sent.parts, histories)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        """Open the file anew for each call, so that it may be moved or deleted while the agent runs."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with _APPENDING, open(self._path, "ab+", buffering=0, opener=_owner_only) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise InputError("", "it is not a regular file", "Choose another path.")
            if not status.st_size:
                _write(file, [_encode({"format": FORMAT, "version": VERSION, "file": os.urandom(8).hex()})])
            file.seek(0)
            header = file.read(_MAX_HEADER_BYTES).partition(b"\n")[0]
            if not header.startswith(f'{{"format":"{FORMAT}","version":{VERSION},'.encode()):
                cause = f"the file holds something other than a recording of version {VERSION}"
                raise InputError("", cause, "Choose another path.")
            if status.st_mode & 0o077:
                self._path.chmod(0o600)
            if header != self._header:
                self._written = set()
                self._header = header
            yield file


@lru_cache(maxsize=64)
def journal_at(path: Path) -> Journal:
    """Return this process's writer, so that an agent that makes a client per call still writes parts once."""
    return Journal(path)


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _write(file: IO[bytes], lines: list[str]) -> None:
    data = "".join(f"{line}\n" for line in lines).encode()
    if size := file.seek(0, os.SEEK_END):
        file.seek(size - 1)
        if file.read(1) != b"\n":  # A crash tore the last line: keep it from spoiling this one.
            data = b"\n" + data
    if file.write(data) != len(data):
        raise OSError("the disk took only part of the call")


def _encode(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)
