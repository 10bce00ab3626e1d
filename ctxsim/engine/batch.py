"""Sort configs into batches that the kernel can replay together.

Configs that share exclusions, input clearing and thinking share their prefix sums, so a batch holds
those once, and each threshold as an array with one value per config.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ctxsim.config import Config, Count
from ctxsim.trace.layout import Floats, Ints


class Policy(NamedTuple):
    """What the configs of one batch have in common."""

    clears: bool
    counts_uses: bool  # The trigger counts tool uses, not tokens.
    exclude_tools: tuple[str, ...]
    clear_inputs: bool | tuple[str, ...]
    edits_thinking: bool
    keep_thinking: int | Literal["all"] | None
    compacts: bool
    pauses: bool


class Batch(msgspec.Struct):
    """Configs with one policy. `index` is each one's place in the list that it came from."""

    policy: Policy
    index: Ints
    trigger: Floats
    keep: Ints
    clear_at_least: Floats
    compact_at: Floats

    def part(self, which: slice | Ints) -> Batch:
        """Return some of the configs."""
        policy, *columns = msgspec.structs.astuple(self)
        return Batch(policy, *(column[which] for column in columns))


def batch_configs(configs: Iterable[Config]) -> list[Batch]:
    """Group `configs` by policy."""
    groups: dict[tuple[object, ...], list[tuple[float, ...]]] = {}
    for index, config in enumerate(configs):
        thinking, tools, compact = config.thinking, config.tools, config.compact
        turns = thinking.keep if thinking else None
        shared = (
            thinking is not None,
            turns.value if isinstance(turns, Count) else turns,
            compact is not None,
            compact is not None and compact.pause_after_compaction,
        )
        compact_at = compact.trigger.value if compact else np.inf
        numbers: tuple[float, ...]
        if tools:
            key = (True, tools.trigger.type == "tool_uses", tools.exclude_tools, tools.clear_tool_inputs)
            # T7: without `clear_at_least` there is no gate, even for a pass that frees nothing.
            at_least = tools.clear_at_least.value if tools.clear_at_least else -np.inf
            numbers = (index, tools.trigger.value, tools.keep.value, at_least, compact_at)
        else:
            key, numbers = (False, False, (), False), (index, np.inf, 0, 0, compact_at)
        groups.setdefault(key + shared, []).append(numbers)
    return [_batch(Policy._make(key), np.array(rows, np.float64)) for key, rows in groups.items()]


def _batch(policy: Policy, rows: Floats) -> Batch:
    # Neighbours that decide alike are priced once, and a chunk skips the rows that none of them needs.
    _, trigger, keep, at_least, compact_at = rows.T
    index, trigger, keep, at_least, compact_at = rows[
        np.lexsort((at_least, keep, trigger, compact_at, keep > 0))
    ].T.copy()
    return Batch(policy, index.astype(np.intp), trigger, keep.astype(np.intp), at_least, compact_at)
