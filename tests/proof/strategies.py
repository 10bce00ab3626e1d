"""Hypothesis strategies for valid requests, and for configs that sit on the edges of the rules.

Thresholds are drawn as offsets from sizes that the reference measures, so they stay on an edge while
the conversation shrinks.
"""

import base64
import io
from functools import cache

from hypothesis import strategies as st
from PIL import Image

from ctxsim.config import Rules
from ctxsim.live.counter import thinking_on
from ctxsim.models import get_model
from tests.proof.reference import COMPACT, THINKING, TOOLS, Prompt, blocks_of

# One of each vocabulary, with both thinking defaults, with and without compaction.
MODELS = ("claude-opus-5-5", "claude-sonnet-4-6", "claude-sonnet-4-5", "claude-opus-4-7")
NAMES = ("read", "search", "memory_lookup")
TOOL_LIST = [{"name": name, "description": "A tool.", "input_schema": {"type": "object"}} for name in NAMES]
# Blocks that the real server may take only if it made them itself.
SEALED = frozenset({"thinking", "server tools", "compaction"})

nudges = st.sampled_from([0, -1, 1])
tool_names = st.sampled_from([["search"], ["read"], ["search", "absent"], ["read", "memory_lookup"]])


@cache
def one_in(n):
    return st.sampled_from([False] * (n - 1) + [True])


def words(count):
    return " ".join(["plum"] * count)


def text(value):
    return {"type": "text", "text": value}


def sealed(size):
    return base64.b64encode(b"s" * size).decode()


@cache
def image():
    file = io.BytesIO()
    Image.new("1", (140, 84)).save(file, "PNG")
    data = base64.b64encode(file.getvalue()).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def thought(size):
    return {"type": "thinking", "thinking": words(size), "signature": sealed(5 * size + 180)}


def search(name, size):
    page = {"type": "web_search_result", "url": "https://example.com/", "title": "Plums"}
    return [
        {"type": "server_tool_use", "id": name, "name": "web_search", "input": {"query": "plums"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": name,
            "content": [page | {"encrypted_content": sealed(size)}],
        },
    ]


LARGE = [words(40), words(150), words(400)]
EDGES = [
    *("", "x", "x" * 46, "x" * 47, "語" * 15, "語" * 16),  # T5
    *(
        [],
        [text("x" * 23), text("y" * 23)],
        [text("x" * 23), text("y" * 24)],
        [text("ok"), image()],
        [image()],
    ),
]
contents = st.sampled_from(LARGE * 6 + EDGES)
arguments = st.sampled_from([{}, {"path": "a.txt"}, {"path": "b.txt", "body": words(60)}])
thoughts = st.sampled_from([thought(20), thought(120), {"type": "redacted_thinking", "data": sealed(400)}])


@st.composite
def exchanges(draw, number, features):
    """One assistant message and the user message that answers it."""
    said, answer = [], []
    if "compaction" in features and draw(one_in(4)):
        said.append({"type": "compaction", "content": draw(st.sampled_from([words(30), words(30), None]))})
    if "thinking" in features and not draw(one_in(3)):
        said.append(draw(thoughts))
    if "server tools" in features and draw(one_in(3)):
        said += search(f"srvtoolu_{number}", 600)
    calls = draw(st.sampled_from([1, 1, 1, 0, 2, 3] + [0, 0] * ("thinking" in features)))
    if not calls or draw(one_in(3)):
        # Longer than any frame's tail, so that a later cache entry is never estimated to be the shorter.
        said.append(text("On it, and one step at a time."))
    for index in range(calls):
        name = f"toolu_{number}_{index}"
        said.append(
            {
                "type": "tool_use",
                "id": name,
                "name": draw(st.sampled_from([*NAMES[:2], *NAMES])),
                "input": draw(arguments),
            }
        )
        answer.append({"type": "tool_result", "tool_use_id": name, "content": draw(contents)})
        if answer[-1]["content"] and draw(one_in(8)):
            answer[-1]["is_error"] = True
    if calls > 1 and draw(one_in(4)):
        answer.reverse()
    if not calls or draw(one_in(8)):
        answer.append(text("Now the next one."))
    return [{"role": "assistant", "content": said}, {"role": "user", "content": answer}]


@st.composite
def conversations(draw, models=MODELS, features=SEALED, max_turns=7):
    """A request body with no config."""
    model = draw(st.sampled_from(models))
    features = {name for name in sorted(features) if draw(one_in(2 if name == "thinking" else 4))}
    if not get_model(model).compacts:
        features.discard("compaction")
    body = {"model": model, "tools": TOOL_LIST, "messages": [{"role": "user", "content": [text("Go.")]}]}
    if size := draw(st.sampled_from([0, 20, 1200])):
        body["system"] = [text(words(size))]
    if "thinking" in features:
        body["thinking"] = thinking_on(model)
    if "server tools" in features:
        body["tools"] = [*TOOL_LIST, {"type": "web_search_20250305", "name": "web_search"}]
    # Most rules show only in a long conversation, and Hypothesis favours short ones.
    for number in range(min(max_turns, 1 + draw(st.integers(0, 3 * max_turns)))):
        body["messages"] += draw(exchanges(number, features))
    return body


def amount(unit, value):
    return {"type": unit, "value": value}


def configured(body, *edits):
    return {**body, "context_management": {"edits": list(edits)}} if edits else body


def has_block(body, kind):
    return any(block["type"] == kind for message in body["messages"] for block in blocks_of(message))


def pick(draw, values):
    """Draw one of `values`, by a choice that stays valid as they change. It shrinks to the last."""
    return values[-1 - draw(st.sampled_from([0, 1, 2, 1, 2, 3, 4, 5, 6])) % len(values)]


@st.composite
def thinking_edits(draw):
    keep = draw(
        st.sampled_from([*(amount("thinking_turns", n) for n in (1, 2, 2, 3)), "all", {"type": "all"}, None])
    )
    return {"type": THINKING, "keep": keep} if keep else {"type": THINKING}


@st.composite
def tool_edits(draw, measure):
    """`measure` gives the reference's view of the request under a draft of the edit."""
    edit = {"type": TOOLS, "trigger": amount("input_tokens", 1)}
    if (keep := draw(st.sampled_from([1, 1, 1, 0, 0, 2, 2, None]))) is not None:
        edit["keep"] = amount("tool_uses", keep)
    if draw(st.booleans()):
        edit["exclude_tools"] = draw(tool_names)
    if draw(one_in(3)):
        edit["clear_tool_inputs"] = draw(st.booleans() | tool_names)
    kind = draw(st.sampled_from(["edge", "uses", "edge", "uses", "second edge", "low", "warning"]))
    if kind == "uses":
        edit["trigger"] = amount("tool_uses", draw(st.sampled_from([2, 3, 2, 3, 1, 4])))
    elif kind != "low":
        edit["trigger"] = amount("input_tokens", 10**6)
        for _ in range(2 if kind == "second edge" else 1):  # The second is a level after a clear.
            level = pick(draw, measure(edit).levels)
            value = int(level / 0.9) if kind == "warning" else level
            edit["trigger"] = amount("input_tokens", max(1, value + draw(nudges)))
    if kind == "low" or draw(one_in(4)):
        never = measure(edit | {"clear_at_least": amount("input_tokens", 10**6)})
        edit["clear_at_least"] = amount(
            "input_tokens", max(0, pick(draw, [0, *never.savings]) + draw(nudges))
        )
    return edit


@st.composite
def edit_lists(draw, body, rules=None, compact=False):
    """Edits for `body`. Its compaction trigger, if any, is the default, which these sizes never reach."""
    before = [draw(thinking_edits())] if "thinking" in body and not draw(one_in(4)) else []
    needed = compact or has_block(body, "compaction")  # V7
    after = [{"type": COMPACT}] if needed or (get_model(body["model"]).compacts and draw(one_in(8))) else []
    if (before or after) and draw(one_in(5)):
        return before + after
    edit = draw(tool_edits(lambda draft: Prompt(configured(body, *before, draft, *after), rules)))
    return before + ([*after, edit] if after and draw(one_in(4)) else [edit, *after])


@st.composite
def requests(draw, rules=None, **shape):
    """A request body with a config."""
    body = draw(conversations(**shape))
    return configured(body, *draw(edit_lists(body, rules)))


RIVALS = {
    "trigger_level": "unedited",
    "stops": "result",
    "clear_at_least": "batches",
    "tiny_result_unit": "characters",
    "keep_zero_clears_newest": False,
    "placeholder_extra_tokens": 7,
    "cleared_input_extra_tokens": 3,
    "clears_server_tools": False,
    "warning_tokens": 50,
    "warning_from": 0.75,
    "count_tokens_warns": True,
    "every_turn_takes_a_slot": True,
    "trigger_sees_thinking_cleared": False,
    "resends_compacted": False,
    "compacts_at_trigger": True,
}


@st.composite
def rule_settings(draw):
    """The defaults, or a mix of them and their rivals."""
    if draw(st.booleans()):
        return Rules(**{name: value for name, value in RIVALS.items() if draw(one_in(3))})
    return Rules()
