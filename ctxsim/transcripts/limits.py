"""The limits on a transcript's size and nesting, and the errors for a file that is no transcript."""

import gc
from typing import Any

from ctxsim.errors import TranscriptError

MAX_UNPACKED_BYTES = 2 << 30
MAX_LINE_BYTES = 256 << 20  # The API refuses a request over 32 MB.
MAX_YAML_BYTES = 128 << 20  # With aliases expanded. YAML takes far more time and memory than JSON.
MAX_LINES = 50_000_000
MAX_DAMAGED_LINES = 100_000
MAX_DEPTH = 200
MAX_REPEATED_REQUESTS = 1_000_000  # Each branch of a log repeats the requests that lead up to it.


class UnrecognisedError(TranscriptError):
    """A file that is no transcript. In a folder it is skipped; named outright it is an error."""


def too_big(place: str, what: str, limit: int) -> TranscriptError:
    cause = f"{what} is over the limit of {limit >> 20:,} MB"
    return TranscriptError(place, cause, "Split it into one file for each run, with a line for each record.")


def too_deep(place: str) -> TranscriptError:
    cause = f"the data is nested deeper than the limit of {MAX_DEPTH} levels"
    return TranscriptError(place, cause, "Remove or flatten that value.")


def within_depth(values: list[Any]) -> bool:
    """Say whether all of these parsed values keep to `MAX_DEPTH`."""
    for _ in range(MAX_DEPTH + 1):
        values = gc.get_referents(*values)  # One whole level of the trees, at the speed of C.
        if not values:
            return True
    return False
