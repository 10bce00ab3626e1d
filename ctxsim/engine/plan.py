"""Work out, once for a layout and a policy, all that no threshold affects.

Clearing always takes the oldest countable uses, and thinking goes oldest first too. So what a config
has removed is an index into one of the prefix sums built here.
"""

from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ctxsim.config import Rules, WhatIf
from ctxsim.engine.batch import Policy
from ctxsim.tokens import compaction_costs
from ctxsim.trace.layout import Bools, Floats, Ints, Layout
from ctxsim.trace.model import SERVER_TOOL, TINY_IN_BYTES, TINY_IN_CHARACTERS
from ctxsim.trace.turns import dropped_thoughts

# C5: after compaction the prompt is the base, the summary and 70 to 80 tokens, of which C4's are 71.
SUMMARY_FRAME_TOKENS = 4
_KEPT_PLANS = 32


class Plan(msgspec.Struct, dict=True):
    """A layout as one policy sees it."""

    layout: Layout
    policy: Policy
    what_if: WhatIf
    # One entry for each countable use, oldest first:
    use: Ints  # An index into `layout.uses`.
    result_blocks: Ints
    clears_input: Bools
    change: Ints  # The first block that changes when it is cleared.
    # Prefix sums, at scale 1:
    freed: Floats  # By clearing the oldest k uses.
    freed_inputs: Floats  # The part of that which comes from their inputs.
    freed_thinking: Floats  # By dropping the oldest k thinking blocks.
    # One entry for each row:
    uses: Ints  # Countable uses completed.
    dropped: Ints  # Thinking blocks dropped.
    fixed: Floats  # C4
    instruction: Floats  # C4: what the summarising pass adds.
    can_compact: Bools
    size: Floats  # The prompt with thinking dropped and nothing else.

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What later steps have derived from this plan."""
        return {}

    @cached_property
    def first_change(self) -> Ints:
        """For each use, the first block that changes when it and all later ones are cleared."""
        return np.minimum.accumulate(self.change[::-1])[::-1]

    @cached_property
    def shrinks(self) -> bool:
        """Whether any row has a scale other than 1."""
        return bool((self.layout.scale != 1).any())

    @property
    def summarises(self) -> bool:
        """Whether a summary can hide part of the history."""
        return bool(self.layout.summaries or self.what_if.client_compact_at or self.can_compact.any())

    @property
    def resends(self) -> bool:
        """C7: whether clearing goes on measuring what a summary hides. The SDK's compaction drops it (K4)."""
        return self.what_if.rules.resends_compacted and not self.what_if.client_compact_at

    @property
    def summarised_size(self) -> Floats:
        """Each row's prompt if it were compacted (C2, C5)."""
        return self.layout.base + self.fixed + (self.what_if.summary_tokens + SUMMARY_FRAME_TOKENS)

    def thinking_cut(self, dropped: Ints) -> Floats:
        """Return the tokens that each row loses if `dropped` thinking blocks are gone."""
        return np.rint(self.layout.scale * self.freed_thinking[dropped])


def make_plan(layout: Layout, policy: Policy, what_if: WhatIf) -> Plan:
    """Return the plan, which the layout remembers."""
    plans: dict[object, Plan] = layout.memo.setdefault("plans", {})
    if (plan := plans.get((policy, what_if))) is None:
        if len(plans) >= _KEPT_PLANS:
            plans.clear()
        plan = plans[policy, what_if] = _plan(layout, policy, what_if)
    return plan


def _plan(layout: Layout, policy: Policy, what_if: WhatIf) -> Plan:
    rules, uses = what_if.rules, layout.uses
    covers_input = _named(layout, policy.clear_inputs) & (uses.call != uses.result)
    use = np.flatnonzero(_countable(layout, policy, covers_input, rules))
    result, call = uses.result[use], uses.call[use]
    scale = layout.scale[np.searchsorted(layout.end, result, "right")]
    clears_input = covers_input[use] & (layout.clearable[call] != 0)  # T8
    inputs = np.where(clears_input, layout.clearable[call] - rules.cleared_input_extra_tokens / scale, 0)
    results = layout.clearable[result] - rules.placeholder_extra_tokens / scale
    supported = np.array([policy.compacts and model.compacts for model in layout.models])  # C11
    fixed, instruction = np.zeros((2, len(supported)))
    if policy.compacts:
        costs = {model.id: compaction_costs(model) for model in {m.id: m for m in layout.models}.values()}
        fixed, instruction = np.array([costs[model.id] for model in layout.models], np.float64).T * supported
    plan = Plan(
        layout,
        policy,
        what_if,
        use,
        result,
        clears_input,
        np.where(clears_input, call, result),
        _prefix_sums(results + inputs),
        _prefix_sums(inputs),
        _prefix_sums(layout.clearable[layout.thoughts.block]),
        np.searchsorted(result, layout.end),
        _dropped_thinking(layout, policy, rules),
        fixed,
        instruction,
        supported & (layout.call >= 0),
        layout.size + fixed,
    )
    plan.size -= plan.thinking_cut(plan.dropped)
    return plan


def _countable(layout: Layout, policy: Policy, covers_input: Bools, rules: Rules) -> Bools:
    flags = layout.uses.flags
    if not policy.clears:
        return np.zeros(len(flags), np.bool_)
    tiny = flags & (TINY_IN_BYTES if rules.tiny_result_unit == "bytes" else TINY_IN_CHARACTERS) > 0
    # T5, T6: tiny and excluded results are never cleared, take no `keep` slot and do not count.
    countable = (~tiny | covers_input) & ~_named(layout, policy.exclude_tools)
    return np.asarray(countable & (rules.clears_server_tools | (flags & SERVER_TOOL == 0)))  # T14


def _named(layout: Layout, names: bool | tuple[str, ...]) -> Bools:
    """Say, for each use, whether `names` covers its tool."""
    if isinstance(names, bool) or not names:
        return np.full(len(layout.uses.tool), bool(names))
    wanted = set(names)
    return np.array([*(tool in wanted for tool in layout.trace.tools), False])[layout.uses.tool]


def _dropped_thinking(layout: Layout, policy: Policy, rules: Rules) -> Ints:
    if policy.keep_thinking is None:
        return layout.dropped_by_default  # H4
    if policy.keep_thinking == "all":
        return np.zeros(len(layout.end), np.intp)
    return dropped_thoughts(layout.thoughts, layout.turn, policy.keep_thinking, rules.every_turn_takes_a_slot)


def _prefix_sums(values: Floats) -> Floats:
    return np.concatenate(([0.0], np.cumsum(values)))
