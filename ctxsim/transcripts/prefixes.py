"""A tree of the histories that a log's requests sent, in which equal prefixes are stored once."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from ctxsim.transcripts.marks import marks_in
from ctxsim.transcripts.messages import Block, read_message, text_block, text_of
from ctxsim.transcripts.model import Breakpoint, Message

_PLACEHOLDER = 200  # Characters. A client's placeholder can be longer than the result that it replaces.
_TAIL = 8  # Messages. From one request to the next, clients mostly change only the last few.


@dataclass(eq=False, slots=True)
class Node:
    """A message as it was first sent, standing for the history that ends with it."""

    message: Message
    parent: Node | None = field(repr=False)
    depth: int
    line: int
    children: dict[Hashable, Node] = field(default_factory=dict, repr=False)
    newest: Node | None = field(default=None, repr=False)
    ends_request: bool = False
    reply: Hashable = None  # The gist of the latest reply to it.


class Path(NamedTuple):
    """Where one request's history lies in the tree. The next one placed takes over `nodes`."""

    raw: list[Any]
    nodes: list[Node]
    marks: tuple[Breakpoint, ...]
    reworded: bool = False  # It is the first to send some earlier message in another form,
    cleared: bool = False  # and in that form a tool result is mostly gone.


def frozen(value: Any) -> Hashable:
    """Return a key for JSON data that ignores key order, null fields and cache marks."""
    if isinstance(value, dict):
        return frozenset(
            [
                (key, frozen(item))
                for key, item in value.items()
                if item is not None and key != "cache_control"
            ]
        )
    if isinstance(value, list):
        return tuple([frozen(item) for item in value])
    return value if isinstance(value, str | int | float) else repr(value)


def message_key(role: str, blocks: list[Block]) -> Hashable:
    """Return a key that is equal for all spellings of one message."""
    return (role, *[frozen(_spelled_out(block)) for block in blocks])


def gist(blocks: list[Block]) -> Hashable:
    """Return what survives of a reply however a client resends it: its call ids, or else its words."""
    calls = tuple(block["id"] for block in blocks if block["type"] == "tool_use")
    return calls or "".join(text_of(blocks).split())


class PrefixTree:
    """Places histories one after another. Each costs time for what the last one like it did not hold."""

    def __init__(self) -> None:
        self._root = Node({}, None, 0, 0)
        self._last: dict[Hashable, Path] = {}  # By opening message.
        self._seen: dict[int, tuple[Any, Message, Hashable]] = {}  # By id, keeping the object alive.

    def place(self, raw: list[Any], line: int, place: str) -> Path:
        """Add a request's `messages`, which are not empty. Raises `TranscriptError` if one is malformed."""
        opening = self._read(raw[0], 0, place)[1]
        last = self._last.get(opening) or Path([], [], ())
        same = _in_common(raw, last.raw)
        rest = [self._read(raw[index], index, place) for index in range(same, len(raw))]
        nodes = last.nodes
        del nodes[same:]
        reworded = self._follow(nodes, rest)
        cleared = False
        for index in reworded:
            message, key = rest[index - same]
            (nodes[index].parent or self._root).children[key] = nodes[index]
            cleared = cleared or _lost_results(nodes[index].message, message)
        for message, key in rest[len(nodes) - same :]:
            parent = nodes[-1] if nodes else self._root
            parent.newest = parent.children[key] = Node(message, parent, parent.depth + 1, line)
            nodes.append(parent.newest)
        nodes[-1].ends_request = True
        marks = [mark for mark in last.marks if mark.message < same]
        for index, (message, _) in enumerate(rest, same):
            blocks = len(nodes[index].message["content"])
            marks += [Breakpoint(index, min(at, blocks - 1), ttl) for at, ttl in marks_in(message) if blocks]
        path = self._last[opening] = Path(raw, nodes, tuple(marks), bool(reworded), cleared)
        return path

    def _read(self, raw: Any, index: int, place: str) -> tuple[Message, Hashable]:
        if id(raw) not in self._seen:
            message = read_message(raw, index, place)
            self._seen[id(raw)] = raw, message, message_key(message["role"], message["content"])
        return self._seen[id(raw)][1:]

    def _follow(self, nodes: list[Node], rest: list[tuple[Message, Hashable]]) -> list[int]:
        """Extend `nodes` along known messages, and return the indices of those that match only loosely.

        A loose match stands only within the history of an earlier request that this one goes on from.
        """
        loose: list[int] = []
        vouched = 0
        for offset, (message, key) in enumerate(rest):
            parent = nodes[-1] if nodes else self._root
            node = parent.children.get(key)
            if node is None:
                node = parent.newest
                if node is None or offset + 1 == len(rest) or not _alike(node, message, rest[offset + 1][0]):
                    break
                loose.append(len(nodes))
            nodes.append(node)
            if node.ends_request:
                vouched = len(loose)
        if vouched < len(loose):
            del nodes[loose[vouched] :]
        return loose[:vouched]


def _in_common(new: list[Any], old: list[Any]) -> int:
    """Return how many messages both begin with. Lists, unlike dicts, skip what is the same object."""
    shorter = min(len(new), len(old))
    usual = max(shorter - _TAIL, 0)
    start = usual if new[:usual] == old[:usual] else 0
    return next(compress(count(start), map(ne, new[start:], old[start:], strict=False)), shorter)


def _spelled_out(block: Block) -> Block:
    if block["type"] != "tool_result":
        return block
    content = block.get("content")
    blocks = [text_block(content)] if isinstance(content, str) else content
    return {**block, "content": blocks, "is_error": block.get("is_error") or None}


def _alike(node: Node, message: Message, following: Message) -> bool:
    """Say whether `message` is the client's later edit of the node's: thinking or results cut, say."""
    first = node.message
    if first["role"] != message["role"]:
        return False
    if first["role"] == "assistant":
        return gist(first["content"]) == gist(message["content"])
    before, after = _result_sizes(first), _result_sizes(message)
    if before or after:
        return before.keys() == after.keys() and sum(after.values()) <= max(
            sum(before.values()), _PLACEHOLDER
        )
    return isinstance(node.reply, tuple) and node.reply == gist(following["content"])


def _result_sizes(message: Message) -> dict[str, int]:
    results = (_spelled_out(block) for block in message["content"] if block["type"] == "tool_result")
    return {
        result["tool_use_id"]: sum(len(text_of([part]) or str(part)) for part in result["content"] or ())
        for result in results
    }


def _lost_results(first: Message, later: Message) -> bool:
    sizes = _result_sizes(later)
    return any(2 * sizes[call] < size for call, size in _result_sizes(first).items())
