"""Figures as people read them."""

from ctxsim.engine.breaks import Cause

CAUSES: dict[Cause, str] = {
    "tool_clearing": "tool results cleared",
    "thinking_clearing": "thinking dropped",
    "compaction": "compacted",
    "client_compaction": "client compacted",
    "model_switch": "model switched",
    "prefix_changed": "tools/system changed",
    "expired": "cache expired",
    "lookback": "over 20 new blocks",
    "unexplained": "missed in the log too",
}


def dollars(usd: float | None) -> str:
    """Write an amount of money, with more decimals where cents would hide it."""
    if usd is None or usd != usd:
        return "unpriced"
    size = abs(usd)
    decimals = 2 if size == 0 or size >= 0.0995 else 3 if size >= 0.00995 else 4
    return f"{'-' * (usd < 0)}${size:,.{decimals}f}"


def tokens(count: float) -> str:
    """Write a token count to about three digits: 950, 30.4k, 152k, 9.49M."""
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= unit * 0.9995:
            return (
                f"{count / unit:.3g}{suffix}" if abs(count) < unit * 999.5 else f"{count / unit:,.0f}{suffix}"
            )
    return f"{count:.0f}"


def percent(share: float) -> str:
    """Write the size of a share, never rounding a small one to 0%."""
    size = abs(share) * 100
    return f"{size:.0f}%" if size >= 0.95 or size == 0 else f"{size:.1f}%" if size >= 0.05 else "under 0.1%"


def plural(count: int, noun: str, nouns: str = "") -> str:
    """Write "1 break" or "9 breaks"."""
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"
