"""What came of running checks. The reports draw from these alone."""

import msgspec

from ctxsim.analysis.check.baseline import Figures
from ctxsim.config import Config, WhatIf
from ctxsim.engine import Totals
from ctxsim.trace import Trace


class Place(msgspec.Struct, frozen=True):
    """A request. Both numbers count from 0, like `threads` and `index` in `run --json`."""

    transcript: str
    thread: int
    request: int


class Assertion(msgspec.Struct, frozen=True):
    """One thing that a check holds a config to, and whether it held."""

    rule: str  # The key in the check: a budget, "never_clear" or "baseline". Or "lint".
    passed: bool
    summary: str  # One line, with the limit or old figure against the new one.
    details: tuple[str, ...] = ()  # For a failure: which transcript, where and why, a sentence or two each.
    place: Place | None = None  # The first request that the details point at.


class TranscriptOutcome(msgspec.Struct, frozen=True):
    """One transcript under a check."""

    name: str  # Relative to the file that the check is in, as the baseline and the messages have it.
    source: str  # The `source` of its traces.
    totals: Totals
    off: Totals
    baseline: Figures | None = None


class CheckOutcome(msgspec.Struct, frozen=True):
    """One check."""

    name: str
    traces: list[Trace]  # Without their text.
    config: Config
    what_if: WhatIf  # With the baseline's prices and rule settings pinned.
    totals: Totals
    off: Totals
    transcripts: list[TranscriptOutcome]
    assertions: list[Assertion]
    baseline_cost_usd: float | None = None  # None without a baseline, when updating it, or if unpriced.
    baseline_config: Config | None = None
    warnings: list[str] = []

    @property
    def failures(self) -> list[Assertion]:
        """The assertions that did not hold."""
        return [assertion for assertion in self.assertions if not assertion.passed]

    @property
    def passed(self) -> bool:
        """Whether every assertion held."""
        return not self.failures


class Outcome(msgspec.Struct, frozen=True):
    """All the checks of one file."""

    checks: list[CheckOutcome]

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return all(check.passed for check in self.checks)

    @property
    def warnings(self) -> list[str]:
        """The warnings of all checks, each once."""
        return list(dict.fromkeys(warning for check in self.checks for warning in check.warnings))
