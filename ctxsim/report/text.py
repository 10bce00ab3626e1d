"""Write to a terminal: 80 columns, and nothing from a transcript as a control code or as markup."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import typer
lazy from rich.cells import cell_len

WIDTH = 80
MOST_WARNINGS = 20

# Control characters, line and paragraph separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` on one line, with each control character spelled out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def width() -> int:
    """Return the columns to use: 80, or fewer in a narrow terminal."""
    return max(min(shutil.get_terminal_size().columns, WIDTH), 60) if sys.stdout.isatty() else WIDTH


def paragraph(text: str, first: str = "", **style: Any) -> str:
    """Wrap `text` under a hanging prefix such as "- ". `style` is for `typer.style`."""
    wrapped = textwrap.fill(
        printable(text),
        width(),
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
    )
    return typer.style(wrapped, **style) if style else wrapped


def heading(text: str) -> str:
    """Return a section's title, after a blank line."""
    return "\n" + paragraph(text, bold=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Lay out columns, those in `left` as text and the rest as numbers. The widest text gives way to fit."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    while left and sum(widths) + 2 * (len(widths) - 1) > width():
        if widths[widest := max(left, key=widths.__getitem__)] <= 6:
            break
        widths[widest] -= 1

    def fit(cell: str, column: int) -> str:
        if cell_len(cell) > widths[column]:
            by_end = " " not in cell or "/" in cell  # The end of a path or a tool's name tells it apart.
            cell = cell[-widths[column] :] if by_end else cell[: widths[column]]
            while cell_len(cell) >= widths[column]:
                cell = cell[1:] if by_end else cell[:-1]
            cell = f"…{cell}" if by_end else f"{cell}…"
        padding = " " * (widths[column] - cell_len(cell))
        return cell + padding if column in left else padding + cell

    laid_out = ["  ".join(fit(cell, column) for column, cell in enumerate(line)).rstrip() for line in lines]
    return "\n".join([typer.style(laid_out[0], dim=True), *laid_out[1:]])


def show(parts: Iterable[str]) -> None:
    """Print to standard output. Styles are dropped where that is no terminal."""
    typer.echo("\n".join(parts))


def show_json(value: Any) -> None:
    """Print dicts, lists and structs as indented JSON, in ASCII so that no control code gets through."""
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def warn(warnings: Sequence[str]) -> None:
    """Print warnings to standard error."""
    for warning in warnings[:MOST_WARNINGS]:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    if len(warnings) > MOST_WARNINGS:
        print(f"warning: and {len(warnings) - MOST_WARNINGS:,} more, which --json lists", file=sys.stderr)
