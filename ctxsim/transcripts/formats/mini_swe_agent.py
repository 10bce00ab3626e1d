"""mini-swe-agent's `.traj.json` files, in which an action may be a fenced block and its result plain text."""

import re
from itertools import zip_longest
from typing import Any

from ctxsim.transcripts.chat import turns_of
from ctxsim.transcripts.histories import as_tool_use, thread_of_turns
from ctxsim.transcripts.messages import text_of
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import dig, objects

NAME = "mini-swe-agent"
PRIORITY = 10

_OPENING = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")
_CLOSING = "\n```"


def detect(source: Source) -> bool:
    return any(map(_is_run, source.head()))


def read(source: Source) -> list[Thread]:
    return [_thread(source, line, run) for line, run in source.entries if _is_run(run)]


def _is_run(entry: dict[str, Any]) -> bool:
    named = str(entry.get("trajectory_format")).startswith(NAME) or dig(entry, "info", "mini_version")
    return bool(named) and isinstance(entry.get("messages"), list)


def _thread(source: Source, line: int, run: dict[str, Any]) -> Thread:
    sent = [(line, message) for message in objects(run["messages"]) if message.get("role") != "exit"]
    turns = list(turns_of(source, sent))
    if not any(block["type"] == "tool_use" for turn in turns for block in turn.blocks):
        for number, (turn, following) in enumerate(zip_longest(turns, turns[1:])):
            actions = _actions(text_of(turn.blocks)) if turn.role == "assistant" else []
            if len(actions) == 1:  # Any other number is a format error, and nothing was run.
                as_tool_use(turn, following, *actions[0], f"action_{number}")
                source.assume(
                    "mini-swe-agent's fenced actions are replayed as calls of a `bash` tool, and its "
                    "observations as their results. As plain text, the API would clear none of them."
                )
    return thread_of_turns(source, turns, {"model": dig(run, "info", "config", "model", "model_name")})


def _actions(text: str) -> list[tuple[str, str]]:
    """Return each fenced command, bare and with its fences."""
    actions, done = [], 0
    while (opening := _OPENING.search(text, done)) and (end := text.find(_CLOSING, opening.end())) >= 0:
        done = end + len(_CLOSING)
        actions.append((text[opening.end() : end], text[opening.start() : done]))
    return actions
