"""The `ctxsim_check` fixture: `ctxsim check` as an assertion in a test.

pytest loads this module on every run, so it imports the rest of ctxsim only once a test calls the fixture.
A `lazy import` would not do: pytest looks at every name in a plugin.
"""

import os
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ctxsim.analysis.check import CheckOutcome

SNAPSHOT_FOLDER = "__ctxsim__"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ctxsim").addoption(
        "--ctxsim-update", action="store_true", help="rewrite the snapshots of the ctxsim_check fixture"
    )


@pytest.fixture
def ctxsim_check(request: pytest.FixtureRequest) -> Checker:
    """Replay a config over transcripts, and assert budgets or a snapshot. See `Checker.__call__`."""
    return Checker(
        request.path, request.node.nodeid.partition("::")[2], request.config.getoption("ctxsim_update")
    )


class Checker:
    """What the `ctxsim_check` fixture gives one test."""

    def __init__(self, file: Path, test: str, update: bool) -> None:
        self._file, self._test, self._update = file, test, update
        self._snapshots = 0

    def __call__(self, config: Any, transcripts: Any, *, snapshot: bool = False, **keys: Any) -> CheckOutcome:
        """Fail the test unless `config` passes over `transcripts`, and return the figures.

        `keys` are those of a check in ctxsim.toml, and paths are relative to the test's file. With
        `snapshot`, the figures are also held to a baseline of this test's own.
        """
        __tracebackhide__ = True
        import warnings

        from ctxsim.analysis.check import parse_check, run_checks
        from ctxsim.errors import ConfigError, InputError
        from ctxsim.report.check import assertion_lines

        table = {key: _spelled(value) for key, value in {"transcripts": transcripts, **keys}.items()}
        table = {key: value for key, value in table.items() if value is not None}
        name = str(table.pop("name", self._test))
        try:
            if "baseline" in table:  # Updating it from one test would drop the checks of all others.
                raise ConfigError("baseline", "a test keeps its own", "Pass snapshot=True.")
            table |= {"config": config, **({"baseline": self._next_snapshot()} if snapshot else {})}
            check = parse_check(table, name, "", self._file.parent)
            [outcome] = run_checks([check], update=self._update).checks
        except InputError as error:
            # No AssertionError, which `xfail(raises=...)` or `pytest.raises` could take for the expected one.
            raise error.with_traceback(None) from None
        for warning in outcome.warnings:
            warnings.warn(warning, stacklevel=2)
        if outcome.failures:
            lines = (line for failure in outcome.failures for line in assertion_lines(failure))
            raise AssertionError("\n".join([f"ctxsim: {outcome.config.describe()}", *lines]))
        return outcome

    def _next_snapshot(self) -> str:
        """One file for each snapshot, so that tests can update them in parallel."""
        self._snapshots += 1
        name = re.sub(r"[^a-z0-9_]+", "-", self._test.lower())[:80].strip("-")
        if name != self._test:  # Parameters that differ only in case or punctuation need files of their own.
            name += f"-{zlib.crc32(self._test.encode(errors='replace')):08x}"
        number = f".{self._snapshots}" if self._snapshots > 1 else ""
        return f"{SNAPSHOT_FOLDER}/{self._file.stem}/{name}{number}.json"


def _spelled(value: Any) -> Any:
    """Write paths as a file of checks would."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    iterable = hasattr(value, "__iter__") and not isinstance(value, str | dict)
    return [_spelled(item) for item in value] if iterable else value
