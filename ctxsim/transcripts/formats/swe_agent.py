"""SWE-agent's `.traj` files. `history` is the conversation; `trajectory` only repeats it."""

from itertools import zip_longest
from typing import Any

from ctxsim.transcripts.chat import turn_of
from ctxsim.transcripts.histories import as_tool_use, thread_of_turns
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import decoded, dig, objects, string

NAME = "swe-agent"
PRIORITY = 10


def detect(source: Source) -> bool:
    return any(_runs(entry) for entry in source.head())


def read(source: Source) -> list[Thread]:
    return [_thread(source, line, run) for line, entry in source.entries for run in _runs(entry)]


def _runs(entry: dict[str, Any]) -> list[dict[str, Any]]:
    runs = objects(entry.get("attempts")) or [entry]
    return [run for run in runs if "trajectory" in run and objects(run.get("history"))]


def _thread(source: Source, line: int, run: dict[str, Any]) -> Thread:
    agent = dig(decoded(run.get("replay_config")), "agent")
    if any(step.get("type") != "cache_control" for step in objects(dig(agent, "history_processors"))):
        source.assume("SWE-agent's history processors are not applied: the whole history is replayed.")
    steps = [(raw, turn) for raw in objects(run["history"]) if (turn := turn_of(source, line, raw))]
    turns = [turn for _, turn in steps]
    for number, ((raw, turn), following) in enumerate(zip_longest(steps, turns[1:])):
        turn.sampled = not raw.get("is_demo")
        action = (string(raw.get("action")) or "").strip()
        if turn.role == "assistant" and action and not raw.get("tool_calls"):
            source.assume("Actions written as text are replayed as tool calls, and observations as results.")
            as_tool_use(turn, following, action, action, f"action_{number}")
    return thread_of_turns(source, turns, {"model": dig(agent, "model", "name")})
