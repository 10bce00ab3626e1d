"""Request bodies and lists of chat messages in any dialect: alone, one a line, or anywhere in a document.

This is the reader of last resort. It covers Messages-API bodies, OpenAI-style lists, LangChain and
LangGraph state, and the results file of an eval that holds a list for each run.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from ctxsim.errors import TranscriptError
from ctxsim.transcripts.chat import Turn, is_foreign, is_message, turns_of
from ctxsim.transcripts.held import continues
from ctxsim.transcripts.histories import thread_of_body, thread_of_turns
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.prefixes import message_key
from ctxsim.transcripts.source import Record, Source
from ctxsim.transcripts.stitch import Exchange, stitch
from ctxsim.transcripts.values import as_text, decoded, dig, first, logged_time, mapping, objects, string

NAME = "messages"
PRIORITY = 90

_SAMPLE = 20
_INHERITED = ("system", "system_prompt", "tools", "timestamp")
_MODEL_KEYS = ("model", "model_name", "model_id", "modelId")
_CONVERSATION_KEYS = (
    *("conversation_id", "conversationId", "thread_id", "threadId"),
    *("chat_id", "chatId", "session_id", "sessionId"),
)
_MODEL_HOLDERS = ("config", "metadata", "info", "settings", "args", "agent", "llm")


class _Found(NamedTuple):
    """A list of messages and what stands around it."""

    line: int
    items: list[Record]
    holder: dict[str, Any]  # The object that it is a field of.
    context: dict[str, Any]  # That object's fields, over the model, system and tools from further out.
    nested: bool  # It is one run of many in a document, so it has ended.

    @property
    def is_body(self) -> bool:
        """Whether the holder is a Messages-API request, and not some record of a run."""
        holder = self.holder
        named = "model" in holder or "anthropic_version" in holder
        if not named or not isinstance(holder.get("messages"), list):
            return False
        answered = any("usage" in message for message in objects(holder["messages"]))
        return not (
            answered or (self.nested and "max_tokens" not in holder) or is_foreign(holder["messages"])
        )


def detect(source: Source) -> bool:
    return any(_lists(source))


def read(source: Source) -> list[Thread]:
    found = list(_lists(source))
    if any(continues(one.holder) for one in found):  # Such a body is only the end of a history.
        return stitch(map(_exchange, found), source)
    bodies = all(one.is_body for one in found)
    with_usage = [one for one in found if mapping(one.holder.get("usage"))]
    if bodies and with_usage and all(len(one.items) == 1 for one in found):  # Calls of one turn each.
        return stitch(map(_exchange, found), source)
    # A log of requests without their responses mostly shows itself at once, and is slow to compare whole.
    superseded = (bodies and _superseded(source, found[:_SAMPLE])) or _superseded(source, found)
    if superseded and bodies:
        return stitch(map(_exchange, found), source)
    if with_usage:
        source.assume("A `usage` beside a whole list of messages may be a total, so it is not used.")
    if len(found) == 1:
        return [_thread(source, found[0])]
    if superseded:
        source.assume("A list of messages that another one repeats or extends is a snapshot of the same run.")
    threads = []
    for index, one in enumerate(found):
        try:
            threads += [] if index in superseded else [_thread(source, one)]
        except TranscriptError as error:
            source.skip(one.line, f"conversation {index} of the file: {error.cause}")
    return threads


def _thread(source: Source, found: _Found) -> Thread:
    if found.is_body:
        return thread_of_body(source, found.line, found.holder)
    return thread_of_turns(source, _turns(source, found), found.context, last_was_sent=not found.nested)


def _exchange(found: _Found) -> Exchange:
    body = {key: value for key, value in found.holder.items() if key not in ("timestamp", "usage")}
    time = logged_time(found.context.get("timestamp"))
    if not (usage := mapping(found.holder.get("usage"))):
        return Exchange(body, None, time, found.line)
    response = {"usage": usage, "content": []}
    *sent, last = body["messages"]
    if sent and dig(last, "role") == "assistant":  # It was logged with the reply already added.
        body["messages"], response["content"] = sent, last.get("content")
    return Exchange(body, response, time, found.line, whole="max_tokens" in body)


def _turns(source: Source, found: _Found) -> Iterator[Turn]:
    return turns_of(source, ((line, _unwrapped(item)) for line, item in found.items))


def _unwrapped(item: Any) -> Any:
    """Take a message out of a log line that adds a time to it."""
    inner = dig(item, "message")
    return {**item, **inner} if is_message(inner) and not is_message(item) else item


def _is_history(items: list[Any]) -> bool:
    sample = [_unwrapped(item) for item in items[:_SAMPLE]]
    messages = [item for item in sample if is_message(item)]
    # A bare `type` of "user" or "system" turns up in much else, so it needs a message's other fields.
    return bool(messages) and 2 * len(messages) >= len(sample) and any(map(_is_surely_message, messages))


def _is_surely_message(item: dict[str, Any]) -> bool:
    return "role" in item or "lc" in item or first(item, "type", "from") in ("human", "ai")


def _lists(source: Source) -> Iterator[_Found]:
    records = source.records
    if len(records) == 1:  # A document has no lines to cite, and an array of records is as good as a log.
        document = records[0][1]
        records = [(0, item) for item in (document if isinstance(document, list) else [document])]
    values = [value for _, value in records]
    if _is_history(values):  # One message a line, perhaps among lines of other kinds.
        header = next((value for value in objects(values[:3]) if not is_message(_unwrapped(value))), {})
        # One with an unknown role is kept, so that it gets its warning.
        lines = [(n, value) for n, value in records if is_message(_unwrapped(value)) or dig(value, "role")]
        for run in _by_conversation(lines):
            yield _Found(run[0][0], run, {}, _context(header, {}), nested=False)
        return
    for line, value in records:
        yield from _search(value, line, {}, {}, 0)


def _by_conversation(lines: list[Record]) -> list[list[Record]]:
    """Split a table of messages. A row that names no conversation goes with the one before it."""
    runs: dict[str, list[Record]] = {}
    names = [as_text(first(value, *_CONVERSATION_KEYS)) for _, value in lines]
    current = next(filter(None, names), "")
    for name, record in zip(names, lines, strict=True):
        current = name or current
        runs.setdefault(current, []).append(record)
    return list(runs.values())


def _search(
    value: Any, line: int, holder: dict[str, Any], outer: dict[str, Any], depth: int
) -> Iterator[_Found]:
    if isinstance(value, str) and '"role"' in value[:2000]:
        value = decoded(value)
    if isinstance(value, list):
        if _is_history(value):
            for run in _by_conversation([(line, item) for item in value]):
                yield _Found(line, run, holder, holder | outer, nested=depth > 1)
        else:
            for item in value:
                yield from _search(item, line, {}, outer, depth + 1)
    elif isinstance(value, dict):
        context = _context(value, outer)
        fields = dict(value)
        body = _Found(line, [], value, value | context, nested=depth > 0)
        if body.is_body and objects(value["messages"]):
            yield body._replace(items=[(line, item) for item in value["messages"]])
            return
        if all(isinstance(value.get(key), list) for key in ("prompt", "completion")):
            fields["prompt"] = fields["prompt"] + fields.pop("completion")
        for item in fields.values():
            yield from _search(item, line, value, context, depth + 1)


def _context(holder: dict[str, Any], outer: dict[str, Any]) -> dict[str, Any]:
    context = outer | {key: holder[key] for key in _INHERITED if holder.get(key)}
    for place in (holder, *(mapping(holder.get(key)) for key in _MODEL_HOLDERS)):
        named = first(place, *_MODEL_KEYS)
        if model := string(first(named, *_MODEL_KEYS, "name", "id") or named):
            return context | {"model": model}
    return context


def _superseded(source: Source, found: list[_Found]) -> set[int]:
    """Return the indices of the lists that a longer one begins with, or that are a second copy."""
    if len(found) < 2:
        return set()
    quiet = Source(source.name)  # Faults are reported when a list is read in earnest.
    extended: set[int] = set()
    endings = []
    for one in found:
        keys = (message_key(turn.role, turn.blocks) for turn in _turns(quiet, one) if turn.role != "system")
        conversation = hash(as_text(first(one.items[0][1], *_CONVERSATION_KEYS)))
        *prefixes, whole = accumulate(keys, lambda before, key: hash((before, key)), initial=conversation)
        extended.update(prefixes)
        endings.append(whole)
    superseded = set()
    seen = set()
    for index, (one, ending) in enumerate(zip(found, endings, strict=True)):
        last = one.items[-1][1]
        # Runs can be alike to the letter. Copies share their holder or their messages' ids.
        owner = string(dig(last, "id")) or string(dig(last, "kwargs", "id")) or id(one.holder or one.items)
        if ending in extended or (ending, owner) in seen:
            superseded.add(index)
        seen.add((ending, owner))
    return superseded
