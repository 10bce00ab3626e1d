"""Results as flat rows, for data frames, CSV and notebooks."""

import math
from collections.abc import Iterable
from html import escape
from typing import Any, NamedTuple

from ctxsim.engine.rows import ThreadResult


class _Row(NamedTuple):
    """Only a cost is ever null."""

    source: str
    thread: int
    request: int
    id: str
    model: str
    input_tokens: int
    cache_read_input_tokens: int
    cache_creation_input_tokens: int
    output_tokens: int
    cost_usd: float | None
    cleared_tool_uses: int
    cleared_thinking_turns: int
    compacted: bool
    overflow: bool
    cache_break: str
    rewritten_tokens: int
    cache_break_cost_usd: float | None


COLUMNS = _Row._fields


def flat_rows(thread: ThreadResult, number: int) -> list[dict[str, Any]]:
    """Return one dict for each request of a thread."""
    rows = []
    for request in thread.requests:
        broken = request.cache_break
        row = _Row(
            thread.source,
            number,
            request.index,
            request.id or "",
            request.model,
            request.input_tokens,
            request.cache_read_input_tokens,
            request.cache_creation_input_tokens,
            request.output_tokens,
            request.cost_usd,
            request.cleared("tool_uses"),
            request.cleared("thinking_turns"),
            request.compaction is not None,
            request.overflow,
            *((broken.cause, broken.rewritten_tokens, broken.cost_usd) if broken else ("", 0, 0.0)),
        )
        rows.append(row._asdict())
    return rows


def for_data_frame(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give an unpriced cost as NaN, since polars infers a column's type from its first rows."""
    return [{name: math.nan if value is None else value for name, value in row.items()} for row in rows]


def html_table(rows: list[dict[str, Any]]) -> str:
    """Return `rows` as a table for a notebook."""
    head = "".join(f"<th>{escape(name.replace('_', ' '))}</th>" for name in (rows[0] if rows else ()))
    body = "".join(f"<tr>{''.join(map(_cell, row.values()))}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"<td>{value:,.2f}</td>" if isinstance(value, float) else f"<td>{value:,}</td>"
    return f"<td>{'unpriced' if value is None else escape(str(value))}</td>"
