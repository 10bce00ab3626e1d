"""Check Messages-API messages, and build a thread from a log that lists them in order."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from ctxsim.errors import TranscriptError
from ctxsim.transcripts.model import Message, Request, Thread
from ctxsim.transcripts.source import Source

Block = dict[str, Any]

ROLES = ("user", "assistant", "system")

# The fields that counting and clearing need as strings. Unknown block types pass as they are.
_STRING_FIELDS = {
    "text": ("text",),
    "thinking": ("thinking",),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name"),
    "server_tool_use": ("id", "name"),
    "mcp_tool_use": ("id", "name"),
    "tool_result": ("tool_use_id",),
}


def text_block(text: str) -> Block:
    """Return the block that a plain string stands for."""
    return {"type": "text", "text": text}


def text_of(blocks: Iterable[Block]) -> str:
    """Join the text blocks among sound ones."""
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def block_fault(block: Any) -> tuple[str, str] | None:
    """Return the path within a malformed block and what is wrong there, or None if it is sound."""
    if not isinstance(block, dict):
        return "", "a content block must be an object"
    kind = block.get("type")
    if not isinstance(kind, str):
        return ".type", "a content block needs a type"
    for field in _STRING_FIELDS.get(kind, ()):
        if not isinstance(block.get(field), str):
            return f".{field}", f"a {kind} block needs a string here"
    if kind == "tool_result":
        content = block.get("content")
        if isinstance(content, list):
            for index, inner in enumerate(content):
                if fault := block_fault(inner):
                    return f".content.{index}{fault[0]}", fault[1]
        elif content is not None and not isinstance(content, str):
            return ".content", "a result must be a string or a list of blocks"
    elif kind in ("image", "document") and not isinstance(block.get("source"), dict):
        return ".source", f"this {kind} block needs a source object"
    return None


def read_messages(raw: Any, place: str) -> list[Message]:
    """Check the `messages` of one request body. Indices stay as they are and blocks are not copied."""
    if not isinstance(raw, list):
        raise _malformed(place, "messages", "it must be a list of messages")
    return [read_message(message, index, place) for index, message in enumerate(raw)]


def read_message(raw: Any, index: int, place: str) -> Message:
    """Check `messages[index]` of a request body, and spell string content as a text block."""
    if not isinstance(raw, dict):
        raise _malformed(place, f"messages.{index}", "a message must be an object with a role and content")
    role, content = raw.get("role"), raw.get("content")
    if role not in ROLES:
        raise _malformed(place, f"messages.{index}.role", 'it must be "user", "assistant" or "system"')
    if isinstance(content, str):
        return {"role": role, "content": [text_block(content)]}
    if not isinstance(content, list):
        raise _malformed(place, f"messages.{index}.content", "it must be a string or a list of blocks")
    for position, block in enumerate(content):
        if fault := block_fault(block):
            raise _malformed(place, f"messages.{index}.content.{position}{fault[0]}", fault[1])
    return {"role": role, "content": content}


def _malformed(place: str, path: str, cause: str) -> TranscriptError:
    return TranscriptError(place, f"{path}: {cause}", "Write it as the Messages API takes it.")


def sound_blocks(source: Source, line: int, content: Any) -> list[Block]:
    """Return a log's content as a new list of blocks, leaving out malformed ones with a warning."""
    if isinstance(content, str):
        return [text_block(content)] if content else []
    if content is None:
        return []
    blocks = []
    for block in content if isinstance(content, list) else [content]:
        if fault := block_fault(block):
            source.skip(line, f"a malformed block (content{fault[0]}: {fault[1]})")
        else:
            blocks.append(block)
    return blocks


class Conversation:
    """Builds one thread: `add` the messages in order, calling `request` just before each reply."""

    def __init__(
        self,
        source: Source,
        kind: Literal["main", "subagent", "branch"] = "main",
        *,
        starts_midway: bool = False,
    ) -> None:
        self.source = source
        self.thread = Thread(source.name, [], [], kind, starts_midway)
        self.messages = self.thread.messages
        self.requests = self.thread.requests
        self.start = 0
        self._sealed = 0  # Messages before this one have been sent, or are not ours to extend.
        self._calls: set[str] = set()

    def add(self, role: str, content: Any, line: int = 0) -> None:
        """Add a string or blocks, joining them to the last message if they are the rest of its turn."""
        blocks = sound_blocks(self.source, line, content)
        if not blocks:
            return
        if len(self.messages) > self._sealed and self.messages[-1]["role"] == role:
            self.messages[-1]["content"] += blocks
        else:
            self.messages.append({"role": role, "content": blocks})
        self._pair(blocks, line)

    def append(self, message: Message, line: int = 0, *, sealed: bool = True) -> None:
        """Add a checked message as it is, uncopied. Unless it is `sealed`, `add` may extend it."""
        self.messages.append(message)
        if sealed:
            self._sealed = len(self.messages)
        self._pair(message["content"], line)

    def request(self, **fields: Any) -> Request:
        """Record that everything since the last restart was sent. `fields` are those of `Request`."""
        self._sealed = len(self.messages)
        request = Request(self._sealed, self.start, **fields)
        self.requests.append(request)
        return request

    def restart(self) -> None:
        """Begin the history anew. Add the summary next, then any messages that were kept."""
        self.start = self._sealed = len(self.messages)
        self._calls.clear()

    def _pair(self, blocks: Sequence[Block], line: int) -> None:
        for block in blocks:
            kind = block["type"]
            if kind == "tool_use":
                self._calls.add(block["id"])
            elif kind == "tool_result" and block["tool_use_id"] not in self._calls:
                self.source.warn(
                    line,
                    f"message {len(self.messages) - 1} holds a result for {block['tool_use_id'][:80]!r}, "
                    "which has no earlier tool call. The API rejects such a request; it is replayed as it is",
                )
