"""Turn a session log, whose entries form a tree, into threads.

A reader says what each entry is and which one it follows. This module works out what every request
sent: it gathers parallel results, which hang off different entries, and gives each branch a thread.
Entries refer to one another by index, so that no chain is walked or freed by recursion.
"""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import limits
from ctxsim.transcripts.model import UNSEEN, Message, Request, Thread
from ctxsim.transcripts.source import Source

Block = dict[str, Any]
# "assistant" is a response, or text that the client wrote as one. At a "boundary" the history starts
# anew, and at "cleared" the client emptied old results. An "unsent" entry only carries the chain.
Role = Literal["user", "assistant", "boundary", "cleared", "unsent"]

NONE = -1
_CLOCK_SLACK_SECONDS = 60


class Reply(msgspec.Struct, eq=False):
    """One response, however many entries hold it."""

    line: int
    request: Request  # `start` and `end` are filled in here, and `time` if the reader has none.
    blocks: list[Block]
    arrived: float | None = None
    subagent: bool = False


class Entry(msgspec.Struct, gc=False):
    line: int
    role: Role = "unsent"
    blocks: list[Block] = []  # For part of a reply, only those that no earlier entry had.
    time: float | None = None
    parent: int = NONE
    reply: Reply | None = None
    kept: tuple[int, ...] = ()  # Earlier entries that are sent again after this one, which is a summary.
    follows_gap: bool = False  # History before this entry is missing from the log.


class _Turn(msgspec.Struct, eq=False):
    """A reply in the tree of replies, with what came back to it."""

    reply: Reply
    parent: int  # The turn before it.
    link: int  # The last entry that matters between that turn and this one.
    clock: float | None  # The latest time between the two.
    closed_at: int  # The last entry that brought a block or a result of this turn.
    results: dict[str, Block | None]  # In the order of the calls.
    answered: float | None = None
    # User entries, besides results, that were logged while its calls were being answered. They are sent
    # with the results even where no chain leads to them.
    asides: list[int] = []


def build_threads(source: Source, entries: list[Entry]) -> list[Thread]:
    """Return a thread for each root's final path and one for each branch that was left."""
    tree = _Tree(source, entries)
    inner = {turn.parent for turn in tree.turns}
    roots: list[int] = []
    leaves: dict[int, list[int]] = {}
    for index, turn in enumerate(tree.turns):
        roots.append(index if turn.parent == NONE else roots[turn.parent])
        if index not in inner:
            leaves.setdefault(roots[index], []).append(index)
    layout = _Layout(source, tree)
    ordered = sorted(leaves, key=lambda root: (tree.turns[root].reply.subagent, root))
    return [layout.thread_to(leaf) for root in ordered for leaf in (leaves[root][-1], *leaves[root][:-1])]


def _parents_first(source: Source, entries: list[Entry]) -> Iterator[int]:
    """Yield indices in file order, but a parent before its child. A loop is cut at its first line."""
    done = [False] * len(entries) + [True]  # The last is for NONE.
    for index, entry in enumerate(entries):
        if done[index]:
            continue
        if done[entry.parent]:
            done[index] = True
            yield index
            continue
        chain, loop = _ancestors(entries, index, done)
        if loop:
            first = entries[min(loop)]
            source.warn(
                first.line, "the parents of this line form a loop, so its history is taken as missing"
            )
            first.parent, first.follows_gap = NONE, True
            chain, _ = _ancestors(entries, index, done)
        for ancestor in reversed(chain):
            done[ancestor] = True
            yield ancestor


def _ancestors(entries: list[Entry], index: int, done: list[bool]) -> tuple[list[int], list[int]]:
    """Return the entries from `index` up that are not done, and those of them that form a loop."""
    chain: dict[int, int] = {}
    while not done[index] and index not in chain:
        chain[index] = len(chain)
        index = entries[index].parent
    return list(chain), list(chain)[chain.get(index, len(chain)) :]


def _later(first: float | None, second: float | None) -> float | None:
    return second if first is None or (second is not None and second > first) else first


class _Tree:
    """The turns of a log, and for each entry the way back to the turn that it follows."""

    def __init__(self, source: Source, entries: list[Entry]) -> None:
        self.source = source
        self.entries = entries
        self.turns: list[_Turn] = []
        self.turn_of: dict[Reply, int] = {}
        self.callers: dict[str, int] = {}
        self.previous = [NONE] * len(entries)  # The entry that matters before each, back to a turn.
        self._place_entries()

    def _place_entries(self) -> None:
        # For each entry: the turn that it follows, the last entry that matters, the latest time since
        # that turn, and the time of a boundary since that turn.
        states: dict[int, tuple[int, int, float | None, float | None]] = {NONE: (NONE, NONE, None, None)}
        answers: list[tuple[int, int]] = []
        for index in _parents_first(self.source, self.entries):
            entry = self.entries[index]
            turn, link, clock, boundary = states[entry.parent]
            if entry.reply and not self._is_kept_copy(entry.reply, boundary):
                states[index] = (self._join(index, entry.reply, turn, link, clock), NONE, None, None)
                continue
            if entry.role != "unsent" or entry.follows_gap:
                self.previous[index], link = link, index
            if entry.role == "user":
                answers.append((index, turn))
            elif entry.role == "boundary":
                boundary = entry.time
            states[index] = (turn, link, _later(clock, entry.time), boundary)
        for index, turn in answers:
            self._collect(index, turn)
        for done in self.turns:
            done.asides = [index for index in done.asides if index < done.closed_at]

    def _is_kept_copy(self, reply: Reply, boundary: float | None) -> bool:
        """Say whether an old reply is written again after a summary, as part of the new history."""
        return boundary is not None and reply in self.turn_of and (reply.arrived or boundary) < boundary

    def _join(self, index: int, reply: Reply, parent: int, link: int, clock: float | None) -> int:
        number = self.turn_of.setdefault(reply, len(self.turns))
        entry = self.entries[index]
        if number == len(self.turns):
            if entry.follows_gap:
                link = index
            calls = [block["id"] for block in reply.blocks if block["type"] == "tool_use"]
            self.turns.append(_Turn(reply, parent, link, clock, index, dict.fromkeys(calls)))
            for call in calls:
                if self.callers.setdefault(call, number) != number:
                    self.source.warn(entry.line, f"the tool call id {call[:80]!r} was used before")
        elif entry.blocks:
            self.turns[number].closed_at = max(index, self.turns[number].closed_at)
        return number

    def _collect(self, index: int, number: int) -> None:
        """Give a user entry's results to the turns that asked for them."""
        entry = self.entries[index]
        near = self.turns[number] if number != NONE else None
        only_results = True
        for block in entry.blocks:
            if block["type"] != "tool_result":
                only_results = False
                continue
            call = block["tool_use_id"]
            if call not in self.callers:
                self.source.warn(
                    entry.line,
                    f"the result for {call[:80]!r} has no tool call in the log. "
                    "The API rejects such a request; it is replayed as it is",
                )
                only_results = False
                continue
            turn = near if near and call in near.results else self.turns[self.callers[call]]
            if turn.results[call] is None:
                turn.results[call] = block
                turn.answered = _later(turn.answered, entry.time)
                if turn is near:
                    turn.closed_at = max(index, turn.closed_at)
        if near and not only_results:
            near.asides.append(index)

    def between(self, turn: _Turn) -> list[int]:
        """The entries that were added between a turn's parent and its request."""
        chain, index = [], turn.link
        while index != NONE:
            chain.append(index)
            index = self.previous[index]
        chain.reverse()
        if turn.parent == NONE or not (parent := self.turns[turn.parent]).asides:
            return chain
        on_chain = set(chain)
        return [index for index in parent.asides if index not in on_chain] + chain


class _Layout:
    """Lays turns out as threads, so that each is built once and branches share it."""

    def __init__(self, source: Source, tree: _Tree) -> None:
        self.source = source
        self.tree = tree
        # For each turn: its thread, the thread's requests as unbilled copies, and its request's index.
        self.placed: dict[int, tuple[Thread, list[Request], int]] = {}
        self.repeated = 0

    def thread_to(self, leaf: int) -> Thread:
        path, number = [], leaf
        while number != NONE and number not in self.placed:
            path.append(number)
            number = self.tree.turns[number].parent
        if number == NONE:
            subagent = self.tree.turns[leaf].reply.subagent
            thread = Thread(self.source.name, [], [], "subagent" if subagent else "main")
        else:
            thread = self._branch_from(number)
        copies = thread.requests.copy()
        for number in reversed(path):
            self.placed[number] = (thread, copies, len(thread.requests))
            self._add_turn(thread, self.tree.turns[number])
        return thread

    def _branch_from(self, number: int) -> Thread:
        trunk, copies, position = self.placed[number]
        self.repeated += position + 1
        if self.repeated > limits.MAX_REPEATED_REQUESTS:
            cause = f"its branches repeat over {limits.MAX_REPEATED_REQUESTS:,} requests, which is the limit"
            raise TranscriptError(self.source.name, cause, "Split the log.")
        copies += [replace(request, billed=False) for request in trunk.requests[len(copies) : position + 1]]
        end = trunk.requests[position].end + bool(self.tree.turns[number].reply.blocks)
        return Thread(
            trunk.source, trunk.messages[:end], copies[: position + 1], "branch", trunk.starts_midway
        )

    def _add_turn(self, thread: Thread, turn: _Turn) -> None:
        request = turn.reply.request
        parent = self.tree.turns[turn.parent] if turn.parent != NONE else None
        before = thread.requests[-1] if parent else None
        request.start = before.start if before else 0
        self._add_lead(thread, request, parent, self.tree.between(turn))
        request.end = len(thread.messages)
        if request.time is None:
            ready = _later(turn.clock, parent.answered if parent else None)
            request.time = min((t for t in (ready, turn.reply.arrived) if t is not None), default=None)
        if before and before.time and request.time and request.time < before.time - _CLOCK_SLACK_SECONDS:
            self.source.warn(turn.reply.line, "the clock runs backwards, so cache expiry here is a guess")
        thread.requests.append(request)
        if turn.reply.blocks:
            thread.messages.append({"role": "assistant", "content": turn.reply.blocks})

    def _add_lead(self, thread: Thread, request: Request, parent: _Turn | None, between: list[int]) -> None:
        """Add the messages from the last reply up to this request."""
        entries = [self.tree.entries[index] for index in between]
        lead: list[Message] = []
        kept: set[Reply] = set()
        if parent:
            _extend(lead, "user", _results(parent, entries))
        for entry in entries:
            if entry.follows_gap and not parent:
                thread.starts_midway = True
            if entry.role == "cleared":
                request.client_cleared = True
            elif entry.role == "boundary":
                thread.messages += lead if parent else []
                request.start, lead, kept = len(thread.messages), [], set()
            for part in (entry, *(self.tree.entries[index] for index in entry.kept)):
                if not (part.reply and part.reply.request is request):
                    self._add_entry(lead, part, kept)
        if len(thread.messages) == request.start and not (lead and lead[0]["role"] == "user"):
            lead.insert(
                0, {"role": "user", "content": [{"type": UNSEEN, "tokens": 0}]}
            )  # The unlogged prompt.
        thread.messages += lead

    def _add_entry(self, lead: list[Message], entry: Entry, kept: set[Reply]) -> None:
        if entry.reply is None:
            callers = self.tree.callers
            blocks = [
                b for b in entry.blocks if b["type"] != "tool_result" or b["tool_use_id"] not in callers
            ]
            _extend(lead, "assistant" if entry.role == "assistant" else "user", blocks)
        elif entry.reply not in kept:
            kept.add(entry.reply)
            _extend(lead, "assistant", entry.reply.blocks)
            _extend(lead, "user", _results(self.tree.turns[self.tree.turn_of[entry.reply]], []))


def _results(turn: _Turn, chain: list[Entry]) -> list[Block]:
    """A turn's results. Where two branches answered one call differently, each has its own."""
    results = turn.results.copy()
    for entry in chain:
        for block in entry.blocks:
            if block["type"] == "tool_result" and block["tool_use_id"] in results:
                results[block["tool_use_id"]] = block
    return [block for block in results.values() if block]


def _extend(lead: list[Message], role: str, blocks: list[Block]) -> None:
    if not blocks:
        return
    if lead and lead[-1]["role"] == role:
        lead[-1]["content"] += blocks
    else:
        lead.append({"role": role, "content": blocks.copy()})
