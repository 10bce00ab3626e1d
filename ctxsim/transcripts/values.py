"""Take fields out of logged JSON, in which anything may be missing, of another type or encoded twice."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
lazy from email.utils import parsedate_to_datetime

from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.jsontext import loads

_YEAR_2001 = 978_307_200


def string(value: Any) -> str | None:
    """Return `value` if it is a string that is not empty."""
    return value if value and isinstance(value, str) else None


def mapping(value: Any) -> dict[str, Any]:
    """Return `value` if it is an object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[dict[str, Any]]:
    """Return the objects in `value` if it is a list, or else none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Any, *path: str) -> Any:
    """Follow `path` down through objects. None if it breaks off."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(value: Any, *keys: str) -> Any:
    """Return the first of these fields that is there and not null."""
    if isinstance(value, dict):
        for key in keys:
            if value.get(key) is not None:
                return value[key]
    return None


def decoded(value: Any) -> Any:
    """Parse a string that holds a JSON object or list. Return anything else as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value.encode("utf-8", "replace")).value
        except ValueError, RecursionError:
            pass
    return value


def spelled_number(value: Any) -> Any:
    """Parse a string of digits, as protobuf's JSON writes an int64. Return anything else as it is."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 20 else value


def numbers(value: Any) -> dict[str, Any]:
    """Do as `mapping` for an object of counts, any of which may be spelled as a string."""
    return {key: spelled_number(item) for key, item in mapping(value).items()}


def as_text(value: Any) -> str:
    """Return a string as it is, and anything else as the JSON that a client would send for it."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def logged_time(value: Any) -> float | None:
    """Do as `clock.seconds`, also for digits in a string and HTTP dates. A duration is no time."""
    if isinstance(value, str) and value.replace(".", "", 1).isdecimal():
        value = float(value)
    elif isinstance(value, str) and value.endswith(" GMT"):
        with suppress(ValueError, OverflowError):
            value = parsedate_to_datetime(value).timestamp()
    time = seconds(value)
    return time if time and time > _YEAR_2001 else None


def find(value: Any, wanted: Callable[[dict[str, Any]], Any]) -> Iterator[dict[str, Any]]:
    """Yield the outermost objects that are `wanted`, in order, whatever envelope holds them."""
    if isinstance(value, dict) and wanted(value):
        yield value
        return
    for item in enclosed(value):
        yield from find(item, wanted)


def enclosed(value: Any) -> list[Any]:
    """Return the lists and objects in an envelope. A message is no envelope: what it holds is content."""
    if isinstance(value, dict):
        value = () if "role" in value and "content" in value else value.values()
    elif not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict | list)]
