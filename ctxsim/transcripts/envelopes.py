"""Find a log that was saved inside other records: a harness's results, or a log shipper's lines."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from ctxsim.transcripts.chat import is_message
from ctxsim.transcripts.source import Record, Source
from ctxsim.transcripts.values import decoded

_MAX_DEPTH = 4


def logs_in(
    records: list[Record], wanted: Callable[[list[Record]], Any], sample: int | None = None
) -> Iterator[list[Record]]:
    """Yield the objects under each path of keys at which they are `wanted`, with their envelopes' lines.

    With `sample`, only that many paths at each depth are looked at, and that many objects under each.
    """
    level = [records]
    for _ in range(_MAX_DEPTH + 1):
        below: dict[tuple[int, str], list[Record]] = {}
        for path, values in enumerate(level[:sample]):
            found = list(islice(((line, one) for line, value in values for one in _objects(value)), sample))
            if found and wanted(found):
                yield found
                continue
            for line, one in found:
                if isinstance(one, dict) and not is_message(one):  # What a message holds is content.
                    for key, value in one.items():
                        if isinstance(value, dict | list) or _holds_object(value):
                            below.setdefault((path, key), []).append((line, value))
        level = list(below.values())


def warn_of_cut_off(source: Source, records: Iterable[Record]) -> None:
    """Report the values that open as a record and do not parse. Docker, for one, splits lines at 16 kB."""
    for line, value in records:
        if _opens_object(value) and decoded(value) is value:
            source.skip(line, "a record inside this one that is cut off or not valid JSON")


def _holds_object(value: Any) -> bool:
    """Captured output may open with a few lines of other text."""
    return _opens_object(value) or (isinstance(value, str) and '\n{"' in value[:2000])


def _opens_object(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(('{"', '[{"'))


def _objects(value: Any) -> Iterator[Any]:
    """Yield an object, or those of a list or of JSON Lines. One that does not parse stays text."""
    value = decoded(value)
    items = value.split("\n") if isinstance(value, str) else value if isinstance(value, list) else [value]
    return (item for item in map(decoded, items) if isinstance(item, dict) or _opens_object(item))
