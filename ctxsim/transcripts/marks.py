"""Find the `cache_control` marks in messages, and work out where earlier requests had theirs."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.model import Breakpoint, Message, Ttl

MAX_MARKS = 4  # The API takes no more in one request.


def marks_in(message: Message) -> Iterator[tuple[int, Ttl]]:
    """Yield the index and TTL of each marked block. A mark inside a result counts for the result."""
    for index, block in enumerate(message["content"]):
        mark = block.get("cache_control")
        if mark is None and block["type"] == "tool_result" and isinstance(block.get("content"), list):
            mark = next(filter(None, (part.get("cache_control") for part in block["content"])), None)
        if isinstance(mark, dict):
            yield index, "1h" if mark.get("ttl") == "1h" else "5m"


def takes_a_mark(block: dict[str, Any]) -> bool:
    """Cache rule 2: thinking and empty text cannot carry a breakpoint."""
    return block.get("type") not in ("thinking", "redacted_thinking") and block.get("text") != ""


def unmarked(value: Any) -> Any:
    """Return a message or a block without its marks, or those of the blocks in it."""
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if key != "cache_control"}
    if isinstance(kept.get("content"), list):
        kept["content"] = list(map(unmarked, kept["content"]))
    return kept


def marks_along(messages: list[Message], ends: list[int]) -> list[tuple[Breakpoint, ...]]:
    """Give each request, ending at `ends`, the marks that it would have had, from those in `messages`.

    Clients move their marks to the newest turns, so a mark on the last two turns, or on an unbroken run
    of turns up to them, rolls along. One further back, or on the opening turn, stays at its place.
    """
    marks = [
        Breakpoint(index, block, ttl)
        for index, message in enumerate(messages)
        for block, ttl in marks_in(message)
    ]
    if not marks:
        return [()] * len(ends)
    last = len(ends) - 1
    turns = [min(bisect_right(ends, mark.message), last) for mark in marks]
    marked = set(turns)
    first_rolling = last - 1
    while first_rolling in marked and first_rolling - 1 in marked:
        first_rolling -= 1
    # A history that was marked turn by turn and never cleaned up has more marks than were ever sent.
    kept = list(zip(marks, turns, strict=True))[-MAX_MARKS:]
    along = []
    for request, end in enumerate(ends):
        placed: dict[tuple[int, int], Breakpoint] = {}
        for mark, turn in kept:
            if turn >= max(first_rolling, 1):
                moved = _rolled(messages, ends, mark, turn, turn - (last - request))
            else:
                moved = mark if mark.message < end else None
            if moved:
                placed.setdefault((moved.message, moved.block), moved)
        along.append(tuple(placed[place] for place in sorted(placed)))
    return along


def _rolled(
    messages: list[Message], ends: list[int], mark: Breakpoint, turn: int, to: int
) -> Breakpoint | None:
    """Move a mark to the same distance from the end of an earlier turn."""
    if to < 0:
        return None
    index = max(ends[to] - max(ends[turn] - mark.message, 1), ends[to - 1] if to else 0)
    blocks = len(messages[index]["content"])
    from_end = len(messages[mark.message]["content"]) - mark.block
    return Breakpoint(index, max(blocks - from_end, 0), mark.ttl) if blocks else None
