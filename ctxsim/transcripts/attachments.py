"""Guess the size of the reminders that Claude Code sends for its `attachment` lines.

A line holds a reminder's data and not its wording, so the guess is a fixed part for the wording plus
the data's length. Where the log has usage, a guess only decides how a known increase is shared out.
"""

from typing import Any

from ctxsim.transcripts.model import UNSEEN
from ctxsim.transcripts.tree import Block

# Fitted to the growth in recorded usage, on models from Opus 4.7 on. Older logs have few attachments.
_CHARS_PER_TOKEN = 2.7
_DENSER = {"edited_text_file": 2.15, "file": 2.15, "queued_command": 2.4}
_UNKNOWN_WORDING_TOKENS = 40

# The tokens of wording, and the fields that are sent.
_SENT: dict[str, tuple[int, tuple[str, ...]]] = {
    "agent_listing_delta": (60, ("addedLines", "removedTypes")),
    "deferred_tools_delta": (80, ("addedLines", "removedNames")),
    "diagnostics": (40, ("files",)),
    "edited_text_file": (100, ("filename", "snippet")),
    "file": (80, ("content",)),
    "hook_additional_context": (25, ("content",)),
    "hook_success": (25, ("content",)),
    "mcp_instructions_delta": (50, ("addedBlocks", "removedNames")),
    "nested_memory": (25, ("content",)),
    "queued_command": (75, ("prompt",)),
    "skill_listing": (35, ("content",)),
    "task_reminder": (135, ("content",)),
    "todo_reminder": (135, ("content",)),
}
# Assumed to be for the user's eyes only: none of them holds anything that is addressed to the model.
_UNSENT = frozenset(
    {"command_permissions", "goal_status", "hook_cancelled", "hook_system_message", "structured_output"}
    | {"hook_error_during_execution", "hook_non_blocking_error", "hook_permission_decision"}
)
_HOOKS_THAT_SPEAK = ("SessionStart", "UserPromptSubmit")
# Inner fields that repeat another, that a listing leaves out, or that hold base64.
_UNSENT_FIELDS = frozenset(
    {"type", "rawContent", "displayPath", "description", "activeForm", "base64", "data"}
)


def attachment_blocks(attachment: dict[str, Any]) -> list[Block]:
    """Return the block that stands for what was sent, or none."""
    kind = str(attachment.get("type"))
    if kind in _UNSENT:
        return []
    if kind == "hook_success" and not (
        attachment.get("content") and attachment.get("hookEvent") in _HOOKS_THAT_SPEAK
    ):
        return []
    wording, fields = _SENT.get(kind, (_UNKNOWN_WORDING_TOKENS, ()))
    data = [attachment.get(field) for field in fields] if fields else attachment
    return [{"type": UNSEEN, "tokens": wording + round(_length(data) / _DENSER.get(kind, _CHARS_PER_TOKEN))}]


def _length(value: Any) -> int:
    if isinstance(value, str):
        return len(value) + 1
    if isinstance(value, dict):
        return sum(_length(item) for key, item in value.items() if key not in _UNSENT_FIELDS)
    return sum(map(_length, value)) if isinstance(value, list) else 0
