"""The record at which transcripts and the engine meet: one unbroken context, unedited, as arrays.

A *row* is a stop (T2): a point at which a request was or would have been sent. A *position* is a
number of blocks from the start of the thread.

History can shrink for reasons that no config caused. So that a token is never saved twice, block
sizes are stored divided by the `scale` in force when they arrived: a stored size times a row's
`scale` is that block's size in that row. Where nothing shrinks, the scale is 1 and all is exact.
"""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctxsim.models import Model
from ctxsim.trace.model import Trace
from ctxsim.transcripts.model import Usage

Ints = NDArray[np.intp]
Floats = NDArray[np.float64]  # Token counts too: whole numbers are exact in a float, in any order of adding.
Bools = NDArray[np.bool_]


class Mark(msgspec.Struct, frozen=True, gc=False):
    """A cache breakpoint. `place` is a position, or in tools and system a number for the content."""

    place: int
    tokens: float  # The unedited prefix up to it.
    hour: bool


class Read(msgspec.Struct, frozen=True, gc=False):
    """A recorded cache read: the entry that row `row` wrote plus `tokens`, or with row -1 just `tokens`."""

    row: int
    tokens: float
    after_edit: bool  # A recorded edit explains a miss here, so the miss goes when the edit is undone.
    after_what_if: bool  # Likewise, the log lacked an entry that the scenario has just written.
    rewrote: bool  # It wrote more than its new blocks.
    other_ttl: bool = False  # The log's TTL was not the scenario's, so a pause may end differently.


class Caching(msgspec.Struct, gc=False):
    """What one request asks of the cache, and what the log says it got."""

    prefix: int  # See `Setup.prefix`.
    seconds: float | None
    min_tokens: float  # Cache rule 5.
    head_marks: list[Mark]
    marks: list[Mark]
    read: Read | None = None


class Uses(msgspec.Struct):
    """The completed tool uses, in the order of their results."""

    result: Ints  # The result's block.
    call: Ints
    tool: Ints
    flags: Ints


class Thoughts(msgspec.Struct):
    """The thinking blocks."""

    block: Ints
    turn: Ints  # H2


class LaterPasses(msgspec.Struct, frozen=True):
    """What is billed beside the prompt, around server tools."""

    prompt: float  # The first pass, as it was recorded.
    again: Usage  # That prompt, sent again. It changes with the scenario.
    added: Usage  # The tools' calls and results.


class Layout(msgspec.Struct, dict=True):
    """A thread from its start, or from a compaction by the client, up to the next one."""

    trace: Trace
    start: int  # The position of its first block.
    # One entry for each block of the trace, at scale 1:
    tokens: Floats
    clearable: Floats
    undone: Bools  # Not in the prompt: it came of a compaction that is undone.
    uses: Uses
    thoughts: Thoughts
    # One entry for each row:
    call: Ints  # An index into `trace.calls`, or -1 where no request was sent.
    billed: Bools
    end: Ints
    turn: Ints
    size: Floats  # The whole unedited prompt.
    base: Floats  # The part of it that a summary keeps: tools, system and the frame.
    unlogged: Floats  # History from before the log: a summary hides it, but no scale applies to it.
    scale: Floats
    tail: Floats  # What stays uncached behind a breakpoint on the last block.
    output: Floats
    dropped_by_default: Ints  # H4: thinking blocks that are gone without any edit.
    window: Floats
    models: list[Model]
    caching: list[Caching | None]
    # Sparse, by row:
    later_passes: dict[int, LaterPasses]
    summaries: dict[int, int]  # The position of a `compaction` block that is honoured from this row on.
    warm_tokens: float  # What was in the cache before the log began, and so is there after a miss.
    assumptions: list[str]

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What the engine has derived from this layout."""
        return {}
