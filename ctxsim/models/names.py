"""Reduce the many spellings of a model's id (dated, Bedrock, Vertex, gateways) to one."""

import re

_TIER = r"(?P<tier>haiku|sonnet|opus|fable|mythos)"
_VERSION = r"(?P<major>\d{1,2})(?:[-.](?P<minor>\d{1,2}))?(?!\d)"
_SPELLINGS = (re.compile(rf"claude[- ]{_VERSION}[- ]{_TIER}"), re.compile(rf"{_TIER}[- ]?{_VERSION}"))


def tier_and_version(name: str) -> tuple[str, tuple[int, int]] | None:
    """Return ("opus", (4, 5)) for any spelling of Opus 4.5, and None if `name` gives no version."""
    for spelling in _SPELLINGS:
        if found := spelling.search(name.lower()):
            return found["tier"], (int(found["major"]), int(found["minor"] or 0))
    return None


def canonical_id(name: str) -> str:
    """Return the id under which the model's facts are listed, such as "claude-opus-4-5"."""
    if parsed := tier_and_version(name):
        tier, (major, minor) = parsed
        return f"claude-{tier}-{major}-{minor}" if minor else f"claude-{tier}-{major}"
    return "claude-mythos-preview" if "mythos-preview" in name.lower() else name
