"""Show a request as the model would see it, with the placeholders in."""

from typing import Any

import msgspec

from ctxsim.config import Rules, read_rules
from ctxsim.engine.reasons import applied_edits
from ctxsim.files import StrPath
from ctxsim.requests.decided import Decided, decide_request
from ctxsim.tokens import PLACEHOLDER


class Edited(msgspec.Struct, frozen=True):
    """An edited request. The server's placeholder is unpublished, so its wording is ctxsim's own."""

    messages: list[dict[str, Any]]
    applied_edits: list[dict[str, Any]]


def apply(*, rules: Rules | dict[str, Any] | StrPath | None = None, **request: Any) -> Edited:
    """Return the messages of a request after its `context_management`. The request is left as it is."""
    return edit_decided(decide_request(request, read_rules(rules), "request"))


def edit_decided(decided: Decided) -> Edited:
    """Return the messages of a request that has been through the kernel."""
    plan, layout = decided.plan, decided.plan.layout
    cleared = int(decided.decisions.cleared[-1, 0])
    changes: dict[int, dict[str, Any]] = {
        block: {"content": PLACEHOLDER} for block in plan.result_blocks[:cleared].tolist()
    }
    for block in layout.uses.call[plan.use[:cleared][plan.clears_input[:cleared]]].tolist():
        changes[block] = {"input": {}}  # T8
    dropped = set(layout.thoughts.block[: plan.dropped[-1]].tolist())
    hidden = max(layout.summaries.values(), default=0)  # C2
    messages = []
    for sent, message, first in zip(
        decided.body["messages"], decided.messages, layout.trace.offsets, strict=False
    ):
        if hidden and first + len(message["content"]) <= hidden:
            continue
        content = [
            block | changes[index] if index in changes else block
            for index, block in enumerate(message["content"], first)
            if index >= hidden and index not in dropped
        ]
        messages.append(sent if isinstance(sent.get("content"), str) else sent | {"content": content})
    return Edited(messages, applied_edits(plan, decided.decisions)[-1])
