"""The output of `claude -p --output-format stream-json --verbose`, which the Claude Agent SDK passes on."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.messages import sound_blocks
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.responses import Responses
from ctxsim.transcripts.sdk_objects import as_lines
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.tree import NONE, Entry, Reply, build_threads
from ctxsim.transcripts.usage import parse_recorded
from ctxsim.transcripts.values import mapping, numbers, string

NAME = "stream-json"
PRIORITY = 5

_TYPES = ("system", "user", "assistant", "result", "stream_event")
_RUN_INPUT_FIELDS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")

_Agent = tuple[str | None, str | None]  # The session, and the call that started a sub-agent.


def detect(source: Source) -> bool:
    return any(
        entry.get("type") in _TYPES
        and (
            "parent_tool_use_id" in entry
            or ("session_id" in entry and ("subtype" in entry or "message" in entry))
        )
        for _, entry in as_lines(enumerate(source.head()))
    )


def read(source: Source) -> list[Thread]:
    stream = _Stream(source)
    for line, record in as_lines(source.entries):
        stream.add(line, record)
    replies = stream.responses.finish()
    for result, turn in stream.results:
        _share_output(result, turn)
    _warn_of_hidden_requests(source, [result for result, _ in stream.results], replies)
    return build_threads(source, stream.entries)


class _Stream:
    """Translates lines to entries. Each follows the last one of its own agent."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.responses = Responses(source)
        self.entries: list[Entry] = []
        self.results: list[tuple[dict[str, Any], list[Reply]]] = []  # Each with the replies that it sums.
        self._latest: dict[_Agent, int] = {}
        self._streaming: dict[_Agent, str] = {}
        self._unsummed: dict[_Agent, dict[Reply, None]] = {}
        self._seen: set[str] = set()

    def add(self, line: int, record: dict[str, Any]) -> None:
        agent = (string(record.get("session_id")), string(record.get("parent_tool_use_id")))
        entry = Entry(line, time=seconds(record.get("timestamp")), parent=self._latest.get(agent, NONE))
        match record:
            case {"type": "assistant", "message": dict(message)}:
                if record.get("error"):  # An API error, shown to the user and never sent.
                    return
                after = self.entries[entry.parent].reply if entry.parent != NONE else None
                self.responses.add(entry, message, None, after, subagent=agent[1] is not None)
                if entry.reply:
                    self._unsummed.setdefault(agent, {})[entry.reply] = None
            case {"type": "user", "message": dict(message)}:
                if uuid := string(record.get("uuid")):
                    if uuid in self._seen and record.get("isReplay"):  # The echo of a prompt.
                        return
                    self._seen.add(uuid)
                entry.role, entry.blocks = "user", sound_blocks(self.source, line, message.get("content"))
            case {"type": "system", "subtype": "compact_boundary"}:
                entry.role = "boundary"
            case {"type": "system", "subtype": "microcompact_boundary"}:
                entry.role = "cleared"
            case _:
                self._note(line, record, agent)
                return
        self._latest[agent] = len(self.entries)
        self.entries.append(entry)

    def _note(self, line: int, record: dict[str, Any], agent: _Agent) -> None:
        """Take what is useful from a line that is no part of the conversation."""
        match record:
            case {"type": "result"}:
                self.results.append((record, list(self._unsummed.pop(agent, {}))))
            case {"event": {"type": "message_start", "message": {"id": str(name)}}}:
                self._streaming[agent] = name
            case {"event": {"type": "message_delta", "usage": dict(usage)}}:
                self.responses.close(self._streaming.get(agent, ""), usage)
            case {"type": "user" | "assistant" as kind}:
                self.source.skip(line, f"a {kind} line that has no message")


def _share_output(result: dict[str, Any], replies: list[Reply]) -> None:
    """Lines have partial output counts. Share out the true total by size, if it is for these replies."""
    total = parse_recorded(result)
    known = [(reply, reply.request.recorded) for reply in replies if reply.request.recorded]
    if total is None or total.usage.prompt != sum(recorded.usage.prompt for _, recorded in known):
        return
    spare = total.usage.output - sum(recorded.usage.output for _, recorded in known)
    partial = [
        (r, recorded, len(msgspec.json.encode(r.blocks)))
        for r, recorded in known
        if not recorded.output_complete
    ]
    size_left = sum(size for _, _, size in partial)
    for reply, recorded, size in partial if spare >= 0 else []:
        share = spare * size // size_left
        spare, size_left = spare - share, size_left - size
        usage = replace(recorded.usage, output=recorded.usage.output + share)
        reply.request.recorded = replace(recorded, usage=usage, output_complete=True)


def _warn_of_hidden_requests(source: Source, results: list[dict[str, Any]], replies: list[Reply]) -> None:
    """The stream leaves out a sub-agent's last response and the client's own requests. Its totals do not."""
    by_session = {string(result.get("session_id")): mapping(result.get("modelUsage")) for result in results}
    counts = [
        numbers(model).get(field)
        for run in by_session.values()
        for model in run.values()
        for field in _RUN_INPUT_FIELDS
    ]
    billed = sum(count for count in counts if type(count) is int)
    hidden = billed - sum(reply.request.recorded.usage.prompt for reply in replies if reply.request.recorded)
    if hidden > billed // 100:
        source.warn(
            None,
            f"{hidden:,} of the run's {billed:,} input tokens are in requests that the stream does not show",
        )
