"""Compare ctxsim's prediction for one request with what `count_tokens` says, with and without its edits."""

from typing import Any

import msgspec

from ctxsim.config import Config, Count, Rules, parse_config
from ctxsim.config.schema import CLEAR_TOOL_USES
from ctxsim.files import plain
from ctxsim.live.counter import SENT_FIELDS, Counter, betas_for
from ctxsim.models import DEFAULT_MODEL
from ctxsim.requests import apply, count_tokens

SIZE_TOLERANCE = 0.02  # Of the whole prompt, or `SIZE_TOLERANCE_TOKENS` if that is more.
SIZE_TOLERANCE_TOKENS = 20
DROP_TOLERANCE = 0.005  # Of the tokens cleared, on top of the error that the unedited size shows.
PLACEHOLDER_TOLERANCE_TOKENS = 5  # T12: for each cleared result.


class Sizes(msgspec.Struct, frozen=True):
    """One side's counts of a request."""

    unedited_tokens: int  # Sent without the clearing edits.
    input_tokens: int
    original_input_tokens: int

    @property
    def drop_tokens(self) -> int:
        """What the clearing edits took off."""
        return self.unedited_tokens - self.input_tokens


class Comparison(msgspec.Struct, frozen=True):
    """Both sides' counts, and each way in which they disagree. It holds no transcript text."""

    predicted: Sizes
    counted: Sizes
    problems: tuple[str, ...]


def compare(counter: Counter, body: dict[str, Any], rules: Rules | None = None) -> Comparison:
    """Send `body` with its clearing edits, if it has any, and without, and judge the prediction."""
    body = plain(body)
    count_tokens(**body)  # Refuse a malformed request before any of it is sent.
    body = {
        "model": DEFAULT_MODEL,
        **{key: body[key] for key in SENT_FIELDS if key in body},  # Predict what is sent, and no more.
        "betas": list(dict.fromkeys([*body.get("betas", ()), *betas_for(body)])),
    }
    unedited = counter.count(without_clearing(body))
    return judge(body, Sizes(unedited.input_tokens, *counter.count(body)), rules)


def without_clearing(body: dict[str, Any]) -> dict[str, Any]:
    """Return `body` with no edit but compaction, which its blocks need (V7) and which clears nothing (N2)."""
    config = parse_config(body.get("context_management"))
    if not (config.tools or config.thinking):
        return body
    return {**body, "context_management": Config(compact=config.compact).to_api()}


def judge(body: dict[str, Any], counted: Sizes, rules: Rules | None = None) -> Comparison:
    """Judge the prediction against counts already made. This needs no network."""
    unedited = count_tokens(rules=rules, **without_clearing(body)).input_tokens
    predicted = _predict(body, unedited, rules)
    problems = [
        f"{name}: predicted {ours:,}, counted {theirs:,}"
        for name, ours, theirs in (
            ("size without clearing", unedited, counted.unedited_tokens),
            ("original_input_tokens", predicted.original_input_tokens, counted.original_input_tokens),
        )
        if abs(ours - theirs) > max(SIZE_TOLERANCE * theirs, SIZE_TOLERANCE_TOKENS)
    ]
    # Where the counts differ, a size that near a threshold may fall on either side of it.
    error = abs(unedited - counted.unedited_tokens)
    if predicted.drop_tokens != counted.drop_tokens and not any(
        _drop_agrees(_shifted(body, trigger_shift, least_shift), unedited, counted.drop_tokens, error, rules)
        for trigger_shift in dict.fromkeys((0, -error, error))
        for least_shift in dict.fromkeys((0, -error, error))
    ):
        problems.append(
            f"tokens cleared: predicted {predicted.drop_tokens:,}, counted {counted.drop_tokens:,}"
        )
    return Comparison(predicted, counted, tuple(problems))


def _predict(body: dict[str, Any], unedited: int, rules: Rules | None) -> Sizes:
    reply = count_tokens(rules=rules, **body)
    managed = reply.context_management
    return Sizes(
        unedited, reply.input_tokens, managed.original_input_tokens if managed else reply.input_tokens
    )


def _drop_agrees(body: dict[str, Any], unedited: int, drop: int, error: int, rules: Rules | None) -> bool:
    predicted = _predict(body, unedited, rules).drop_tokens
    if predicted == drop:
        return True
    edits = apply(rules=rules, **body).applied_edits
    uses = sum(edit["cleared_tool_uses"] for edit in edits if edit["type"] == CLEAR_TOOL_USES)
    tolerance = error + DROP_TOLERANCE * abs(predicted) + PLACEHOLDER_TOLERANCE_TOKENS * uses
    if not (predicted or uses):  # Nothing should have changed, and that takes no counting.
        return False
    return abs(predicted - drop) <= tolerance and bool(
        drop or abs(predicted) <= PLACEHOLDER_TOLERANCE_TOKENS * uses
    )


def _shifted(body: dict[str, Any], trigger_shift: int, least_shift: int) -> dict[str, Any]:
    """Move the thresholds that are in tokens."""
    config = parse_config(body.get("context_management"))
    if config.tools is None:
        return body
    trigger, least = config.tools.trigger, config.tools.clear_at_least
    if trigger.type == "input_tokens":
        trigger = Count("input_tokens", max(1, trigger.value + trigger_shift))
    if least:
        least = Count("input_tokens", max(0, least.value + least_shift))
    tools = msgspec.structs.replace(config.tools, trigger=trigger, clear_at_least=least)
    return {**body, "context_management": msgspec.structs.replace(config, tools=tools).to_api()}
