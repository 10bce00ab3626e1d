"""Rebuild a recorded series, which gives sizes and no text, as a trace, and compare its replay."""

import json

import ctxsim
from ctxsim.models import get_model
from ctxsim.tokens import PLACEHOLDER, Head, compaction_costs, head_tokens
from ctxsim.trace.model import TINY_IN_BYTES, Blocks, Call, Counts, Kind, Setup, Trace

# The task prompt's share of `base_tokens`, from each series' notes. Compaction drops it.
PROMPT_TOKENS = {"cookbook-compaction": 265, "cookbook-all-three": 150}


def read_series(shared):
    return json.loads((shared / "recordings" / "series.json").read_text(encoding="utf-8"))


def build_trace(series):
    model = get_model(series["model"])
    compacts = any(edit["type"].startswith("compact") for edit in series["context_management"]["edits"])
    prompt = PROMPT_TOKENS.get(series["name"], 20)
    system = (
        series["base_tokens"]
        - prompt
        - sum(head_tokens(Head(), model))
        - compacts * compaction_costs(model)[0]
    )
    placeholder = ctxsim.count_text(PLACEHOLDER, model.id)
    tools = sorted({call["tool"] for turn in series["turns"] for call in turn["calls"]})
    blocks = [(Kind.PROMPT, 0, -1, 0, prompt, 0)]  # Kind, flags, tool, call offset, tokens, clearable.
    message_blocks = [1]
    for turn in series["turns"]:
        calls = turn["calls"]
        blocks += [(Kind.REPLY, 0, -1, 0, turn["other_tokens"], 0)]
        blocks += [(Kind.CALL, 0, tools.index(call["tool"]), 0, 0, 0) for call in calls]
        for call in calls:
            size, tiny = call["result_tokens"], TINY_IN_BYTES * (0 < call["result_bytes"] <= 46)
            blocks.append(
                (Kind.RESULT, tiny, tools.index(call["tool"]), len(calls), size, size - placeholder)
            )
        message_blocks += [1 + len(calls), len(calls)]
    kind, flags, tool, offset, tokens, clearable = map(list, zip(*blocks, strict=True))
    cached = "cache_read_input_tokens" in series["recorded"]
    calls = [
        Call(end, model=model.id, whole=True, marks=((sum(message_blocks[:end]), "5m"),) * cached)
        for end in range(1, len(message_blocks) + 1, 2)
    ]
    return Trace(
        source=series["name"],
        kind="main",
        starts_midway=False,
        roles="u" + "au" * len(series["turns"]),
        message_blocks=message_blocks,
        blocks=Blocks(kind, flags, tool, offset, [0] * len(kind), [0] * len(kind)),
        tools=tools,
        setups=[Setup(0)],
        calls=calls,
        counts={model.family: Counts(tokens, clearable, [], [Head(other_tokens=system)])},
    )


def replay_series(series, **rules):
    """Return what ctxsim predicts, under the keys and with the meanings of the series' `recorded`."""
    summary = max(series["recorded"].get("summary_tokens", [0])) or None
    result = ctxsim.simulate(
        build_trace(series), series["context_management"], summary_tokens=summary, rules=rules
    )
    predicted = [
        {
            "cleared_tool_uses": sum(edit["cleared_tool_uses"] for edit in request.applied_edits),
            "cleared_input_tokens": sum(edit["cleared_input_tokens"] for edit in request.applied_edits),
            "summary_tokens": request.compaction.output_tokens if request.compaction else 0,
            "cache_read_input_tokens": request.cache_read_input_tokens,
            "cache_creation_input_tokens": request.cache_creation_input_tokens,
            "input_tokens": request.input_tokens
            - request.cache_read_input_tokens
            - request.cache_creation_input_tokens,
        }
        for request in result.threads[0].requests
    ]
    return {key: [request[key] for request in predicted] for key in series["recorded"]}
