import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxsim.errors import InputError
from ctxsim.models import FAMILIES
from ctxsim.tokens import count_blocks, count_text
from ctxsim.tokens.marking import DATA
from ctxsim.tokens.text import count_texts, text_tokens
from ctxsim.tokens.update_vocabulary import data_files

FRAMES = {"3.0": 7, "4.7": 11, "4.8": 6}
PROSE = json.loads(Path(__file__).with_name("prose.json").read_bytes())

# What ctok 1.3.0 gives for each family, less the request frame.
COUNTS = {
    "a": (1, 1, 1),
    " a": (1, 1, 2),
    "  a": (2, 2, 2),
    "1": (2, 2, 1),
    " 1": (2, 2, 2),
    ".": (1, 1, 1),
    "'s": (2, 2, 1),
    "'quoted' text": (5, 7, 6),
    "\n": (1, 1, 0),
    "\na": (3, 3, 2),
    "a\n\n\n": (1, 1, 1),
    "a\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n": (2, 2, 2),
    "a. ": (3, 3, 3),
    "a .  b": (4, 4, 4),
    "it's Bob's, isn't it? WE'LL see": (15, 18, 18),
    "HTTP HTTPServer parseURL Title I A": (8, 18, 18),
    "line one\r\nline two\r\n": (5, 5, 5),
    "\ttab\x00nul\x07bell": (6, 8, 7),
    "def f(x):\n        return {'k': [1, 22, 333, 4444]}  # note\n": (27, 29, 29),
    "https://example.org/a_b-c?d=1&e=%20": (19, 20, 20),
    "it\u2019s \u201ccurly\u201d": (6, 7, 7),
    "e\u0301 and \xa0no-break\ue000": (6, 6, 6),
    "lone \ud800 surrogate": (4, 7, 7),
    "\U00020000 \u9f98": (8, 8, 7),
}
PROSE_COUNTS = {
    "arabic": (90, 90, 90),
    "bengali": (86, 86, 86),
    "chinese": (77, 77, 76),
    "emoji": (71, 76, 76),
    "french": (57, 70, 70),
    "german": (56, 76, 76),
    "greek": (75, 82, 82),
    "hebrew": (59, 59, 59),
    "hindi": (92, 92, 92),
    "japanese": (70, 70, 70),
    "korean": (74, 75, 74),
    "russian": (61, 66, 66),
    "tamil": (70, 70, 70),
    "thai": (89, 89, 89),
    "turkish": (47, 53, 53),
    "vietnamese": (57, 63, 63),
}

ASCII_PARTS = [*map(chr, range(128)), *"''''''        \n\n", "s", "ll", "ve", "the", "The", "HTTP", "\n" * 14]
OTHER_PARTS = [*"éÉßİΣσςяЯ你。，’“\u0301\u200b\xa0😀²कि्ก็\ue000\u3000→அ\ud800", *"aA''   .1\n", "ДОМА"]


def texts_of(parts):
    return st.lists(st.sampled_from(parts), min_size=1, max_size=12).map("".join)


@pytest.fixture(scope="module")
def ctok():
    return pytest.importorskip("ctok")


@pytest.mark.parametrize(
    ("text", "counts"),
    [*COUNTS.items(), *((PROSE[name], PROSE_COUNTS[name]) for name in PROSE)],
    ids=lambda value: ascii(value)[:30],
)
def test_counts_equal_those_taken_from_ctok(text, counts):
    assert tuple(text_tokens(text, family) for family in FAMILIES) == counts


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=60)
@given(texts=st.lists(texts_of(ASCII_PARTS) | texts_of(OTHER_PARTS), min_size=10, max_size=20))
def test_any_text_counts_as_in_ctok(ctok, family, texts):
    counts = count_texts(texts, family)
    assert [counts[text] for text in texts] == [
        ctok.token_count(text, family) - FRAMES[family] for text in texts
    ]


@pytest.mark.parametrize("family", ["3.0", "4.8"])
def test_no_cut_falls_inside_a_piece(ctok, family):
    pieces = [piece for piece in ctok.pieces(family) if "⟨" not in piece and not piece.isalpha()]
    counts = count_texts(pieces, family)
    assert [
        piece for piece in pieces if counts[piece] != ctok.token_count(piece, family) - FRAMES[family]
    ] == []


def test_the_shipped_data_is_what_ctok_gives(ctok):
    for name, content in data_files().items():
        assert json.loads((DATA / name).read_bytes()) == json.loads(content), name


@given(
    texts=st.lists(texts_of(ASCII_PARTS) | st.text(max_size=20), max_size=6), family=st.sampled_from(FAMILIES)
)
def test_a_text_counts_the_same_in_a_batch_as_alone(texts, family):
    counts = count_texts(texts, family)
    assert [counts[text] for text in texts] == [text_tokens(text, family) for text in texts]


def test_texts_beyond_one_batch_are_all_counted():
    texts = ["the " * words + "end" for words in range(0, 30_000, 5_000)]
    counts = count_texts(texts, "4.8")
    assert [counts[text] for text in texts] == list(range(1, 30_000, 5_000))


@given(before=texts_of(ASCII_PARTS), after=texts_of(ASCII_PARTS), family=st.sampled_from(FAMILIES))
def test_neighbouring_text_blocks_cost_what_they_do_joined(before, after, family):
    before, after = before[:40], after[:40]
    message = {"role": "user", "content": [{"type": "text", "text": text} for text in (before, after)]}
    assert sum(count_blocks([message], family).tokens) == text_tokens(before + after, family)


def test_the_model_picks_the_vocabulary():
    models = ["claude-sonnet-4-5-20250929", "claude-opus-4-7", "claude-opus-5-5"]
    assert tuple(count_text(PROSE["german"], model) for model in models) == PROSE_COUNTS["german"]
    assert count_text(PROSE["german"]) == PROSE_COUNTS["german"][2]
    assert [count_text("", model) for model in models] == [0, 0, 0]


@pytest.mark.parametrize("value", [None, b"bytes", ["a", "list"]])
def test_what_is_not_text_is_refused(value):
    with pytest.raises(InputError, match=type(value).__name__):
        count_text(value)


def test_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(count_text, [*PROSE.values()] * 20))
    assert counts == [PROSE_COUNTS[name][2] for name in PROSE] * 20


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_can_count():
    text = "the " * 200_000 + "end"
    assert count_text(text) == 200_001
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_text, (text,)).get(timeout=60) == 200_001
