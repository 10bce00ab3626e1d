"""Stitch a log of separate requests into threads, however they interleave.

Each request is linked to the one that it goes on from. Where several go on from the same one, the
longest line keeps the thread and the others become branches.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import limits
from ctxsim.transcripts.held import HeldThreads
from ctxsim.transcripts.messages import Block, Conversation, sound_blocks, text_of
from ctxsim.transcripts.model import Breakpoint, Recorded, Request, Thread
from ctxsim.transcripts.prefixes import Node, PrefixTree, frozen, gist
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.usage import recorded_in
from ctxsim.transcripts.values import string

_RIVALS = 256  # How many of the latest requests with the same history, or summaries, are considered.
_SUMMARY_PROBE = 200  # Characters of a reply that must come back in a new history's opening.


class Exchange(msgspec.Struct):
    """One call, in Messages-API shape. `wire.decode_response` folds a streamed response."""

    body: dict[str, Any]
    response: dict[str, Any] | None = None
    time: float | None = None
    line: int = 0
    whole: bool = True  # See `Request.whole`.
    recorded: Recorded | None = None  # For usage that is not in `response`.


@dataclass(eq=False, slots=True)
class _Call:
    request: Request  # As if its history opened the thread.
    node: Node
    line: int
    reply: list[Block]
    gist: Hashable
    midway: bool  # The server held history that the log lacks.
    parent: _Call | None = field(default=None, repr=False)
    restarts: bool = False  # Its history replaces the parent's.
    continued: bool = False
    heir: _Call | None = field(default=None, repr=False)
    earlier: int = 0  # How many requests led to it,
    weight: int = 1  # and how many it leads to, itself included.


def stitch(exchanges: Iterable[Exchange], source: Source) -> list[Thread]:
    """Return the threads, in the order of their first requests. `exchanges` come in the order sent."""
    linker = _Linker(source)
    faults = []
    for number, exchange in enumerate(exchanges):
        try:
            if _was_sampled(exchange.response):
                linker.add(exchange)
        except TranscriptError as error:
            faults.append(error)
            source.skip(exchange.line, f"request {number} of the log: {error.cause}")
    if faults and not linker.calls:
        raise faults[0]
    _refuse_shared_list(linker.calls, source)
    linker.link_retries()
    for call in linker.calls:
        call.earlier = call.parent.earlier + 1 if call.parent else 0
    for call in reversed(linker.calls):
        if parent := call.parent:
            parent.weight += call.weight
            if parent.heir is None or call.weight > parent.heir.weight:
                parent.heir = call
    firsts = [call for call in linker.calls if not call.parent or call.parent.heir is not call]
    if sum(call.earlier for call in firsts) > limits.MAX_REPEATED_REQUESTS:
        cause = f"its branches repeat over {limits.MAX_REPEATED_REQUESTS:,} requests, which is the limit"
        raise TranscriptError(source.name, cause, "Split the log.")
    return [_thread(call, source) for call in firsts]


def _refuse_shared_list(calls: list[_Call], source: Source) -> None:
    """An agent that logs its live `messages` list writes the final history into every request."""
    if len(calls) < 3 or any(
        (call.node, call.request.body) != (calls[0].node, calls[0].request.body) for call in calls
    ):
        return
    records = (call.request.recorded for call in calls)
    sizes = [recorded.usage.prompt for recorded in records if recorded and not recorded.summed]
    if sizes and max(sizes) > 1.2 * min(sizes):
        cause = "every request has the same messages, though the recorded sizes differ"
        raise TranscriptError(source.name, cause, "Log a copy of `messages` each time, or use ctxsim.record.")


def _was_sampled(response: dict[str, Any] | None) -> bool:
    """Rule out failed calls and `count_tokens` calls."""
    if response is None or "content" in response or "usage" in response:
        return True
    return not (response.get("error") or response.get("type") == "error" or "input_tokens" in response)


class _Linker:
    """Finds the request that each new one goes on from."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.calls: list[_Call] = []
        self._held = HeldThreads(source)
        self._tree = PrefixTree()
        self._at: dict[Node, list[_Call]] = {}
        self._bodies: dict[Hashable, list[dict[str, Any]]] = {}
        self._compactions: dict[str, _Call] = {}
        self._paused: set[str] = set()  # Summaries that were sent as a last message of their own (C8).
        self._summaries: deque[tuple[str, _Call]] = deque(maxlen=_RIVALS)
        self._answered: set[tuple[str, Node]] = set()
        self._ids: set[str | None] = set()

    def add(self, exchange: Exchange) -> None:
        source, line, response = self.source, exchange.line, exchange.response or {}
        place = source.place(line)
        body, complete = self._held.restore(line, exchange.body, response)
        raw = body.get("messages")
        if not raw or not isinstance(raw, list):
            raise TranscriptError(place, "the request holds no messages")
        if self._paused:
            raw = [half for message in raw for half in self._as_first_sent(message)]
        path = self._tree.place(raw, line, place)
        if path.reworded:
            source.assume(
                "The client resent some earlier messages in another form (results cleared or thinking "
                "dropped, say). They are replayed as first sent."
            )
        model = string(response.get("model")) or string(body.get("model"))
        request = Request(
            len(raw),
            id=string(response.get("id")),
            model=model,
            time=exchange.time,
            recorded=exchange.recorded or recorded_in(source, line, model, response),
            body=self._shared(body),
            whole=exchange.whole and complete,
            breakpoints=path.marks,
            client_cleared=path.cleared,
        )
        content = response.get("content")
        reply = sound_blocks(source, line, content) if isinstance(content, list | str) else []
        call = _Call(request, path.nodes[-1], line, reply, gist(reply), midway=not complete)
        if request.id:
            if (request.id, call.node) in self._answered:  # The same call, logged twice.
                return
            self._answered.add((request.id, call.node))
            if request.id in self._ids:  # Scrubbed or made up, so it cannot tell requests apart.
                request.id = None
            self._ids.add(request.id)
        call.parent = self._extended(path.nodes, request)
        if call.parent is None and call.node not in self._at:
            call.parent = self._summarised(path.nodes)
            call.restarts = call.parent is not None
        if call.parent:
            call.parent.continued = True
        self._remember(call)

    def link_retries(self) -> None:
        """Make a request go on from an identical one whose reply led nowhere."""
        for calls in self._at.values():
            for first, again in pairwise(calls):
                if not first.continued and first.request.body is again.request.body:
                    again.parent, again.restarts = first, False

    def _as_first_sent(self, message: Any) -> list[Any]:
        """Part a paused summary from the reply that the client has since added to its message."""
        match message:
            case {"content": [{"type": "compaction", "content": str(summary)} as block, *reply]}:
                if reply and summary in self._paused:
                    return [message | {"content": [block]}, message | {"content": reply}]
        return [message]

    def _shared(self, whole: dict[str, Any]) -> dict[str, Any] | None:
        body = {key: value for key, value in whole.items() if key != "messages" and value is not None}
        if not body:
            return None
        if self.calls and body == self.calls[-1].request.body:
            return self.calls[-1].request.body
        alike = self._bodies.setdefault(frozen(body), [])
        if body not in alike:
            alike.append(body)
        return alike[alike.index(body)]

    def _extended(self, nodes: list[Node], request: Request) -> _Call | None:
        """Return the request with the longest history that this one extends."""
        for index in range(len(nodes) - 2, -1, -1):
            if rivals := self._at.get(nodes[index]):
                resent = gist(nodes[index + 1].message["content"])
                return max(
                    reversed(rivals[-_RIVALS:]),
                    key=lambda call: (call.gist == resent, call.request.body is request.body),
                )
        return None

    def _summarised(self, nodes: list[Node]) -> _Call | None:
        """Return the request whose reply is the summary that this history opens with."""
        opening = [block for node in nodes[:2] for block in node.message["content"]]
        for summary in _compactions(opening):
            if summary in self._compactions:
                return self._compactions[summary]
        words = " ".join(text_of(nodes[0].message["content"]).split())
        for probe, call in reversed(self._summaries):
            if probe == words or (len(probe) == _SUMMARY_PROBE and probe in words):
                return call
        return None

    def _remember(self, call: _Call) -> None:
        self.calls.append(call)
        self._at.setdefault(call.node, []).append(call)
        call.node.reply = call.gist
        self._compactions.update(dict.fromkeys(_compactions(call.reply), call))
        if len(last := call.node.message["content"]) == 1:
            self._paused.update(_compactions(last))
        if _is_client_summary(call):
            words = " ".join(text_of(call.reply).split())
            if len(words) > _SUMMARY_PROBE:  # Clients unwrap the tag, and drop what comes before it.
                inner = words.partition("<summary>")[2].partition("</summary>")[0].strip()
                words = inner if len(inner) >= _SUMMARY_PROBE else words
            self._summaries.append((words[:_SUMMARY_PROBE], call))


def _is_client_summary(call: _Call) -> bool:
    """Tell a summary of the history from an answer that a grader or the next agent merely quotes."""
    if call.node.depth == 1 or not call.gist or not isinstance(call.gist, str):
        return False
    return "<summary>" in call.gist or "summar" in text_of(call.node.message["content"]).lower()


def _compactions(blocks: list[Block]) -> Iterator[str]:
    """Yield the summaries among `blocks`. A null one is a failed compaction (C9)."""
    for block in blocks:
        if block["type"] == "compaction" and isinstance(block.get("content"), str):
            yield block["content"]


def _thread(first: _Call, source: Source) -> Thread:
    """Lay out the line that begins at `first`, after the unbilled requests that led to it."""
    line = [first]
    while line[-1].parent:
        line.append(line[-1].parent)
    line.reverse()
    unbilled = len(line) - 1
    while line[-1].heir:
        line.append(line[-1].heir)
    talk = Conversation(source, "branch" if unbilled else "main", starts_midway=line[0].midway)
    for number, call in enumerate(line):
        if call.restarts:
            _add_reply(talk, line[number - 1])
            talk.restart()
        added = _last_nodes(call.node, call.node.depth - (len(talk.messages) - talk.start))
        for node in added:
            talk.append(node.message, node.line)
        if added and call.parent and not call.restarts and number >= unbilled:
            _check_summary_was_sent(source, call, call.parent, added, number)
        start = talk.start
        marks = call.request.breakpoints
        if start:
            marks = tuple(Breakpoint(mark.message + start, mark.block, mark.ttl) for mark in marks)
        talk.requests.append(
            replace(
                call.request,
                start=start,
                end=len(talk.messages),
                breakpoints=marks,
                billed=number >= unbilled,
            )
        )
    _add_reply(talk, line[-1])
    return talk.thread


def _last_nodes(node: Node, number: int) -> list[Node]:
    nodes: list[Node] = []
    while len(nodes) < number and node.parent:
        nodes.append(node)
        node = node.parent
    return nodes[::-1]


def _add_reply(talk: Conversation, call: _Call) -> None:
    """Add a reply that no later request resends. The others stand as they were resent."""
    if call.reply:
        talk.append({"role": "assistant", "content": call.reply}, call.line)


def _check_summary_was_sent(
    source: Source, call: _Call, parent: _Call, added: list[Node], number: int
) -> None:
    sent = (summary for node in added for summary in _compactions(node.message["content"]))
    if any(_compactions(parent.reply)) and not any(sent):
        source.warn(
            call.line,
            f"request {number} lacks the compaction block that request {number - 1} returned, so the summary "
            "was paid for and the history did not shrink. Send the whole response content back",
        )
