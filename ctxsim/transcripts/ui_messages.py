"""Split the Vercel AI SDK's UI messages, each of which holds all the replies and results of a turn."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ctxsim.transcripts.parts import call_block, result_block
from ctxsim.transcripts.values import as_text, dig, first, mapping, objects

Part = dict[str, Any]


def steps_of(raw: Any) -> Iterator[Any]:
    """Yield a reply and its results for each step. Any other message passes as it is."""
    parts = [mapping(part.get("toolInvocation")) or part for part in objects(dig(raw, "parts"))]
    if not parts and (invocations := objects(dig(raw, "toolInvocations"))):  # Before version 4.2.
        parts = [*invocations, {"type": "text", "text": raw.get("content")}]
    if not any("toolCallId" in part and "state" in part for part in parts):
        yield raw
        return
    for step in _steps(parts):
        said, results = [], []
        for part in step:
            if "toolCallId" not in part:
                said += [part] if part.get("type") in ("text", "reasoning", "file") else []
                continue
            name = part.get("toolName") or as_text(part.get("type")).removeprefix("tool-")
            said.append(call_block(part | {"toolName": name}))
            if (output := first(part, "output", "result", "errorText")) is not None:
                results.append(result_block(part["toolCallId"], output, failed="errorText" in part))
        yield {"role": "assistant", "content": said}
        if results:
            yield {"role": "tool", "content": results}


def _steps(parts: list[Part]) -> Iterator[list[Part]]:
    """Version 4 numbers the step of each call, and need not mark where one starts."""
    marked = any(part.get("type") == "step-start" for part in parts)
    if marked:
        groups = groupby(parts, lambda part: part.get("type") == "step-start")
        yield from (list(group) for starts, group in groups if not starts)
        return
    step: list[Part] = []
    for part in parts:
        last = step[-1] if step else {}
        if "toolCallId" in last and ("toolCallId" not in part or part.get("step") != last.get("step")):
            yield step
            step = []
        step.append(part)
    yield step
