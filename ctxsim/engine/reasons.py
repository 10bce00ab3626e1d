"""Render one config's decisions at one stop: what is cleared, and why more was not."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ctxsim.config.schema import CLEAR_THINKING, CLEAR_TOOL_USES
from ctxsim.engine.batch import Batch
from ctxsim.engine.decide import Decisions
from ctxsim.engine.plan import Plan
from ctxsim.trace.layout import Ints

Outcome = Literal["off", "under_trigger", "nothing_old_enough", "short_of_clear_at_least", "cleared"]


class Reason(NamedTuple):
    """How one stop fared under the clearing rule."""

    outcome: Outcome
    level: int  # What the trigger measured, in its own unit.
    live_uses: int  # Countable uses that were not yet cleared.
    old_uses: int  # Those of them beyond `keep`.
    freeable_tokens: int  # What clearing the old ones frees.


def clearing_reason(plan: Plan, batch: Batch, decisions: Decisions, row: int) -> Reason:
    """Say why the first config did or did not clear at `row`."""
    before = max(int(decisions.cleared[row - 1, 0]) if row else 0, int(unsent_uses(plan, decisions)[row]))
    now, level = int(decisions.cleared[row, 0]), int(decisions.level[row])
    target = now if now > before else max(int(plan.uses[row] - batch.keep[0]), before)
    outcome: Outcome = "short_of_clear_at_least"
    if not plan.policy.clears:
        outcome = "off"
    elif now > before:
        outcome = "cleared"
    elif level <= batch.trigger[0]:
        outcome = "under_trigger"
    elif target == before:
        outcome = "nothing_old_enough"
    freeable = round(plan.layout.scale[row] * (plan.freed[target] - plan.freed[before]))
    return Reason(outcome, level, int(plan.uses[row]) - before, target - before, freeable)


def unsent_uses(plan: Plan, decisions: Decisions) -> Ints:
    """Return, for each row of the first config, the uses that the client no longer sends (C7)."""
    if decisions.summaries is None or plan.resends:
        return np.zeros(len(plan.size), np.intp)
    return np.searchsorted(plan.result_blocks, decisions.summaries.hidden[:, 0])


def applied_edits(plan: Plan, decisions: Decisions) -> list[list[dict[str, Any]]]:
    """Return the API's `applied_edits` for each row of the first config.

    T10: each describes its request against the unedited history, so the counts are cumulative.
    The savings are exact, where the server's are estimates (T11).
    """
    edits: list[list[dict[str, Any]]] = [[] for _ in plan.size]
    if plan.policy.edits_thinking:
        turns = np.concatenate(([0], np.cumsum(np.diff(plan.layout.thoughts.turn, prepend=-1) > 0)))
        _add(
            edits,
            CLEAR_THINKING,
            "cleared_thinking_turns",
            turns[plan.dropped],
            plan.thinking_cut(plan.dropped),
        )
    if plan.policy.clears:
        cleared, unsent = decisions.cleared[:, 0], unsent_uses(plan, decisions)
        freed = np.rint(plan.layout.scale * (plan.freed[cleared] - plan.freed[unsent]))
        _add(edits, CLEAR_TOOL_USES, "cleared_tool_uses", cleared - unsent, freed)
    return edits


def _add(edits: list[list[dict[str, Any]]], kind: str, unit: str, counts: Any, tokens: Any) -> None:
    for entries, count, freed in zip(edits, counts.tolist(), tokens.tolist(), strict=True):
        if count > 0:
            entries.append({"type": kind, unit: count, "cleared_input_tokens": int(freed)})
