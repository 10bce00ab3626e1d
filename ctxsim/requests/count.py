"""The offline twin of the API's `count_tokens`."""

from typing import Any

import msgspec
import numpy as np

from ctxsim.config import Rules, read_rules
from ctxsim.files import StrPath
from ctxsim.requests.decided import Decided, decide_request


class ContextManagement(msgspec.Struct, frozen=True):
    """The size before clearing (N1)."""

    original_input_tokens: int


class TokenCount(msgspec.Struct, frozen=True):
    """A reply of the API's shape. Without a config, both figures are the same."""

    input_tokens: int
    context_management: ContextManagement

    def to_dict(self) -> dict[str, Any]:
        """Return the reply as the API's JSON has it."""
        reply: dict[str, Any] = msgspec.to_builtins(self)
        return reply


def count_tokens(*, rules: Rules | dict[str, Any] | StrPath | None = None, **request: Any) -> TokenCount:
    """Count a request as `client.beta.messages.count_tokens` would, with its clearing edits applied."""
    return count_decided(decide_request(request, read_rules(rules), "request"))


def count_decided(decided: Decided) -> TokenCount:
    """Return the sizes of a request that has been through the kernel."""
    plan, decisions = decided.plan, decided.decisions
    layout, rules = plan.layout, plan.what_if.rules
    size = decisions.size[-1, 0]
    if rules.count_tokens_warns and decisions.warned[-1, 0]:
        size += rules.warning_tokens
    # A summary hides what it hides, and the model drops its old thinking, with or without an edit.
    hidden = max(layout.summaries.values(), default=0)
    gone = layout.thoughts.block[: np.minimum(layout.dropped_by_default, plan.dropped)[-1]]
    removed = layout.tokens[:hidden].sum() + layout.clearable[gone[gone >= hidden]].sum()
    return TokenCount(int(size), ContextManagement(int(layout.size[-1] + plan.fixed[-1] - removed)))
