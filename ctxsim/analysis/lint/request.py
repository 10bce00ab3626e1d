"""Errors in how a config fits the request around it: model, headers, thinking and window."""

from collections.abc import Iterator
from typing import Any

from ctxsim.analysis.lint.breakpoints import breakpoint_errors
from ctxsim.analysis.lint.finding import Finding, error, warning
from ctxsim.analysis.lint.history import history_errors, read_history, summaries_in
from ctxsim.analysis.lint.subject import Subject
from ctxsim.config import Rules
from ctxsim.config.schema import CLEAR_THINKING, COMPACT, COMPACTION_BETA, EDITING_BETA
from ctxsim.models import Model
from ctxsim.requests import count_tokens
from ctxsim.transcripts.model import Message
from ctxsim.transcripts.values import mapping

ON_DEMAND_BETA = "compact-2026-09-04"
MAX_INSTRUCTION_CHARACTERS = 16_384
# Sonnet 5 is recorded thinking in requests without `thinking`. Later models are taken to do the same.
THINKS_UNASKED_FROM = (5, 0)
_HEADER_FIELDS = ("betas", "anthropic_beta", "extra_headers", "headers")


def request_findings(subject: Subject, model: Model | None, rules: Rules) -> Iterator[Finding]:
    """Yield what the API would reject, beyond the config's own schema."""
    yield from _model_support(subject, model)
    if not subject.request:
        return
    messages, malformed = read_history(subject.request)
    yield from _betas(subject, messages)
    yield from _thinking(subject, model)
    yield from _on_demand(subject.request)
    yield from malformed
    yield from history_errors(subject, messages)
    yield from breakpoint_errors(subject.request, messages)
    if messages and model and not subject.problems:
        yield from _window(subject, model, rules)


def _model_support(subject: Subject, model: Model | None) -> Iterator[Finding]:
    if model is None or model.compacts:  # C11
        return
    cause = f"{model.id} does not support compaction"
    fix = "Use Opus or Sonnet 4.6 or later, or drop it and clear tool results instead."
    if subject.config.compact:
        yield error("model-unsupported", subject.edit_path(COMPACT), cause, fix)
    if subject.request.get("compaction") is not None:
        yield error("model-unsupported", "compaction", cause, fix)


def _sent_betas(request: dict[str, Any]) -> tuple[str, set[str]] | None:
    """Return the field that holds the beta headers and their names, or None if no field shows them."""
    shown = [field for field in _HEADER_FIELDS if request.get(field) is not None]
    values: list[Any] = []
    for field in shown:
        value = request[field]
        if isinstance(value, dict):
            value = next((v for name, v in value.items() if str(name).lower() == "anthropic-beta"), None)
        values += value if isinstance(value, list) else [value]
    names = {name.strip() for value in values if isinstance(value, str) for name in value.split(",")}
    return (shown[0], names) if shown else None


def _betas(subject: Subject, messages: list[Message]) -> Iterator[Finding]:
    request, needed = subject.request, subject.config.betas
    if not needed and request.get("context_management") is not None:  # V4 holds for an empty one too.
        needed = [EDITING_BETA]
    if request.get("compaction") is not None or any(b.get("signature") for _, b in summaries_in(messages)):
        needed.append(ON_DEMAND_BETA)
    sent = _sent_betas(request)
    if sent is None:
        # A body as it goes over the wire has no headers in it, so this is not certain to be a fault.
        if needed:
            cause = f"The request does not show its headers, and is rejected without {' and '.join(needed)}"
            yield warning("beta-header-unseen", "betas", cause, "List the ones that you send in `betas`.")
        return
    field, names = sent
    if COMPACTION_BETA in names:  # V5: it admits clearing too.
        names.add(EDITING_BETA)
    for beta in needed:
        if beta not in names:
            cause = f"The request needs the beta header {beta}"
            yield error("missing-beta-header", field, cause, f"Add it to `{field}`.")


def _thinking(subject: Subject, model: Model | None) -> Iterator[Finding]:
    mode = mapping(subject.request.get("thinking")).get("type")
    off_by_default = model is not None and model.version < THINKS_UNASKED_FROM
    if subject.config.thinking and (mode == "disabled" or (mode is None and off_by_default)):  # V2
        adaptive = model is None or model.version >= (4, 6)
        setting = '{"type": "adaptive"}' if adaptive else '{"type": "enabled", "budget_tokens": N}'
        cause = f"{CLEAR_THINKING} needs thinking to be on, and this request has it off"
        fix = f'Turn it on with "thinking": {setting}, or drop the edit.'
        yield error("thinking-off", subject.edit_path(CLEAR_THINKING), cause, fix)


def _on_demand(request: dict[str, Any]) -> Iterator[Finding]:
    """V9, V10: the top-level `compaction` parameter."""
    if (compaction := request.get("compaction")) is None:
        return
    instructions = mapping(compaction).get("instructions")
    if mapping(compaction).get("type") != "summarize":
        yield error("malformed-field", "compaction", "This is not valid here", 'Write {"type": "summarize"}.')
    elif not isinstance(instructions, str | None):
        yield error("malformed-field", "compaction.instructions", "This is not valid here", "Write a string.")
    elif len(instructions or "") > MAX_INSTRUCTION_CHARACTERS:
        cause = f"It is over the limit of {MAX_INSTRUCTION_CHARACTERS:,} characters"
        yield error("out-of-range", "compaction.instructions", cause, "Shorten it.")
    conflicts = {
        "context_management": request.get("context_management") is not None,
        "stop_sequences": request.get("stop_sequences"),
        "output_format": request.get("output_format"),
        "output_config.format": mapping(request.get("output_config")).get("format"),
        "tool_choice": mapping(request.get("tool_choice")).get("type") in ("any", "tool"),
    }
    for field in filter(conflicts.get, conflicts):
        cause = f"`compaction` cannot be combined with this `{field}`"
        yield error("compaction-conflict", field, cause, "Leave it out of the request that compacts.")
    if request.get("messages") == []:
        yield error("nothing-to-summarize", "messages", "There is nothing to compact", "Send the history.")


def _window(subject: Subject, model: Model, rules: Rules) -> Iterator[Finding]:
    body = {field: value for field, value in subject.request.items() if field != "rules"}
    size = count_tokens(rules=rules, **{**body, "model": model.id}).input_tokens
    if size > model.window_tokens:  # V11
        cause = f"The edited prompt is about {size:,} tokens, and {model.id} takes {model.window_tokens:,}"
        yield error("prompt-too-long", "messages", cause, "Clear or compact earlier, or use a larger window.")
