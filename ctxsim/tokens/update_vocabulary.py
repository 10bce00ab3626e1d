"""Write the files in `data/` again from the installed `ctok`.

Run `python -m ctxsim.tokens.update_vocabulary`. The same `ctok` and Unicode tables give the same bytes.
"""

import json
from importlib import import_module
from itertools import groupby

from ctxsim.tokens.marking import BOW, CAPS, DATA, EOW, SHIFT

ATOMS = {"⟨bow⟩": BOW, "⟨eow⟩": EOW, "⟨shift⟩": SHIFT, "⟨caps⟩": CAPS}


def vocabulary(version: str) -> list[str]:
    """List every piece, with one character for each of its UTF-8 bytes. Any lone byte is a piece too."""
    pieces = {bytes([byte]) for byte in range(0x80, 0x100)}
    for name, witness in import_module("ctok").pieces(version).items():
        piece = bytes.fromhex(name) if witness["kind"] == "prefix" else name.encode()
        for atom, marker in ATOMS.items():
            piece = piece.replace(atom.encode(), bytes([marker]))
        pieces.add(piece)
        if witness["kind"] == "contraction":
            pieces.add(piece + bytes([EOW]))
    return [piece.decode("latin-1") for piece in sorted(pieces)]


def character_kind(code: int) -> str:
    """Probe how one character is marked: as a letter, as punctuation or not at all."""
    stream = import_module("ctok").marked_stream(f"1{chr(code)} 1", "4.8")
    return "letter" if "⟨bow⟩" in stream else "punctuation" if "⟨eow⟩" in stream else "plain"


def character_ranges() -> list[tuple[int, str]]:
    """List the first code point of each range of one kind. All from U+10000 on are alike."""
    return [(next(codes), kind) for kind, codes in groupby(range(0x80, 0x10001), character_kind)]


def data_files() -> dict[str, str]:
    """Return the content of each file by name, one entry a line."""
    tables: dict[str, list[str] | list[tuple[int, str]]] = {
        "vocabulary-3.0.json": vocabulary("3.0"),
        "vocabulary-4.7.json": vocabulary("4.7"),
        "characters.json": character_ranges(),
    }
    return {name: "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n" for name, rows in tables.items()}


if __name__ == "__main__":
    for file_name, content in data_files().items():
        (DATA / file_name).write_bytes(content.encode())
