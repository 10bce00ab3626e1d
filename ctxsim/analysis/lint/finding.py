"""One thing that `lint` has to say."""

from typing import Literal

import msgspec


class Finding(msgspec.Struct, frozen=True):
    """`rule` is a stable name, `path` the field at fault, and `message` the cause and then the fix."""

    rule: str
    severity: Literal["error", "warning"]
    path: str
    message: str


def error(rule: str, path: str, cause: str, fix: str) -> Finding:
    """Return a reason for the API to reject a request."""
    return Finding(rule, "error", path, f"{cause}. {fix}")


def warning(rule: str, path: str, cause: str, fix: str) -> Finding:
    """Return something that the API accepts but that is likely to hurt."""
    return Finding(rule, "warning", path, f"{cause}. {fix}")
