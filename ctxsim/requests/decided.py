"""Run the kernel over one request, as the server does on receiving it."""

from typing import Any, NamedTuple

from ctxsim.config import OFF, Config, Rules, WhatIf, parse_config
from ctxsim.config.sources import as_sent, refuse_misplaced
from ctxsim.engine.batch import batch_configs
from ctxsim.engine.decide import Decisions, decide
from ctxsim.engine.plan import Plan, make_plan
from ctxsim.errors import ConfigError, TranscriptError
from ctxsim.files import plain
from ctxsim.trace import build_trace
from ctxsim.trace.prepare import lay_out
from ctxsim.transcripts.limits import too_deep
from ctxsim.transcripts.messages import read_messages
from ctxsim.transcripts.model import Message, Request, Thread


class Decided(NamedTuple):
    """One request and its edits. The request itself is the last row of `decisions`."""

    body: dict[str, Any]  # A copy, as plain data.
    messages: list[Message]
    plan: Plan
    decisions: Decisions


def decide_request(request: dict[str, Any], rules: Rules, place: str) -> Decided:
    """Return what the server does to `request`. N2: it honours `compaction` blocks and writes none."""
    try:
        body = as_sent(plain(request))
    except RecursionError:
        raise too_deep(place) from None
    if "messages" not in body:
        raise TranscriptError(place, "the request has no `messages`", "Pass a Messages API request body.")
    refuse_misplaced(body, place)
    messages = read_messages(body["messages"], place)
    config = _config(body.get("context_management"), place)
    model = body.get("model")
    head = {key: value for key, value in body.items() if key != "messages"}
    sent = Request(len(messages), model=model if isinstance(model, str) else None, body=head, whole=True)
    what_if = WhatIf(cache="off", rules=rules)
    (layout,) = lay_out(build_trace(Thread(place, messages, [sent])), what_if, undo_summaries=False)
    (batch,) = batch_configs([config])
    batch.compact_at[:] = float("inf")
    plan = make_plan(layout, batch.policy, what_if)
    return Decided(body, messages, plan, decide(plan, batch))


def _config(raw: Any, place: str) -> Config:
    try:
        return OFF if raw is None else parse_config({"context_management": raw})
    except ConfigError as error:
        raise ConfigError(f"{place}: context_management.{error.place}", error.cause, error.fix) from None
