"""Find the calls that go back to an earlier result: the same call again, or the same file or URL.

This depends on no config. `loss` decides whether the result was still there.
"""

from typing import NamedTuple

import numpy as np

from ctxsim.trace.layout import Ints, Layout
from ctxsim.trace.model import Kind


class Revisits(NamedTuple):
    """One item for each call that goes back to a result, sorted by result and then by time."""

    use: Ints  # The earlier result, as an index into `layout.uses`.
    row: Ints  # The billed request whose reply makes the call.
    repeated_calls: int  # How many of the calls repeat an earlier one exactly.


def find_revisits(layout: Layout) -> Revisits:
    """Return the revisits of `layout`, which remembers them."""
    if "revisits" not in layout.memo:
        layout.memo["revisits"] = _find(layout)
    found: Revisits = layout.memo["revisits"]
    return found


def _find(layout: Layout) -> Revisits:
    trace, blocks = layout.trace, layout.trace.blocks
    results, tools = layout.uses.result.tolist(), layout.uses.tool.tolist()
    sizes = layout.tokens[layout.uses.result].tolist()
    by_call: dict[int, int] = {}
    by_target: dict[int, int] = {}
    pairs: set[tuple[int, int]] = set()
    use = repeated = 0
    for row in np.flatnonzero(layout.billed).tolist():
        end, reply = int(layout.end[row]), trace.calls[layout.call[row]].end
        while use < len(results) and results[use] < end:
            call = results[use] - blocks.call_offset[results[use]]
            if same := blocks.same_call[call]:
                by_call[same] = use
            if target := blocks.same_target[call]:
                # The short receipt of an edit does not stand in for the file that was read.
                held = by_target.setdefault(target, use)
                if tools[held] == tools[use] or sizes[held] <= sizes[use]:
                    by_target[target] = use
            use += 1
        retried = row + 1 < len(layout.end) and layout.end[row + 1] == end
        if retried or trace.roles[reply : reply + 1] != "a":
            continue
        for call in range(end, trace.offsets[reply + 1]):
            if blocks.kind[call] == Kind.CALL:
                repeated += blocks.same_call[call] in by_call
                earlier = by_call.get(blocks.same_call[call], by_target.get(blocks.same_target[call]))
                if earlier is not None:
                    pairs.add((earlier, row))
    uses, rows = np.array(sorted(pairs), np.intp).reshape(-1, 2).T
    return Revisits(uses, rows, repeated)
