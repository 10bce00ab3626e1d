"""Turn the paths that a user names into the files to read, each once."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ctxsim.errors import TranscriptError
from ctxsim.files import StrPath
from ctxsim.transcripts.source import open_source

# Other hidden folders are walked: agents keep their logs in them.
_SKIPPED_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".venv", ".tox", "node_modules", "site-packages", "__pycache__", "__MACOSX"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"}
)
_AGENT_FILE = re.compile(r"agent-.*\.jsonl(\.gz)?")
_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([\w-]{1,128})"')

_AgentsBySession = dict[str | None, list[Path]]


class Found(NamedTuple):
    """A file to read. One that was not `named` outright is skipped if it is no transcript."""

    path: Path
    named: bool


def find_files(paths: Iterable[StrPath] | StrPath) -> Iterator[Found]:
    """Yield the files that `paths` name or hold, with the sub-agent files of each named Claude Code log."""
    names = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if "" in names:  # An unset variable, which `Path` would take for the current folder.
        raise TranscriptError("", "a path is empty", "Name a file or a folder.")
    given = [Path(name) for name in names]
    named = {_identity(path, must_exist=True) for path in given}
    seen: set[int | str] = set()
    indexes: dict[Path, _AgentsBySession] = {}
    for path in given:
        if str(path) != "-" and path.is_dir():
            files = _walk(path, seen)
        else:
            files = iter([path, *_subagent_files(path, indexes)])
        for file in files:
            if (identity := _identity(file)) not in seen:
                seen.add(identity)
                yield Found(file, identity in named)


def _identity(path: Path, must_exist: bool = False) -> int | str:
    """A key that is the same for every name of one file."""
    if str(path) == "-":
        return "-"
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        if not must_exist:
            return str(path)
        if len(str(path)) > 1000 or str(path).lstrip().startswith(("{", '["', "[{")):
            # It is a transcript's text, which must not end up in a message.
            raise TranscriptError(
                "", "this is JSON text, not a path", "Pass a path, or parsed JSON."
            ) from None
        cause = getattr(error, "strerror", None) or "this is not a valid path"
        raise TranscriptError(str(path), cause, "Check the path.") from None
    return status.st_ino << 64 | status.st_dev if status.st_ino else str(path.resolve())


def _walk(root: Path, seen: set[int | str]) -> Iterator[Path]:
    """Yield the regular files under `root` in sorted order, entering no folder twice."""
    pending = [iter([root])]
    while pending:
        path = next(pending[-1], None)
        if path is None:
            pending.pop()
            continue
        try:
            mode = path.stat().st_mode
        except OSError:  # A dangling link, or a file that has just been deleted.
            continue
        if stat.S_ISREG(mode):
            yield path.absolute() if str(path) == "-" else path  # Not standard input.
        elif stat.S_ISDIR(mode) and (identity := _identity(path)) not in seen:
            try:
                names = sorted(child.name for child in path.iterdir())
            except OSError:
                yield path  # Opening it fails too, and is reported like any file that cannot be read.
                continue
            seen.add(identity)
            pending.append(map(path.joinpath, [name for name in names if name not in _SKIPPED_FOLDERS]))


def _agents_by_session(folder: Path) -> _AgentsBySession:
    """The sub-agent files of all sessions in a folder: in `<session>/subagents/`, or beside the logs."""
    agents: _AgentsBySession = {}
    for file in sorted(folder.glob("agent-*")):
        if _AGENT_FILE.fullmatch(file.name) and file.is_file():
            agents.setdefault(_session_id(file), []).append(file)
    for own in folder.glob("*/subagents"):
        agents.setdefault(own.parent.name, []).append(own)
    return agents


def _subagent_files(log: Path, indexes: dict[Path, _AgentsBySession]) -> Iterator[Path]:
    if not log.is_file() or _AGENT_FILE.fullmatch(log.name):
        return
    if log.parent not in indexes:
        indexes[log.parent] = _agents_by_session(log.parent)
    agents = indexes[log.parent]
    session = _session_id(log) if agents else None
    for name in _session_names(log, session) if session else []:
        for place in agents.get(name, []):
            yield from (file for file in _walk(place, set()) if _AGENT_FILE.fullmatch(file.name))


def _session_id(path: Path) -> str | None:
    """The last session id in a log: a resumed session's file can begin with lines of an earlier one."""
    try:
        data = open_source(path).data
    except TranscriptError:
        return None  # Reported when the file itself is read.
    start = data.rfind(b'"sessionId"')
    match = _SESSION_ID.match(data[start : start + 200].decode("utf-8", "replace")) if start >= 0 else None
    return match[1] if match else None


def has_agent_file(log: Path | None, session: str, agent: str) -> bool:
    """Say whether a sub-agent's own file is where `find_files` looks for it."""
    if log is None or not re.fullmatch(r"[\w-]{0,128}/[\w-]{1,128}", f"{session}/{agent}", re.ASCII):
        return False
    folders = [log.parent, *(log.parent / name / "subagents" for name in _session_names(log, session))]
    return any((folder / f"agent-{agent}.jsonl{end}").is_file() for folder in folders for end in ("", ".gz"))


def _session_names(log: Path, session: str) -> list[str]:
    return list(dict.fromkeys([Path(log.name.removesuffix(".gz")).stem, session]))
