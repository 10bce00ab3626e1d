"""Turn the chat messages of other APIs and frameworks into Messages-API turns. `parts` does the content."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ctxsim.transcripts.messages import ROLES, Block, block_fault, sound_blocks, text_of
from ctxsim.transcripts.model import Message
from ctxsim.transcripts.parts import (
    CALL_ITEMS,
    FOREIGN_TYPES,
    RESULT_ITEMS,
    blocks_of,
    call_block,
    result_block,
    tools_of,
)
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.ui_messages import steps_of
from ctxsim.transcripts.values import decoded, dig, first, logged_time, mapping, objects, string

_ROLES = {
    **dict.fromkeys(("user", "human", "environment", "observation", "tool-response"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "gpt", "tool-call"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "tool_result", "toolresult", "ipython"), "tool"),
}
# Items of OpenAI's Responses API that stand in a list of messages but are single parts.
_ITEMS = dict.fromkeys((*CALL_ITEMS, "reasoning"), "assistant") | dict.fromkeys(RESULT_ITEMS, "tool")
_CONTENT = ("content", "parts", "contents", "value", "blocks", "text")
_CALL_LISTS = ("tool_calls", "toolCalls")
_PAYLOAD = (*_CONTENT, *_CALL_LISTS, "call_id", "callId", "summary")
_STORED_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "tool_result", "image", "document")
# Where frameworks note a reply's model and usage. Haystack has `meta`, and Strands `metadata`.
_NOTES = ("response_metadata", "meta", "metadata", "provider_data")
_SETTINGS = ("thinking", "context_management", "cache_control")


@dataclass(slots=True)
class Turn:
    """One logged message. The fields from `model` on matter only for a reply."""

    role: str
    blocks: list[Block]
    line: int = 0
    joins: bool = False  # It may be one of several pieces of a message.
    restarts: bool = False  # It opens a history that replaces the one so far.
    model: str | None = None
    id: str | None = None
    time: float | None = None
    usage: Any = None
    response: dict[str, Any] | None = None  # Anthropic's own, where the log has it.
    sampled: bool = True  # False for a reply that was put into the history and not asked for.


def is_message(value: Any) -> bool:
    """Say whether `value` is a chat message in any dialect."""
    if not isinstance(value, dict):
        return False
    role, fields = _opened(value)
    return role is not None and any(key in fields for key in _PAYLOAD)


def is_foreign(messages: list[Any]) -> bool:
    """Say whether these messages show any dialect but the Messages API's."""
    if len(messages) > 1 and dig(messages[0], "role") == "system":
        return True
    for message in objects(messages):
        if message.get("role") not in ROLES:
            if is_message(message):
                return True
        elif (
            first(message, *_CALL_LISTS)
            or message.get("function_call")
            or message.keys() & {"parts", "blocks"}
        ):
            return True
        for part in objects(message.get("content")):
            kind = part.get("type")
            if string(kind) in FOREIGN_TYPES or (kind is None and len(part) == 1):
                return True
    return False


def _opened(raw: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Return a message's role and its fields, out of any of LangChain's wrappers."""
    label, fields = raw.get("role"), raw
    if label is None:
        if "lc" in raw and isinstance(raw.get("id"), list) and raw["id"]:
            label, fields = raw["id"][-1], mapping(raw.get("kwargs"))
        else:
            label, fields = first(raw, "type", "from"), mapping(raw.get("data")) or raw
        label = fields.get("role") or label
    label = (string(label) or "").lower().removesuffix("chunk").removesuffix("message")
    return _ROLES.get(label) or _ITEMS.get(label), fields


def turn_of(source: Source, line: int, raw: Any) -> Turn | None:
    """Convert one message. None, with a warning, if it is no message."""
    role, fields = _opened(mapping(raw))
    if role is None:
        source.skip(line, "a message whose role is missing or unknown")
        return None
    is_item = "role" not in fields and string(fields.get("type")) in _ITEMS
    if is_item:
        blocks = blocks_of(fields)
    elif role == "tool":
        blocks = _results(fields)
    else:
        blocks = blocks_of(_unquoted(first(fields, *_CONTENT)))
        if role == "assistant":
            blocks = _with_calls(blocks, fields)
    if blocks and fields.get("cache_control"):
        blocks[-1] = {**blocks[-1], "cache_control": fields["cache_control"]}
    turn = Turn("user" if role == "tool" else role, sound_blocks(source, line, blocks), line)
    turn.joins = is_item or role == "tool" or fields.get("role") == "tool-call"  # The last is smolagents'.
    if role == "assistant":
        _describe_reply(turn, fields)
    return turn


def _unquoted(content: Any) -> Any:
    """Parse a list of blocks that was stored as JSON text, as a database's column holds it."""
    if not isinstance(content, str) or not content.startswith("[{"):
        return content
    parts = decoded(content)
    is_blocks = isinstance(parts, list) and all(
        dig(part, "type") in _STORED_BLOCKS and not block_fault(part) for part in parts
    )
    return parts if is_blocks else content


def _results(fields: dict[str, Any]) -> list[Block]:
    content = first(fields, *_CONTENT)
    call = first(fields, "tool_call_id", "tool_call_ids", "tool_use_id", "toolCallId", "call_id")
    call = call or dig(fields, "additional_kwargs", "tool_call_id")  # LlamaIndex
    parts = blocks_of(objects(content))
    if any(part["type"] == "tool_result" for part in parts):
        return parts
    error = string(dig(fields, "error", "message"))  # Inspect sends it in place of the content.
    failed = bool(error or fields.get("is_error")) or fields.get("status") == "error"
    return [
        result_block(call[0] if call and isinstance(call, list) else call, error or content, failed=failed)
    ]


def _with_calls(blocks: list[Block], fields: dict[str, Any]) -> list[Block]:
    """Add what a reply keeps beside its content. LangChain has a call in up to three places."""
    extra = mapping(fields.get("additional_kwargs"))
    listed = objects(decoded(first(fields, *_CALL_LISTS))) + objects(fields.get("invalid_tool_calls"))
    listed = listed or objects(decoded(extra.get("tool_calls"))) or objects([fields.get("function_call")])
    calls = [call_block(call) for call in listed]
    by_id = {call["id"]: call for call in calls if call["id"]}
    if by_id:  # A streamed block can lack the input that the list has.
        inline = {
            string(block.get("id")) for block in blocks if block["type"] in ("tool_use", "server_tool_use")
        }
        calls = [call for call in calls if call["id"] not in inline]
        blocks = [
            by_id.get(string(block.get("id")), block)
            if block["type"] == "tool_use" and not block.get("input")
            else block
            for block in blocks
        ]
    return [*blocks_of(objects(fields.get("thinking_blocks"))), *blocks, *calls]


def _describe_reply(turn: Turn, fields: dict[str, Any]) -> None:
    notes = (dig(fields, "extra", "response"), *map(fields.get, _NOTES))  # The first is mini-swe-agent's.
    about = next(filter(None, map(mapping, notes)), {})
    holder = about if isinstance(about.get("usage"), dict) else fields
    turn.response = {**holder, "content": turn.blocks}
    turn.usage = holder.get("usage") or fields.get("usage_metadata") or about.get("token_usage")
    if fields.get("usage_metadata") and dig(turn.usage, "input_tokens") is None:
        turn.usage = fields["usage_metadata"]
    named = first(about, "model", "model_name", "model_id") or fields.get("model")
    turn.model = string(named) or string(dig(fields, "additional_kwargs", "model"))  # LangChain.js, streamed
    turn.id = string(about.get("id")) or (string(fields.get("id")) if turn.usage else None)
    stamp = first(fields, "timestamp", "created_at", "time") or dig(fields, "extra", "timestamp")
    turn.time = logged_time(about.get("created") or stamp)


class CallIds:
    """Gives ids to the calls and results of a dialect that pairs them by order."""

    def __init__(self) -> None:
        self._made = 0
        self._open: dict[str, None] = {}

    def fill(self, turn: Turn) -> Turn:
        if turn.role == "assistant" and not turn.joins:
            self._open.clear()
        for index, block in enumerate(turn.blocks):
            if block["type"] == "tool_use":
                if not block["id"]:
                    self._made += 1
                    block = turn.blocks[index] = {**block, "id": f"unnamed_call_{self._made}"}
                self._open[block["id"]] = None
            elif block["type"] == "tool_result":
                if not block["tool_use_id"] and self._open:
                    block = turn.blocks[index] = {**block, "tool_use_id": next(iter(self._open))}
                self._open.pop(block["tool_use_id"], None)
        return turn


def turns_of(source: Source, records: Iterable[tuple[int, Any]]) -> Iterator[Turn]:
    """Convert numbered messages, leaving out what is no message."""
    return filter(None, (turn_of(source, line, step) for line, raw in records for step in steps_of(raw)))


def settings_of(holder: dict[str, Any], system: Iterable[Block] = ()) -> dict[str, Any]:
    """Return the parts of a request body, other than messages, that `holder` and leading `system` give."""
    prompt = first(holder, "system", "system_prompt", "instructions", "systemInstruction")
    given = (
        blocks_of(dig(prompt, "parts") or prompt)
        if isinstance(prompt, str | list) or dig(prompt, "parts")
        else []
    )
    body = {key: holder[key] for key in _SETTINGS if isinstance(holder.get(key), dict)}
    blocks = [block for block in (*given, *system) if block["type"] == "text" and text_of([block])]
    tools = tools_of(first(holder, "tools", "functions") or dig(holder, "toolConfig", "tools"))
    return body | ({"system": blocks} if blocks else {}) | ({"tools": tools} if tools else {})


class _History:
    """The messages of one request, converted, which the next request of its thread can extend."""

    def __init__(self) -> None:
        self.raw: list[Any] = []
        self.system: list[Block] = []
        self.messages: list[Message] = []
        self._ids = CallIds()
        self._joins = False

    def extend(self, source: Source, line: int, raw: list[Any]) -> None:
        for turn in map(self._ids.fill, turns_of(source, ((line, item) for item in raw[len(self.raw) :]))):
            if turn.role == "system" and not self.messages:
                self.system += turn.blocks
            elif (turn.joins or self._joins) and self.messages and self.messages[-1]["role"] == turn.role:
                self.messages[-1] = {"role": turn.role, "content": self.messages[-1]["content"] + turn.blocks}
            elif turn.blocks:
                self.messages.append({"role": turn.role, "content": turn.blocks})
            self._joins = turn.joins
        self.raw = raw


class Bodies:
    """Converts the requests of one log, doing again nothing that a recent request had."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._recent: deque[_History] = deque(maxlen=8)

    def convert(self, line: int, messages: list[Any], holder: dict[str, Any]) -> dict[str, Any]:
        """Return a Messages-API body for `messages`, with the settings that `holder` has."""
        history = next((old for old in self._recent if messages[: len(old.raw)] == old.raw), None)
        if history is None:
            history = _History()
        else:
            self._recent.remove(history)
        history.extend(self._source, line, messages)
        self._recent.appendleft(history)
        body = settings_of(holder, history.system)
        return {**body, "model": string(holder.get("model")), "messages": list(history.messages)}
