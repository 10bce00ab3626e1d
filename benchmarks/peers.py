"""Time ctxsim beside what a user would do today: loop LangChain's or LiteLLM's clearing over each request.

    python -m benchmarks.peers DATA_FOLDER LITELLM_PYTHON

All three get the same messages and the same config, in one run, and are timed in CPU seconds.
The peers get every advantage: their messages are converted beforehand, LangChain counts by its
character estimate and skips the deep copy that its middleware makes, and neither models cache or cost.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
from copy import deepcopy
from functools import partial
from pathlib import Path
from unittest.mock import patch

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately

import ctxsim
from benchmarks.timing import best_of
from ctxsim.config import config_from_flags
from ctxsim.models import get_model
from ctxsim.tokens import count_blocks
from ctxsim.tokens import text as text_counts
from ctxsim.tokens.marking import mark
from ctxsim.transcripts import open_source, read_source
from ctxsim.transcripts.model import UNSEEN

LOG = "transcripts/claude-code/opus45-flat-agent/a7da6a22-facc-4fcd-8bab-f83c87862004.jsonl"
TRIGGER, KEEP, AT_LEAST = 30_000, 3, 5_000
CONFIG = config_from_flags(trigger=TRIGGER, keep=KEEP, clear_at_least=AT_LEAST)
GRID = [(4000 * t, keep, 3000 * least) for t in range(1, 51) for keep in range(1, 11) for least in range(20)]


def read_messages(path):
    thread = read_source(open_source(path)).threads[0]
    messages = [
        {"role": message["role"], "content": [b for b in message["content"] if b["type"] != UNSEEN]}
        for message in thread.messages[: thread.requests[-1].end]
    ]
    return messages, thread.requests


def lengthen(messages, times):
    """Repeat the turns after the first prompt, changing every id and text so that no count can be reused."""
    turns = json.dumps(messages[1:])
    copies = (
        re.sub(r'("toolu_|"(?:content|text|\w+_string)": ")', rf"\g<1>{n}_", turns) for n in range(times)
    )
    return [messages[0], *(message for copy in copies for message in json.loads(copy))]


def to_langchain(messages):
    """Return the converted messages, and how many of them each request sends."""
    converted, ends = [], []
    for message in messages:
        blocks = message["content"]
        if message["role"] == "assistant":
            calls = [
                {"id": b["id"], "name": b["name"], "args": b["input"]}
                for b in blocks
                if b["type"] == "tool_use"
            ]
            converted.append(AIMessage([b for b in blocks if b["type"] != "tool_use"], tool_calls=calls))
            continue
        converted += [
            ToolMessage(b["content"], tool_call_id=b["tool_use_id"])
            if b["type"] == "tool_result"
            else HumanMessage([b])
            for b in blocks
        ]
        ends.append(len(converted))
    return converted, ends


def with_langchain(converted, ends, trigger=TRIGGER, keep=KEEP, at_least=AT_LEAST, copy=list):
    edit = ClearToolUsesEdit(trigger=trigger, keep=keep, clear_at_least=at_least)
    sizes = []
    for end in ends:
        sent = copy(converted[:end])
        edit.apply(sent, count_tokens=count_tokens_approximately)
        sizes.append(count_tokens_approximately(sent))
    return sizes


def ask_litellm(python, model, messages, edit):
    """Return LiteLLM's seconds for the loop, each request's cleared uses, and each one's unedited size."""
    job = json.dumps({"model": model, "messages": messages, "edit": edit})
    script = Path(__file__).with_name("litellm_peer.py")
    return json.loads(
        subprocess.run([python, script], input=job, capture_output=True, text=True, check=True).stdout
    )


def from_messages(messages, model):
    return ctxsim.simulate({"model": model, "messages": messages}, CONFIG, cache="5m").totals


def forget_words(model):
    """Empty the tokenizer's memory of words. Like the peers' imports, loading its vocabulary is not timed."""
    text_counts._encoder.cache_clear()
    ctxsim.count_text("a", model)
    return ()


def race(work, goal, ours, peer, prepare=lambda: (), rounds=15, per=(1, 1)):
    """Take turns, so that both meet the same moods of the machine, and print the median times."""
    pairs = [(best_of(ours, 1, prepare) / per[0], best_of(peer, 1) / per[1]) for _ in range(rounds)]
    ours, peer = map(statistics.median, zip(*pairs, strict=True))
    print(f"{work:<58}{ours * 1000:>10.3f}{peer * 1000:>11.0f}{peer / ours:>10,.1f}x{goal:>9,}x", flush=True)


def show_profile(name, messages, model):
    """Say how much of a replay from messages is the counting of its text, and how much is the tokenizer."""
    family, batches = get_model(model).family, []
    with patch.object(text_counts, "mark", lambda *given: batches.append(mark(*given)) or batches[-1]):
        count_blocks(messages, family)
    counting = best_of(lambda: count_blocks(messages, family), 5, partial(forget_words, model))
    encoding = best_of(
        lambda encode: [encode(stream) for batch in batches for stream in batch],
        5,
        lambda: forget_words(model) or [text_counts._encoder(text_counts._VOCABULARY[family])],
    )
    print(
        f"  {name}: counting takes {counting * 1000:.0f} ms, and `tokenizers` {encoding * 1000:.0f} of those"
    )


def show_speed(path, messages, model, litellm):
    longer = lengthen(messages, 10)
    peer, slow = (partial(with_langchain, *to_langchain(sent)) for sent in (messages, longer))
    langchain, copying = best_of(peer, 3), best_of(partial(peer, copy=deepcopy), 3)
    print(f"LiteLLM: {litellm:.2f} s. LangChain: {langchain:.2f} s, or {copying:.2f} s with its deep copy.\n")
    assert langchain < litellm, "LangChain is no longer the fastest peer"
    print(f"{'work':<58}{'ctxsim ms':>10}{'peer ms':>11}{'ratio':>11}{'goal':>10}")
    (trace,) = [trace for trace in ctxsim.load(path) if trace.kind == "main"]

    def once(fresh):
        return [ctxsim.simulate(traces, CONFIG) for traces in fresh]

    def loaded():
        return [[ctxsim.load(trace.without_text()) for _ in range(10)]]

    race("one config on a loaded transcript, the first time", 100, once, peer, loaded, per=(10, 1))
    race("the same, after that", 100, partial(once, [trace] * 10), peer, per=(10, 1))
    cold = partial(forget_words, model)
    race("from a message list, counting included", 5, partial(from_messages, messages, model), peer, cold)
    race("the same at ten times the length", 200, partial(from_messages, longer, model), slow, cold, rounds=3)
    configs = [config_from_flags(trigger=t, keep=keep, clear_at_least=least) for t, keep, least in GRID]
    sample = GRID[137::500]
    race(
        f"a sweep of {len(configs):,}, per config (the peer: {len(sample)} of them)",
        20_000,
        partial(ctxsim.sweep, trace, configs),
        lambda: [peer(*config) for config in sample],
        rounds=5,
        per=(len(configs), len(sample)),
    )
    copying = best_of(partial(slow, copy=deepcopy), 1)
    print(f"  LangChain with its deep copy, at ten times the length: {copying:.0f} s")
    for name, sent in {"the message list": messages, "ten times the length": longer}.items():
        show_profile(name, sent, model)


def show_accuracy(messages, requests, litellm_sizes, cleared):
    """Sizes are compared as growth since the first request, because the log hides its system prompt."""
    model, converted = requests[0].model, to_langchain(messages)
    recorded = [request.recorded.usage.prompt for request in requests]
    ours = ctxsim.simulate(ctxsim.load({"model": model, "messages": messages})).threads[0].requests
    sizes = {
        "ctxsim": [request.input_tokens for request in ours],
        "LangChain": with_langchain(*converted, trigger=10**9),
        "LiteLLM": litellm_sizes,
    }
    print(f"\n{'':<12}{'median error in size, from text':>34}{'cleared counts equal to the server':>38}")
    for name, counted in sizes.items():
        errors = [
            abs((a - counted[0]) / (b - recorded[0]) - 1)
            for a, b in zip(counted[1:], recorded[1:], strict=True)
        ]
        print(f"{name:<12}{statistics.median(errors):>34.1%}{cleared[name]:>38}")


def series_messages(series):
    """Rebuild a recorded series as text in which a word is one token and four characters, for any counter."""
    messages = [{"role": "user", "content": [{"type": "text", "text": " the" * series["base_tokens"]}]}]
    for number, turn in enumerate(series["turns"]):
        calls, results = [{"type": "text", "text": " the" * turn["other_tokens"]}], []
        for place, call in enumerate(turn["calls"]):
            size = call["result_bytes"] if call["result_bytes"] < 100 else 4 * call["result_tokens"]
            calls.append({"type": "tool_use", "id": f"t{number}_{place}", "name": call["tool"], "input": {}})
            results.append(
                {"type": "tool_result", "tool_use_id": calls[-1]["id"], "content": (" the" * size)[:size]}
            )
        messages += [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    return messages


def cleared_counts(folder, python):
    """Count the requests of the token-triggered series whose cleared uses each tool gets right."""
    right, total = dict.fromkeys(("ctxsim", "LangChain", "LiteLLM"), 0), 0
    for series in json.loads((folder / "recordings" / "series.json").read_bytes()):
        edits = [edit for edit in series["context_management"]["edits"] if "keep" in edit]
        if not edits or edits[0]["trigger"]["type"] != "input_tokens":
            continue
        edit, messages = edits[0], series_messages(series)
        theirs = ClearToolUsesEdit(
            trigger=edit["trigger"]["value"],
            keep=edit["keep"]["value"],
            clear_at_least=edit["clear_at_least"]["value"],
            exclude_tools=edit.get("exclude_tools", ()),
        )
        by_litellm = ask_litellm(python, series["model"], messages, edit)["cleared"]
        for index, recorded in enumerate(series["recorded"]["cleared_tool_uses"]):
            sent = messages[: 2 * index + 1]
            ours = ctxsim.apply(model=series["model"], messages=sent, context_management={"edits": [edit]})
            converted = to_langchain(sent)[0]
            theirs.apply(converted, count_tokens=count_tokens_approximately)
            right["ctxsim"] += recorded == sum(applied["cleared_tool_uses"] for applied in ours.applied_edits)
            right["LangChain"] += recorded == sum(
                message.content == theirs.placeholder for message in converted
            )
            right["LiteLLM"] += recorded == by_litellm[index]
            total += 1
    return {name: f"{count} of {total}" for name, count in right.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("litellm_python", help="an interpreter that has LiteLLM")
    arguments = parser.parse_args()
    folder, python = arguments.data, arguments.litellm_python
    messages, requests = read_messages(folder / LOG)
    litellm = ask_litellm(python, requests[0].model, messages, CONFIG["edits"][0])
    show_speed(folder / LOG, messages, requests[0].model, litellm["seconds"])
    show_accuracy(messages, requests, litellm["sizes"], cleared_counts(folder, python))


if __name__ == "__main__":
    main()
