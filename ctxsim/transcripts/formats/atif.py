"""The Agent Trajectory Interchange Format, which Harbor and Terminal-Bench write."""

from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.chat import Turn
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.messages import sound_blocks
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.parts import blocks_of, call_block, result_block
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import dig, logged_time, objects, string

NAME = "atif"
PRIORITY = 10


def detect(source: Source) -> bool:
    return any(map(_is_trajectory, source.head()))


def read(source: Source) -> list[Thread]:
    runs = [(line, run) for line, run in source.entries if _is_trajectory(run)]
    return [thread for line, run in runs for thread in _threads(source, line, run)]


def _is_trajectory(entry: dict[str, Any]) -> bool:
    return str(entry.get("schema_version")).startswith("ATIF")


def _threads(source: Source, line: int, run: dict[str, Any]) -> Iterator[Thread]:
    holder = {"model": dig(run, "agent", "model_name"), "tools": dig(run, "agent", "tool_definitions")}
    turns = list(_turns(objects(run["steps"]), line))
    for turn in turns:
        turn.blocks = sound_blocks(source, line, turn.blocks)
    yield thread_of_turns(source, turns, holder)
    for delegated in objects(run.get("subagent_trajectories")):
        for thread in _threads(source, line, delegated):
            thread.kind = "subagent"
            yield thread


def _turns(steps: list[dict[str, Any]], line: int) -> Iterator[Turn]:
    begun = False
    for step in steps:
        blocks = blocks_of(step.get("message"))
        calls = [call_block(call) for call in objects(step.get("tool_calls"))]
        if step.get("source") == "agent":
            yield _reply(step, blocks + calls, line)
        elif dig(step, "extra", "context_management", "boundary") == "replace":
            yield Turn("user", [], line, restarts=True)  # Its message is a note; its results are the summary.
        else:
            # A later system step is context that the harness adds to the user's turn.
            role = "system" if step.get("source") == "system" and not begun else "user"
            yield Turn(role, blocks, line, joins=True)
        begun = begun or step.get("source") != "system"
        for number, result in enumerate(objects(dig(step, "observation", "results"))):
            call, content = result.get("source_call_id"), result.get("content")
            answers = bool(calls) and bool(call or number < len(calls))
            yield Turn(
                "user", [result_block(call, content)] if answers else blocks_of(content), line, joins=True
            )


def _reply(step: dict[str, Any], blocks: list[dict[str, Any]], line: int) -> Turn:
    if reasoning := string(step.get("reasoning_content")):
        blocks = [{"type": "thinking", "thinking": reasoning, "signature": ""}, *blocks]
    return Turn(
        "assistant",
        blocks,
        line,
        joins=not step.get("metrics"),
        model=string(step.get("model_name")),
        time=logged_time(step.get("timestamp")),
        usage=step.get("metrics") or None,
        sampled=not step.get("is_copied_context") and step.get("llm_call_count") != 0,
    )
