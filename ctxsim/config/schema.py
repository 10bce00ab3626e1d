"""The API's `context_management` schema, under the API's own field names and defaults."""

from typing import Any, Literal

import msgspec

CLEAR_TOOL_USES = "clear_tool_uses_20250919"
CLEAR_THINKING = "clear_thinking_20251015"
COMPACT = "compact_20260112"
EDITING_BETA = "context-management-2025-06-27"
COMPACTION_BETA = "compact-2026-01-12"

MIN_COMPACTION_TRIGGER_TOKENS = 50_000  # V3
DEFAULT_COMPACTION_TRIGGER_TOKENS = 150_000


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    pass


class Count(_Part, frozen=True):
    """A number with its unit."""

    type: Literal["input_tokens", "tool_uses", "thinking_turns"]
    value: int


class ClearToolUses(_Part, frozen=True, tag=CLEAR_TOOL_USES):
    """Replace old tool results with placeholders."""

    trigger: Count = Count("input_tokens", 100_000)
    keep: Count = Count("tool_uses", 3)
    clear_at_least: Count | None = None
    exclude_tools: tuple[str, ...] = ()
    clear_tool_inputs: bool | tuple[str, ...] = False


class ClearThinking(_Part, frozen=True, tag=CLEAR_THINKING):
    """Drop the thinking of old turns. Without `keep`, the model decides (H4)."""

    keep: Count | Literal["all"] | None = None


class Compact(_Part, frozen=True, tag=COMPACT):
    """Replace the history with a summary."""

    trigger: Count = Count("input_tokens", DEFAULT_COMPACTION_TRIGGER_TOKENS)
    pause_after_compaction: bool = False
    instructions: str | None = None


class Config(_Part, frozen=True):
    """A valid config, with at most one edit of each type. `Config()` is "off"."""

    thinking: ClearThinking | None = None
    tools: ClearToolUses | None = None
    compact: Compact | None = None

    def __bool__(self) -> bool:
        return not (self.thinking is None and self.tools is None and self.compact is None)

    @property
    def betas(self) -> list[str]:
        """The beta headers that a request with this config needs."""
        editing = [EDITING_BETA] if self.thinking or self.tools else []
        return editing + ([COMPACTION_BETA] if self.compact else [])

    def describe(self) -> str:
        """Return the config in a few words, such as "clear at 30k, keep 3, at least 5k"."""
        parts = []
        if thinking := self.thinking:
            keep = thinking.keep.value if isinstance(thinking.keep, Count) else thinking.keep or "default"
            parts.append(f"keep thinking {keep}")
        if tools := self.tools:
            unit = " uses" if tools.trigger.type == "tool_uses" else ""
            words = [f"clear at {short_amount(tools.trigger.value)}{unit}", f"keep {tools.keep.value}"]
            words += [f"at least {short_amount(tools.clear_at_least.value)}"] if tools.clear_at_least else []
            words += [f"not {'/'.join(tools.exclude_tools)}"] if tools.exclude_tools else []
            parts.append(", ".join(words + (["inputs too"] if tools.clear_tool_inputs else [])))
        if compact := self.compact:
            pause = ", pausing" if compact.pause_after_compaction else ""
            parts.append(f"compact at {short_amount(compact.trigger.value)}{pause}")
        return "; ".join(parts) or "off"

    def without_text(self) -> Config:
        """Return it without compaction's instructions, which are private and which no figure depends on."""
        compact = self.compact and msgspec.structs.replace(self.compact, instructions=None)
        return Config(self.thinking, self.tools, compact)

    def to_api(self) -> dict[str, Any] | None:
        """Return the config as the API takes it, or None for "off"."""
        edits = [
            {
                key: list(value) if isinstance(value, tuple) else value
                for key, value in msgspec.to_builtins(edit).items()
                if value
            }
            for edit in (self.thinking, self.tools, self.compact)
            if edit
        ]
        return {"edits": edits} if edits else None


OFF = Config()


def short_amount(amount: int) -> str:
    """Write a count as the command line takes it: 30k, or 30,500 where it is not round."""
    return f"{amount // 1000}k" if amount and amount % 1000 == 0 else f"{amount:,}"
