"""Claude Code's session logs: the JSON Lines files under `~/.claude/projects/`, sub-agents' included."""

from typing import Any

import msgspec

from ctxsim.transcripts.attachments import attachment_blocks
from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.messages import sound_blocks
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.paths import has_agent_file
from ctxsim.transcripts.responses import Responses
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.tree import NONE, Entry, build_threads
from ctxsim.transcripts.values import mapping

NAME = "claude-code"
PRIORITY = 5

_Other = str | float | bool | list[Any] | None  # A field may mean something else on a line of a new type.


class _AgentMessage(msgspec.Struct, gc=False):
    id: Any = None


class _AgentLine(msgspec.Struct, gc=False):
    message: _AgentMessage | _Other = None


class _Progress(msgspec.Struct, gc=False, rename="camel"):
    agent_id: Any = None
    message: _AgentLine | _Other = None


class _Line(msgspec.Struct, gc=False, rename="camel"):
    """The fields that matter. Others, such as the client's own copy of each result, are never built."""

    type: Any = None
    subtype: Any = None
    uuid: str | None = None
    parent_uuid: str | msgspec.UnsetType | None = msgspec.UNSET
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    request_id: str | None = None
    timestamp: Any = None
    is_sidechain: bool | None = None
    is_compact_summary: Any = None
    is_api_error_message: Any = None
    retry_in_ms: Any = None
    message: Any = None
    attachment: Any = None
    compact_metadata: Any = None
    data: _Progress | _Other = None


def detect(source: Source) -> bool:
    return any(map(_is_ours, source.head()))


def _is_ours(entry: dict[str, Any]) -> bool:
    if entry.get("type") in ("user", "assistant"):
        message = entry.get("message")  # Other agents have borrowed the envelope, with `parts` inside.
        return (
            isinstance(message, dict)
            and "content" in message
            and ("parentUuid" in entry or "sessionId" in entry)
        )
    keys = entry.keys()
    return "type" in keys and (
        "leafUuid" in keys or "isSidechain" in keys or keys >= {"messageId", "snapshot"}
    )


def read(source: Source) -> list[Thread]:
    lines = source.entries_as(_Line)
    source.check_depth([(number, [line.message, line.attachment]) for number, line in lines])
    lines = [(number, line) for number, line in lines if line.uuid or line.type in ("user", "assistant")]
    log = _Log(source, lines)
    for number, line in lines:
        log.add(number, line)
    log.responses.finish()
    _warn_of_unread_agents(source, lines)
    return build_threads(source, log.entries)


class _Log:
    """Translates lines to entries, in file order."""

    def __init__(self, source: Source, lines: list[tuple[int, _Line]]) -> None:
        self.source = source
        self.lines = [line for _, line in lines]
        self.entries: list[Entry] = []
        self.responses = Responses(source)
        # A uuid means its latest line so far or, where a child is written before its parent, its first.
        self.index_of = {
            line.uuid: index for index, line in reversed(list(enumerate(self.lines))) if line.uuid
        }
        self.latest: dict[tuple[Any, ...], int] = {}  # The last line of each agent.
        self.kept_after: dict[str | None, tuple[int, ...]] = {}
        self.awaits_summary = False

    def add(self, number: int, line: _Line) -> None:
        index = len(self.entries)
        entry = Entry(number, time=seconds(line.timestamp))
        agent = (line.session_id, bool(line.is_sidechain), line.is_sidechain and line.agent_id)
        previous = self.latest.get(agent, NONE)
        if line.subtype == "compact_boundary" or (line.is_compact_summary and not self.awaits_summary):
            self._restart(entry, line, previous)
        else:
            self._link(entry, line, previous)
        self._fill(entry, line)
        self.entries.append(entry)
        self.latest[agent] = index
        if line.uuid:
            self.index_of[line.uuid] = index
        if self.kept_after and (kept := self.kept_after.pop(line.uuid, None)):
            entry.kept = kept
            self.index_of[self.lines[kept[-1]].uuid or ""] = index  # What follows them now follows this.

    def _link(self, entry: Entry, line: _Line, previous: int) -> None:
        if line.parent_uuid is msgspec.UNSET:  # An export that dropped the tree, or its nulls.
            entry.parent = NONE if line.is_sidechain and line.uuid and not line.agent_id else previous
        elif line.parent_uuid:
            parent = self.index_of.get(line.parent_uuid)
            if parent is None:
                entry.parent, entry.follows_gap = previous, previous == NONE
                if previous != NONE and line.type in ("user", "assistant"):
                    self.source.warn(
                        entry.line, "its parent is not in the file, so it follows the line before"
                    )
            elif bool(self.lines[parent].is_sidechain) == bool(line.is_sidechain):
                entry.parent = parent
            elif not line.is_sidechain:  # A sub-agent's context is never its parent's, nor the reverse.
                entry.parent = previous

    def _restart(self, entry: Entry, line: _Line, previous: int) -> None:
        """A compaction has no parent, and the logical one that it names can be missing or come later."""
        here = len(self.entries)
        logical = self.index_of.get(line.logical_parent_uuid or "", here)
        entry.role, entry.parent = "boundary", logical if logical < here else previous
        self.awaits_summary = True
        metadata = mapping(line.compact_metadata)
        listed, segment = (
            mapping(metadata.get("preservedMessages")),
            mapping(metadata.get("preservedSegment")),
        )
        if isinstance(listed.get("uuids"), list):
            kept = [self.index_of.get(str(uuid), here) for uuid in listed["uuids"]]
        else:
            kept = (
                self._segment(str(segment.get("headUuid")), str(segment.get("tailUuid"))) if segment else []
            )
        entry.follows_gap = bool(segment or listed) and not any(index < here for index in kept)
        anchor = str(listed.get("anchorUuid") or segment.get("anchorUuid"))
        self.kept_after[anchor] = tuple(index for index in kept if index < here)

    def _segment(self, head: str, tail: str) -> list[int]:
        here = len(self.entries)
        first, index = self.index_of.get(head, here), self.index_of.get(tail, here)
        chain: dict[int, None] = {}
        while first <= index < here and index not in chain:
            chain[index] = None
            index = self.entries[index].parent
        return list(reversed(chain))

    def _fill(self, entry: Entry, line: _Line) -> None:
        if line.type in ("user", "assistant"):
            self.awaits_summary = self.awaits_summary and not (
                line.is_compact_summary or line.type == "assistant"
            )
            if not isinstance(line.message, dict):
                self.source.skip(entry.line, f"a {line.type} line that has no message")
            elif line.type == "user":
                entry.role = "boundary" if entry.role == "boundary" else "user"
                entry.blocks = sound_blocks(self.source, entry.line, line.message.get("content"))
            elif not line.is_api_error_message:  # An error is shown to the user and never sent.
                after = self.entries[entry.parent].reply if 0 <= entry.parent < len(self.entries) else None
                self.responses.add(entry, line.message, line.request_id, after, bool(line.is_sidechain))
        elif line.type == "attachment" and isinstance(line.attachment, dict):
            entry.role, entry.blocks = "user", attachment_blocks(line.attachment)
        elif line.subtype == "microcompact_boundary":
            entry.role = "cleared"
        elif line.subtype == "api_error" and entry.time and isinstance(line.retry_in_ms, int | float):
            entry.time += min(max(0, line.retry_in_ms), 3_600_000) / 1000  # The request left with the retry.


def _warn_of_unread_agents(source: Source, lines: list[tuple[int, _Line]]) -> None:
    """Progress lines echo only part of a sub-agent's run, so it is read from its own file alone."""
    echoed: dict[tuple[str, str], set[str]] = {}
    for _, line in lines:
        match line.data:
            case _Progress(agent_id=agent, message=_AgentLine(message=_AgentMessage(id=str(name)))):
                echoed.setdefault((line.session_id or "", str(agent)), set()).add(name)
    unread = sum(len(names) for key, names in echoed.items() if not has_agent_file(source.path, *key))
    if unread:
        source.warn(
            None,
            f"{unread} sub-agent requests show only in progress lines and are not counted. "
            "To count them, keep the session's `subagents` folder beside the log",
        )
