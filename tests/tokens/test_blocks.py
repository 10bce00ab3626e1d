from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxsim.models import FAMILIES
from ctxsim.tokens import PLACEHOLDER, count_blocks, count_request, count_text
from ctxsim.transcripts.model import UNSEEN
from tests.tokens.samples import TOOL, assistant, call, document, image, result, saved, text, user

CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
THINKING = ("thinking", "redacted_thinking")
MODELS = {"3.0": "claude-sonnet-4-6", "4.7": "claude-opus-4-7", "4.8": "claude-opus-5-5"}

words = st.sampled_from(["", "Hello", " 12 apples.\n", "</b>", "<b>", "it's\n\n", "你好。", "- x "])
numbers = st.integers(0, 2)
documents = st.builds(document, words, st.booleans())
parts = st.one_of(
    st.builds(text, words),
    documents,
    st.just(image(saved("PNG", 30, 60))),
    st.sampled_from([{"type": "tool_reference", "tool_name": name} for name in ("look", "other")]),
)
results = st.builds(
    lambda block, error: {**block, "is_error": error},
    st.builds(result, numbers, words | st.lists(parts, max_size=2)),
    st.booleans(),
)
calls = st.builds(lambda number, value: call(number, q=value, n=[1]), numbers, words)
blocks = st.one_of(
    parts,
    results,
    calls,
    calls.map(lambda block: {**block, "type": "server_tool_use"}),
    results.map(lambda block: {**block, "type": "mcp_tool_result"}),
    words.map(lambda value: {"type": "thinking", "thinking": value, "signature": "s" * 300}),
    st.sampled_from(
        [
            {"type": "redacted_thinking", "data": "d" * 900},
            {"type": "compaction", "content": None},
            {"type": UNSEEN, "tokens": 17},
            {"type": "new_kind", "value": 1},
        ]
    ),
)
COMPACTION = {"type": "compaction", "content": "So far, so good."}


def threads(block):
    roles = st.sampled_from(["user", "assistant", "user", "assistant", "system"])
    return st.lists(
        st.fixed_dictionaries({"role": roles, "content": st.lists(block, max_size=4)}), max_size=6
    )


any_thread = threads(blocks | st.just(COMPACTION))
families = st.sampled_from(FAMILIES)


def total(messages, family="4.8"):
    return count_request({"messages": messages, "tools": [TOOL]}, MODELS[family])


def cleared(messages, chosen):
    """Clear the chosen blocks, numbered through the whole thread."""
    places = count()

    def clear(block):
        if next(places) not in chosen:
            return [block]
        if block["type"].endswith("tool_result"):
            return [{**block, "content": PLACEHOLDER}]
        if block["type"] in CALLS:
            return [{**block, "input": {}}]
        return [] if block["type"] in THINKING else [block]

    return [
        {**message, "content": [left for block in message["content"] for left in clear(block)]}
        for message in messages
    ]


@given(messages=any_thread, family=families)
def test_every_prefix_is_the_head_and_a_sum_of_blocks(messages, family):
    tokens = count_blocks(messages, family, [TOOL]).tokens
    for end in range(len(messages) + 1):
        sent = sum(len(message["content"]) for message in messages[:end])
        assert total(messages[:end], family) == total([], family) + sum(tokens[:sent])


@settings(max_examples=200)
@given(messages=any_thread, family=families, some=st.sets(st.integers(0, 23), min_size=6))
def test_clears_free_what_they_promise_alone_and_together(messages, family, some):
    clearable = count_blocks(messages, family, [TOOL]).clearable
    whole, every = total(messages, family), set(range(len(clearable)))
    for chosen in [*({place} for place in every), some & every, every]:
        assert whole - total(cleared(messages, chosen), family) == sum(clearable[place] for place in chosen)


@given(
    before=any_thread, lead=st.lists(calls), beside=st.lists(blocks), after=threads(blocks), family=families
)
def test_nothing_before_a_compaction_block_bears_on_the_rest(before, lead, beside, after, family):
    tokens = count_blocks([*before, assistant(*lead, COMPACTION, *beside), *after], family, [TOOL]).tokens
    dropped = sum(len(message["content"]) for message in before) + len(lead)
    rest = [assistant(COMPACTION, *beside), *after]
    assert total(rest, family) == total([], family) + sum(tokens[dropped:])


KEYS = (
    "type role content text input name id tool_use_id source data citations tokens title thinking signature"
)
TYPES = "text image document tool_use tool_result thinking compaction search_result tool_addition content"
TYPES += f" web_search_result web_fetch_result tool_reference x_tool_result {UNSEEN}"
odd_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "\ud800", *TYPES.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=5,
)


@pytest.mark.parametrize("kind", TYPES.split())
@settings(max_examples=15)
@given(value=odd_json, family=families)
def test_odd_shapes_are_counted_and_never_raise(kind, value, family):
    block = {**dict.fromkeys(KEYS.split(), value), "type": kind}
    counts = count_blocks([user(block, result(1, [block]), value)], family, [value])
    assert [len(column) for column in counts] == [3, 3, 3]
    assert all(isinstance(tokens, int) for tokens in counts.tokens)


def test_a_small_request_by_hand():
    messages = [{"role": "user", "content": "the"}, assistant(text("the end")), user(text("end"))]
    assert [count_request({"messages": messages}, model) for model in MODELS.values()] == [17, 21, 14]


def test_text_blocks_run_together():
    assert total([user(text("the th"), text("e end"))]) == total([user(text("the the end"))])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_turn_costs_the_same_in_several_messages(family):
    asked, answers = [call(1, q="a"), call(2, q="b")], [result(1, "one"), result(2, "two"), text("Go on")]
    whole = [user(text("Hi")), assistant(*asked), user(*answers)]
    split = [user(text("Hi")), *map(assistant, asked), *map(user, answers)]
    assert total(split, family) == pytest.approx(total(whole, family), abs=1)


def test_the_placeholder_has_the_size_that_the_server_implies():
    assert (count_text(PLACEHOLDER, "claude-opus-5-5"), count_text(PLACEHOLDER, "claude-sonnet-4-6")) == (
        13,
        10,
    )


def test_clearing_a_tiny_result_costs_tokens():
    assert count_blocks([user(result(1, "ok"))], "4.8").clearable[0] < 0


@pytest.mark.parametrize(
    ("block", "guessed"),
    [
        (text("Hi"), False),
        (result(1, [text("Hi"), image(saved("PNG", 9, 9))]), False),
        (document("Hi"), False),
        ({"type": "tool_reference", "tool_name": "look"}, False),
        ({"type": "thinking", "thinking": "Hmm", "signature": "s" * 240}, False),
        ({"type": "thinking", "thinking": "A summary", "signature": "s" * 4000}, True),
        ({"type": "thinking", "thinking": "", "signature": "s" * 240}, True),
        ({"type": "tool_reference", "tool_name": "other"}, True),
        ({"type": "image", "source": {"type": "url", "url": "https://example.org/a.png"}}, True),
        (result(1, [image("not an image")]), True),
        ({"type": "document", "source": {"type": "file", "file_id": "file_1"}}, True),
        ({"type": "web_search_tool_result", "content": [{"type": "web_search_result"}]}, True),
        ({"type": UNSEEN, "tokens": 5}, True),
    ],
)
def test_estimates_are_flagged(block, guessed):
    assert count_blocks([user(block)], "4.8", [TOOL]).guessed == [guessed]


def test_unseen_blocks_cost_what_they_say_and_null_compaction_nothing():
    counts = count_blocks([user({"type": UNSEEN, "tokens": 123}), assistant({"type": "compaction"})], "4.8")
    assert counts.tokens == [123, 0]


def test_hidden_thinking_is_sized_by_its_signature():
    short, long = ({"type": "thinking", "thinking": "", "signature": "s" * size} for size in (1000, 12000))
    assert count_blocks([assistant(short, long)], "4.8").tokens == [196, 3196]


def test_the_citation_prompt_is_paid_once():
    tokens = count_blocks([user(document("One.", cited=True), document("One.", cited=True))], "3.0").tokens
    assert tokens[0] - tokens[1] == pytest.approx(520, abs=1)
