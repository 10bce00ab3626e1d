"""Read the timestamps of logs."""

from datetime import UTC, datetime
from typing import Any

_LATEST_SECONDS = 1e10  # The year 2286. A larger number is in a finer unit.


def seconds(stamp: Any) -> float | None:
    """Seconds since the epoch for ISO text (UTC if it names no zone), or for a count of s, ms, µs or ns."""
    if isinstance(stamp, str):
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if type(stamp) not in (int, float) or not 0 < stamp < _LATEST_SECONDS * 1e9:
        return None
    while stamp >= _LATEST_SECONDS:
        stamp /= 1000
    return float(stamp)
