"""Draw context size over a thread's requests, in block characters."""

from collections.abc import Sequence

from ctxsim.analysis.words import tokens
from ctxsim.report.text import width

_HEIGHT = 6
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LABEL = 7


def context_chart(off: Sequence[int], edited: Sequence[int], breaks: Sequence[bool]) -> list[str]:
    """Return the chart's lines: `edited` solid, `off` shaded behind it, and a mark under each break."""
    count = len(off)
    columns = min(width() - _LABEL - 1, 4 * count)
    starts = [column * count // columns for column in range(columns)]
    spans = [
        slice(start, max(stop, start + 1)) for start, stop in zip(starts, [*starts[1:], count], strict=True)
    ]
    top = max(*off, *edited, 1)
    heights = [[round(max(series[span]) / top * _HEIGHT * 8) for span in spans] for series in (off, edited)]
    lines = []
    for row in reversed(range(_HEIGHT)):
        cells = (_cell(behind - 8 * row, front - 8 * row) for behind, front in zip(*heights, strict=True))
        label = tokens(top) if row == _HEIGHT - 1 else "0" if row == 0 else ""
        lines.append(f"{label:>{_LABEL - 1}} │{''.join(cells)}".rstrip())
    return [*lines, " " * _LABEL + "└" + "".join("^" if any(breaks[span]) else "─" for span in spans)]


def _cell(behind: int, front: int) -> str:
    if behind >= 8 > front:  # Solid and shade cannot share a cell, so the nearer one takes it.
        return "█" if front >= 4 else "░"
    return _EIGHTHS[min(front, 8)] if front > 0 else "░" if behind >= 4 else " "
