"""Count the tokens of plain text: the fewest pieces of the vocabulary that cover its marked stream.

A Unigram model whose pieces all score the same finds that cover. It remembers the words that it has seen,
in a cache of fixed size, and can be shared between threads and across a fork.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cache
from itertools import filterfalse
from typing import Any

import msgspec
lazy from tokenizers import Tokenizer, models, pre_tokenizers

from ctxsim.errors import InputError
from ctxsim.models import DEFAULT_MODEL, Family, get_model
from ctxsim.tokens.marking import CUT, DATA, mark

_VOCABULARY: dict[Family, str] = {"3.0": "3.0", "4.7": "4.7", "4.8": "4.7"}
_BATCH_CHARACTERS = 1 << 16  # Enough to spread the cost of a call, and small enough for the CPU's cache.


def count_text(text: str, model: str = DEFAULT_MODEL) -> int:
    """Count the tokens of a text alone, without any framing."""
    if not isinstance(text, str):
        raise InputError(
            "text", f"expected a string, not {type(text).__name__}", "For a request, use count_tokens."
        )
    return text_tokens(text, get_model(model).family)


def text_tokens(text: str, family: Family) -> int:
    """Count one text in a family's vocabulary."""
    return _count_batch([text], family)[0] if text else 0


def count_texts(texts: Iterable[str], family: Family, known: dict[str, int] | None = None) -> dict[str, int]:
    """Add each new text's count to those `known`. For short texts this is far faster than one call each."""
    counts = {} if known is None else known
    counts[""] = 0
    for batch in _batches(filterfalse(counts.__contains__, dict.fromkeys(texts))):
        counts.update(zip(batch, _count_batch(batch, family), strict=True))
    return counts


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, characters = [], 0
    for text in texts:
        batch.append(text)
        characters += len(text)
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _count_batch(texts: list[str], family: Family) -> list[int]:
    encode = _encoder(_VOCABULARY[family])
    # The frame's line feeds, which absorb those that end a text, are one token and not the text's.
    return [len(encode(stream)) - 1 for stream in mark(texts, family)]


@cache
def _encoder(vocabulary: str) -> Callable[[str], Sized]:
    pieces = msgspec.json.decode((DATA / f"vocabulary-{vocabulary}.json").read_bytes(), type=list[str])
    tokenizer: Any = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces]))
    tokenizer.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(chr(CUT))
    if not hasattr(tokenizer, "compile"):  # LiteLLM keeps an environment below version 1, which is slower.
        return lambda stream: tokenizer.encode_batch_fast([stream])[0]
    encode: Callable[[str], Sized] = tokenizer.compile().encode
    return encode
