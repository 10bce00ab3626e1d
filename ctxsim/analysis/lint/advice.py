"""Warnings that need no transcript: settings that the API accepts and that are likely to hurt."""

from collections.abc import Iterator

from ctxsim.analysis.lint.finding import Finding, warning
from ctxsim.analysis.lint.subject import Subject
from ctxsim.config import ClearToolUses, Config
from ctxsim.config.schema import CLEAR_THINKING, CLEAR_TOOL_USES, COMPACT, short_amount
from ctxsim.models import LARGEST_WINDOW_TOKENS, Model

# On real logs, configs that gate under 10k cost more than off whatever the trigger, and those at 20k less.
SMALLEST_SOUND_GATE_TOKENS = 10_000
SUGGESTED_GATE_TOKENS = 20_000
_SOUND_USES_PER_CLEAR = 10


def is_paced(edit: ClearToolUses) -> bool:
    """Say whether the edit's own settings keep its clears apart."""
    if edit.trigger.type == "tool_uses" and edit.trigger.value - edit.keep.value >= _SOUND_USES_PER_CLEAR:
        return True
    return edit.clear_at_least is not None and edit.clear_at_least.value >= SMALLEST_SOUND_GATE_TOKENS


def compacts_first(config: Config) -> bool:
    """Say whether the compaction trigger is at or below the clearing trigger."""
    tools, compact = config.tools, config.compact
    if not (tools and compact):
        return False
    return tools.trigger.type == "input_tokens" and compact.trigger.value <= tools.trigger.value


def advice(subject: Subject, model: Model | None, *, cached: bool, has_memory: bool) -> Iterator[Finding]:
    """Yield the warnings for a config that runs on `model`, or on any model if that is None."""
    yield from _windows(subject, model)
    if (thinking := subject.config.thinking) and thinking.keep is None:  # H4
        cause = (
            "Without `keep`, the model decides: Opus 4.5, Sonnet 4.6 and later keep all thinking, so the "
            "edit does nothing, and earlier ones keep one turn"
        )
        fix = 'Set `keep` to "all", which spares the cache, or to a number of turns.'
        yield warning("thinking-keep-by-model", subject.edit_path(CLEAR_THINKING, "keep"), cause, fix)
    if tools := subject.config.tools:
        yield from _clearing(subject, tools, cached, has_memory)


def _windows(subject: Subject, model: Model | None) -> Iterator[Finding]:
    window = model.window_tokens if model else LARGEST_WINDOW_TOKENS
    whose = f"{model.id}'s" if model else "the largest"
    tools, compact = subject.config.tools, subject.config.compact
    for kind, field, count in (
        (CLEAR_TOOL_USES, "trigger", tools and tools.trigger),
        (CLEAR_TOOL_USES, "clear_at_least", tools and tools.clear_at_least),
        (COMPACT, "trigger", compact and compact.trigger),
    ):
        if count and count.type == "input_tokens" and count.value >= window:
            cause = (
                f"{short_amount(count.value)} tokens is not under {whose} window of {short_amount(window)}, "
                "so the prompt can grow too long before the edit fires"
            )
            fix = f"Set it well under {short_amount(window)}."
            yield warning("trigger-above-window", subject.edit_path(kind, field), cause, fix)


def _clearing(subject: Subject, edit: ClearToolUses, cached: bool, has_memory: bool) -> Iterator[Finding]:
    def at(field: str) -> str:
        return subject.edit_path(CLEAR_TOOL_USES, field)

    compact = subject.config.compact
    if compact and compacts_first(subject.config):
        cause = (
            f"Compaction at {short_amount(compact.trigger.value)} is not above clearing at "
            f"{short_amount(edit.trigger.value)}, so history is summarised before clearing can shrink it"
        )
        fix = "Put the clearing trigger well below the compaction trigger, or drop one edit."
        yield warning("compaction-before-clearing", subject.edit_path(COMPACT, "trigger"), cause, fix)
    if cached and not is_paced(edit):  # T7, T13
        gate = f"only {short_amount(edit.clear_at_least.value)}" if edit.clear_at_least else "unset"
        cause = f"`clear_at_least` is {gate}, so a clear that frees little still rewrites the cached history"
        fix = f"Set it to {SUGGESTED_GATE_TOKENS} tokens or more; `ctxsim tune` finds the best."
        yield warning("small-clear-at-least", at("clear_at_least"), cause, fix)
    if has_memory and "memory" not in edit.exclude_tools:  # M3
        cause = "The memory tool's results are cleared like any other, so the agent loses the notes it read"
        yield warning("memory-not-excluded", at("exclude_tools"), cause, 'Add "memory" to `exclude_tools`.')
    if edit.keep.value == 0:  # T4
        cause = "With `keep` 0, the newest result is cleared before the model has read it"
        yield warning("keep-zero", at("keep"), cause, "Keep at least as many as one turn's calls.")
