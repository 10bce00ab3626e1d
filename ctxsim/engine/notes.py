"""Word what a replay could not do as asked, and what it took for granted."""

from collections.abc import Iterator

from ctxsim.engine.passes import MEMORY_SAVE_TOKENS
from ctxsim.engine.plan import Plan
from ctxsim.engine.replay import Replay
from ctxsim.models import DEFAULT_MODEL, Model


def warnings_of(plan: Plan) -> Iterator[str]:
    """Yield the warnings of the input, and one for each edit that a model does not support."""
    yield from plan.layout.trace.warnings
    for model in _models(plan):
        if plan.policy.compacts and not model.compacts:
            yield f"{model.id} does not support compaction, so that edit is skipped for its requests."
        if model.prices is None:
            advice = f" Name a known model with --model, such as {model.nearest or DEFAULT_MODEL}."
            subject = "A log that names no model" if model.id == "unknown" else model.id
            yield f"{subject} has no known price, so totals that include it have no dollars.{advice}"


def assumptions_of(run: Replay) -> Iterator[str]:
    """Yield the assumptions that the figures of `run` rest on."""
    plan, what_if = run.plan, run.plan.what_if
    yield from plan.layout.trace.assumptions
    yield from plan.layout.assumptions
    for model in _models(plan):
        if model.nearest:
            subject = (
                "A log that names no model"
                if model.id == "unknown"
                else f"{model.id} is not a known model, and"
            )
            yield f"{subject} is counted like {model.nearest} (token family {model.family})."
    reasons = {extra.reason for extra in run.passes.extras if len(extra.row)}
    if "summary" in reasons:
        yield f"Each summary is {what_if.summary_tokens:,} tokens long (--summary-tokens)."
    if "memory_save" in reasons:
        yield f"At each warning the agent saves {MEMORY_SAVE_TOKENS} tokens of notes in one round trip."
    if "server_tools" in reasons and what_if.client_compact_at:
        yield "Server tools add up several passes in a request's usage, so the SDK's compaction fires early."


def _models(plan: Plan) -> list[Model]:
    return list({model.id: model for model in plan.layout.models}.values())
