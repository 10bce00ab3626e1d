"""Whole agent runs: a strategy for them, and each as the reference and as ctxsim take it."""

import copy
from dataclasses import dataclass, replace

import msgspec
from hypothesis import strategies as st

from ctxsim.config import Compact, Rules, parse_config
from ctxsim.transcripts.model import Breakpoint, Request, Thread
from tests.proof.reference import COMPACT, THOUGHTS
from tests.proof.reference_cache import Session
from tests.proof.strategies import (
    amount,
    configured,
    conversations,
    edit_lists,
    nudges,
    one_in,
    pick,
    rule_settings,
    text,
)

# Around each TTL, alone and in twos, so that a renewal shows.
gaps = st.sampled_from([5] * 8 + [150, 151, 300, 301, 3600, 3601])
SIBLINGS = {"claude-opus-5-5": "claude-sonnet-5-5", "claude-sonnet-4-6": "claude-opus-4-6"}


@dataclass
class Run:
    messages: list
    requests: list  # Of `Request`.
    edits: list
    rules: Rules
    summary_tokens: int = 3000

    def thread(self):
        return Thread("run", self.messages, self.requests)

    def config(self):
        """Compaction triggers go round the API's minimum, to keep the runs small."""
        config = parse_config({"edits": [edit for edit in self.edits if edit["type"] != COMPACT]})
        compact = [msgspec.convert(edit, Compact) for edit in self.edits if edit["type"] == COMPACT]
        return msgspec.structs.replace(config, compact=compact[0] if compact else None)

    def body(self, request):
        messages = [
            {**message, "content": list(message["content"])} for message in self.messages[: request.end]
        ]
        for mark in request.breakpoints:
            content = messages[mark.message]["content"]
            content[mark.block] = marked(content[mark.block], mark.ttl)
        return configured({**request.body, "messages": messages}, *self.edits)

    def served(self):
        session = Session(self.rules, self.summary_tokens)
        return [session.send(self.body(request), request.time or 0) for request in self.requests]


def marked(block, ttl):
    return {**block, "cache_control": {"type": "ephemeral", "ttl": ttl}}


def breakpoints(style, messages, end, ttl, head_ttl):
    """The marks that a client with this habit puts in `messages[:end]`."""
    places = {
        "last": [end - 1],
        "last two": [end - 3, end - 1],
        "first and last": [0, end - 1],
        "first": [0],
        "reply": [end - 2],
        "inside": [end - 2, end - 1],
    }.get(style, [])
    marks = [
        Breakpoint(m, 0 if style == "inside" else len(messages[m]["content"]) - 1, ttl)
        for m in sorted(set(places))
        if m >= 0
    ]
    if style == "first and last":  # The opening turn is worth keeping for longer.
        marks[0] = Breakpoint(0, 0, head_ttl)
    return tuple(
        mark for mark in marks if messages[mark.message]["content"][mark.block]["type"] not in THOUGHTS
    )


def changed(head, change):
    """Change one cache tier and no size."""
    head = copy.deepcopy(head)
    if change == "tools":
        head["tools"][:2] = reversed(head["tools"][:2])
    elif change == "system" and "system" in head:
        words = head["system"][0]["text"]
        head["system"][0]["text"] = words[:-4] + ("pear" if words.endswith("plum") else "plum")
    elif change == "tool_choice":
        head["tool_choice"] = {"type": "none" if head.get("tool_choice") != {"type": "none"} else "auto"}
    elif change == "thinking" and "budget_tokens" in head.get("thinking", {}):
        head["thinking"]["budget_tokens"] += 1
    elif change == "model":
        sibling = SIBLINGS.get(head["model"], head["model"])
        if (sibling, head.get("thinking")) != (
            "claude-opus-4-6",
            {"type": "adaptive"},
        ):  # That adds a prompt.
            head["model"] = sibling
    return head


@st.composite
def runs(draw, compact=False):
    body = draw(conversations(features={"thinking", "server tools"}))
    messages = body["messages"]
    if long_turn := draw(one_in(4)):  # A turn long enough to put the last entry at the edge of the lookback.
        said = pick(draw, messages[1::2])["content"]
        said[-1:-1] = [text("Hm.")] * draw(st.integers(16, 19))
    head_ttl, ttl = draw(st.sampled_from([("5m", "5m"), ("5m", "5m"), ("1h", "1h"), ("1h", "5m")]))
    head = {key: value for key, value in body.items() if key != "messages"}
    for tier in ("tools", "system"):
        if tier in head and draw(st.booleans()):
            head[tier] = [*head[tier][:-1], marked(head[tier][-1], head_ttl)]
    style = draw(
        st.sampled_from(
            ["last", "automatic", "last two", "first and last", "first", "reply", "inside", "none"]
        )
    )
    if style == "automatic":
        head = marked(head, ttl)
    time, requests = draw(st.sampled_from([1000, 1000, 1000, None])), []
    for end in range(1, len(messages) + 1, 2):
        if end < len(messages) and draw(one_in(10)):  # A stop at which the log has no request.
            continue
        if requests and draw(one_in(10)):
            head = changed(
                head, draw(st.sampled_from(["tools", "system", "tool_choice", "thinking", "model"]))
            )
        time = time and time + draw(gaps)
        marks = breakpoints(style, messages, end, ttl, head_ttl)
        requests.append(
            Request(end, model=head["model"], time=time, body=head, whole=True, breakpoints=marks)
        )
    rules = draw(rule_settings())
    run = Run(messages, requests, draw(edit_lists(body, rules, compact)), rules)
    # Nothing says where a client that paused puts a mark that its summary has swallowed, so pauses
    # are tried only where the last mark is at the end, and finds the summary by itself.
    may_pause = not long_turn and style not in ("first", "reply", "inside")
    return draw(compacting(run, may_pause)) if compact else run


@st.composite
def compacting(draw, run, may_pause):
    """Lower the compaction trigger to the size of one of the run's requests."""
    size = pick(draw, [served.size for served in run.served()])
    tuned = {
        "trigger": amount("input_tokens", size + draw(nudges)),
        "pause_after_compaction": may_pause and draw(st.booleans()),
    }
    edits = [edit | tuned if edit["type"] == COMPACT else edit for edit in run.edits]
    return replace(run, edits=edits, summary_tokens=draw(st.sampled_from([30, 600])))
