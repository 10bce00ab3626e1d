"""Turn texts into the marked byte streams that the vocabulary's pieces cover.

Words and punctuation get markers at their edges, capitals become a marker and a small letter, and a single
space between two markers goes. What a byte turns into depends only on its kind and on its two neighbours'
kinds, so a whole batch is marked by one table look-up per byte. `text.py` counts the result.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctxsim.models import Family

DATA = Path(__file__).with_name("data")

# Control characters never survive normalising, so they are free to serve as markers.
BOW, EOW, SHIFT, CAPS = 1, 2, 3, 4  # Beginning and end of a word; one capital; all capitals.
CUT = 5  # No piece crosses here, so the tokenizer can remember what lies between two cuts.
_NEXT_TEXT, _TEXT_START = b"\x06", b"\x07"

# The kinds of byte. The first ten come from the character, and the others from its surroundings.
(
    PLAIN,  # Tabs, line feeds and the later bytes of an ideograph. These three kinds get no markers.
    DIGIT,
    IDEOGRAPH,  # The first byte of one, or of a Hangul syllable or an emoji.
    SPACE,
    PUNCTUATION,
    APOSTROPHE,
    START,  # The start of a message, where older models behave as if a space stood before the text.
    LOWER,  # Any letter that stays as it is typed.
    CAPITAL,
    CAPITAL_TAIL,  # The later UTF-8 bytes of a capital.
    ALL_CAPITALS,  # The head of a word of four capitals or more.
    QUOTE,  # An apostrophe before a word.
    CONTRACTION,  # The apostrophe of 's, 't, 'd, 'm, 'll, 're or 've.
) = range(_KIND_COUNT := 13)
_RADIX = np.array(_KIND_COUNT, np.uint16)  # numpy would convert a plain int on every use.
_LETTERS = range(LOWER, ALL_CAPITALS + 1)
_MARKED_PUNCTUATION = (PUNCTUATION, APOSTROPHE)

_CONTROLS = bytes([*range(1, 9), *range(11, 32), 127])
_NUL_TO_SPACE = bytes.maketrans(b"\0", b" ")
_ODD_CHARACTERS = re.compile(
    "[\x80-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\ud800-\udfff\ue000-\uf8ff]"
)
_CURLY_QUOTES = (("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'))
_QUOTES = re.compile(b"%c(?=[%c%c])" % (APOSTROPHE, LOWER, CAPITAL))
_CONTRACTIONS = re.compile(rb"'(?:[stdm]|ll|re|ve)(?![A-Za-z])")
# Over kinds: a word that has a capital at its head and another later. The group matches if the word has four
# letters or more, all capitals.
_LETTER_KINDS = bytes.maketrans(b"lCt", bytes([LOWER, CAPITAL, CAPITAL_TAIL]))
_SEVERAL_CAPITALS = re.compile(rb"C(?<![lCt]C)(?:(t*+(?:Ct*+){3,}+(?!l))|[lt]*+C)".translate(_LETTER_KINDS))
_WIDE_SHIFTED = re.compile(b"%c%c[\xc0-\xff][\x80-\xbf]+" % (SHIFT, BOW))
_CAPPED = re.compile(b"%c[^%c]+" % (CAPS, EOW))


def mark(texts: Sequence[str], family: Family) -> list[str]:
    """Return each text's stream, one character a byte. Each ends with the two line feeds of the frame."""
    # The outermost line feed on each side is only there to be a neighbour.
    raw = b"\n%b\n\n\n" % (b"\n\n" + _NEXT_TEXT).join([_normalise(text, family) for text in texts])
    codes = np.frombuffer(raw, np.uint8)
    kinds = _kinds(raw, codes, family).astype(np.uint16)
    windows = (kinds[:-2] * _RADIX + kinds[1:-1]) * _RADIX + kinds[2:]
    slots = _slot_table().take(windows).view(np.uint8)
    slots[2::4] += codes[1:-1]
    stream = slots.tobytes().translate(None, b"\0")
    if not raw.isascii():
        stream = _WIDE_SHIFTED.sub(_lower, stream)
    if CAPS in stream:
        stream = _CAPPED.sub(_lower, stream)
    return stream.decode("latin-1").split(_NEXT_TEXT.decode())


def _normalise(text: str, family: Family) -> bytes:
    """Encode a text without what the model never sees, and with the start that its family gives it."""
    typed_space = text.startswith(" ")
    if not text.isascii():
        text = _ODD_CHARACTERS.sub(_ordinary, unicodedata.normalize("NFC", text))
        text = text.replace("\u0e4d\u0e32", "\u0e33")  # Thai SARA AM, which NFC leaves in two parts.
        if family == "3.0":
            for curly, straight in _CURLY_QUOTES:
                text = text.replace(curly, straight)
    raw = text.encode().translate(_NUL_TO_SPACE, _CONTROLS)
    if family == "4.8":
        return raw
    return _TEXT_START + (raw[1:] if typed_space and raw[1:2] != b" " else raw)


def _ordinary(match: re.Match[str]) -> str:
    return {"Cc": "", "Co": "", "Cs": "\ufffd"}.get(unicodedata.category(match[0]), " ")


def _lower(match: re.Match[bytes]) -> bytes:
    return match[0].decode().replace("Σ", "σ").lower().encode()  # Never the final form of sigma.


def _kinds(raw: bytes, codes: NDArray[np.uint8], family: Family) -> NDArray[np.uint8]:
    """Give the kind of every byte."""
    listed = bytearray(raw.translate(_ASCII_KINDS))
    if not raw.isascii():
        wide = (codes > 0x7F).nonzero()[0]
        wide_kinds = codes[wide].tobytes().decode().translate(_WIDE_KINDS)
        np.frombuffer(listed, np.uint8)[wide] = np.frombuffer(wide_kinds.encode(), np.uint8)
    if APOSTROPHE in listed:
        for match in _QUOTES.finditer(listed):
            listed[match.start()] = QUOTE
        for match in _CONTRACTIONS.finditer(raw):
            start, end = match.span()
            if listed[start - 1] not in _MARKED_PUNCTUATION and listed[end] not in _LETTERS:
                listed[start] = CONTRACTION
    all_capitals = ALL_CAPITALS if family == "3.0" else LOWER
    for match in _SEVERAL_CAPITALS.finditer(listed):
        listed[match.start()] = all_capitals if match.lastindex else LOWER
    return np.frombuffer(listed, np.uint8)


def _ascii_kind(character: str) -> int:
    if character.isalpha():
        return CAPITAL if character.isupper() else LOWER
    if special := {" ": SPACE, "'": APOSTROPHE, _TEXT_START.decode(): START}.get(character):
        return special
    return DIGIT if character.isdigit() else PUNCTUATION if character.isprintable() else PLAIN


@cache
def _character_ranges() -> list[tuple[int, str]]:
    return msgspec.json.decode((DATA / "characters.json").read_bytes(), type=list[tuple[int, str]])


class _WideKinds(dict[int, str]):
    """A `str.translate` table from a character beyond ASCII to the kinds of its UTF-8 bytes."""

    def __missing__(self, code: int) -> str:
        if code > 0xFFFF:
            return chr(IDEOGRAPH) + chr(PLAIN) * 3  # Not stored, which bounds the table.
        character, ranges = chr(code), _character_ranges()
        _, name = ranges[bisect_right(ranges, code, key=lambda entry: entry[0]) - 1]
        first, later = _NAMED_KINDS[name]
        # A capital counts as one only if lowering it can be undone.
        if first == LOWER and character.lower() != character == character.lower().upper():
            first, later = CAPITAL, CAPITAL_TAIL
        self[code] = chr(first) + chr(later) * (len(character.encode()) - 1)
        return self[code]


_ASCII_KINDS = bytes(_ascii_kind(chr(code)) for code in range(128)).ljust(256, b"\0")
_NAMED_KINDS = {
    "letter": (LOWER, LOWER),
    "punctuation": (PUNCTUATION, PUNCTUATION),
    "plain": (IDEOGRAPH, PLAIN),
}
_WIDE_KINDS = _WideKinds()


def _slots(before: int, kind: int, after: int) -> tuple[int, int, int, int]:
    """Say what a byte becomes: two markers, a number to add to the byte, and a marker. A 0 is nothing."""
    if kind in _LETTERS:
        end = 0 if after in _LETTERS else EOW
        if before in _LETTERS or before == CONTRACTION:
            return 0, 0, 0, end
        if kind == CAPITAL:  # One beyond ASCII is lowered later, as its length may change.
            return SHIFT, BOW, 0 if after == CAPITAL_TAIL else ord("a") - ord("A"), end
        return CAPS if kind == ALL_CAPITALS else 0, BOW, 0, end
    # Words, numbers and ideographs are cut from their surroundings, so that each repeats as often as it can.
    cut_before = CUT if before in _LETTERS or kind == IDEOGRAPH or (before == DIGIT) != (kind == DIGIT) else 0
    cut_after = CUT if after in _LETTERS and kind != CONTRACTION else 0
    if kind == SPACE:
        closes = before in _MARKED_PUNCTUATION and after != SPACE
        seam = (closes or before in _LETTERS) and (after in _LETTERS or after in _MARKED_PUNCTUATION)
        return EOW if closes else 0, CUT if closes else cut_before, -ord(" ") if seam else 0, cut_after
    if kind == START:
        stands_for = (
            ord(" ") if after in (QUOTE, CONTRACTION) else BOW if after in (PLAIN, DIGIT, IDEOGRAPH) else 0
        )
        return 0, 0, stands_for - _TEXT_START[0], 0
    opens = kind in _MARKED_PUNCTUATION and before in (SPACE, START)
    return cut_before, BOW if opens else 0, 0, cut_after


@cache
def _slot_table() -> NDArray[np.uint32]:
    windows = product(range(_KIND_COUNT), repeat=3)
    return np.frombuffer(bytes(slot % 256 for window in windows for slot in _slots(*window)), np.uint32)
