"""Codex's rollouts, under `~/.codex/sessions/`: items of OpenAI's Responses API among the client's events."""

from typing import Any

from ctxsim.transcripts.chat import Turn, is_message, turns_of
from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import dig, mapping, objects, string

NAME = "codex"
PRIORITY = 5


def detect(source: Source) -> bool:
    return any(
        entry.get("type") in ("session_meta", "response_item") and "payload" in entry
        for entry in source.head()
    )


def read(source: Source) -> list[Thread]:
    sessions = [_Session(source, {})]
    for line, record in source.entries:
        payload = mapping(record.get("payload"))
        if record.get("type") == "session_meta":
            sessions.append(_Session(source, payload))
        else:
            sessions[-1].add(line, record.get("type"), payload, seconds(record.get("timestamp")))
    return [session.thread() for session in sessions]


class _Session:
    """Translates one session's lines to turns, in file order."""

    def __init__(self, source: Source, meta: dict[str, Any]) -> None:
        self._source = source
        self._meta = meta
        self._turns: list[Turn] = []
        self._model: str | None = None
        self._sent: float | None = None  # When the last input was written.
        self._reply: Turn | None = None  # The first item of the latest reply.

    def add(self, line: int, kind: Any, payload: dict[str, Any], time: float | None) -> None:
        if kind == "response_item":
            self._add_item(line, payload, time)
        elif kind == "turn_context":
            self._model = string(payload.get("model")) or self._model
        elif kind == "token_usage_record" and self._reply:
            # Not `token_count` events: they are repeated, and name no response.
            self._reply.usage, self._reply.id = payload.get("usage"), string(payload.get("response_id"))
            self._reply = None
        elif kind == "compacted":
            history = objects(payload.get("replacement_history"))
            history = history or [{"role": "user", "content": payload.get("message")}]
            self._turns.append(Turn("user", [], line, restarts=True))
            for turn in turns_of(self._source, ((line, item) for item in history if is_message(item))):
                turn.sampled = False
                self._turns.append(turn)
            self._sent, self._reply = time, None
        elif payload.get("type") == "thread_rolled_back":
            self._source.warn(line, "the turns that were rolled back here stay in the history")

    def _add_item(self, line: int, item: dict[str, Any], time: float | None) -> None:
        if not is_message(item):
            self._source.warn(None, "items of other kinds, such as web searches, are left out")
            return
        for turn in turns_of(self._source, [(line, item)]):
            if turn.role != "assistant":
                self._sent = time
            elif not self._turns or self._turns[-1].role != "assistant":
                turn.model, turn.time, self._reply = self._model, self._sent, turn
            turn.joins = True
            self._turns.append(turn)

    def thread(self) -> Thread:
        system = dig(self._meta, "base_instructions", "text")
        thread = thread_of_turns(self._source, self._turns, {"system": system})
        thread.kind = "subagent" if dig(self._meta, "source", "subagent") else "main"
        return thread
