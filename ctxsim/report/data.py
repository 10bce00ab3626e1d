"""The JSON and CSV of `run`. Requests are spooled to disk as they come, so a fleet's never fill memory."""

import csv
import io
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import msgspec

from ctxsim.analysis.compare import Comparison, Outcome
from ctxsim.analysis.verdict import REPLAY_CAVEAT, Judged, Judgement
from ctxsim.engine import ThreadResult
from ctxsim.engine.tables import COLUMNS, flat_rows
from ctxsim.models import prices_date
from ctxsim.report.text import printable

SCHEMA = 1
_IN_MEMORY_BYTES = 8 << 20
_FORMULA_STARTS = ("=", "+", "-", "@")


class Spool:
    """Rendered threads, kept by scenario."""

    def __init__(self, stack: ExitStack, separator: str) -> None:
        self._stack, self._separator = stack, separator
        self._files: dict[str, IO[str]] = {}

    def keep(self, scenario: str, texts: list[str]) -> None:
        """Add one transcript's threads."""
        if scenario not in self._files:
            spooled = SpooledTemporaryFile(_IN_MEMORY_BYTES, "w+", encoding="utf-8", newline="")  # noqa: SIM115
            self._files[scenario] = self._stack.enter_context(spooled)
        else:
            self._files[scenario].write(self._separator)
        self._files[scenario].write(self._separator.join(texts))

    def copy(self, scenario: str, out: IO[str]) -> None:
        """Write all that was kept for `scenario`."""
        self._files[scenario].seek(0)
        shutil.copyfileobj(self._files[scenario], out)


@contextmanager
def open_spool(separator: str) -> Iterator[Spool]:
    """Yield a spool whose files go when it is closed."""
    with ExitStack() as stack:
        yield Spool(stack, separator)


def thread_json(scenario: str, number: int, thread: ThreadResult) -> str:
    """Return one thread as JSON. It is ASCII, so that no control code gets through."""
    return json.dumps(msgspec.to_builtins(thread))


def thread_csv(scenario: str, number: int, thread: ThreadResult) -> str:
    """Return one thread's requests as CSV lines."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_cell, (scenario, *row.values())) for row in flat_rows(thread, number))
    return text.getvalue()


def _cell(value: Any) -> Any:
    """Keep text as text: a spreadsheet runs a cell that starts like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + printable(value)


def write_csv(out: IO[str], comparison: Comparison, spool: Spool) -> None:
    """Write one row for each request of each scenario."""
    out.write(",".join(("scenario", *COLUMNS)) + "\n")
    for outcome in comparison.outcomes:
        spool.copy(outcome.name, out)


def write_json(out: IO[str], comparison: Comparison, judgement: Judgement, spool: Spool) -> None:
    """Write the whole comparison, with one thread on each line."""
    judged = {entry.outcome.name: entry for entry in judgement.scenarios}
    out.write(f'{{"schema": {SCHEMA},\n"scenarios": [\n')
    for index, outcome in enumerate(comparison.outcomes):
        out.write(
            ",\n" * (index > 0)
            + _dump(_scenario(outcome, judged.get(outcome.name)))[:-1]
            + ', "threads": [\n'
        )
        spool.copy(outcome.name, out)
        out.write("]}")
    ranked = sorted(comparison.breakdown.items(), key=lambda item: (-item[1].tokens_sent, str(item[0])))
    doubts = [doubt for entry in judgement.scenarios for doubt in entry.doubts]
    rest = {
        "advice": judgement.advice,
        "as_run": {"totals": comparison.as_run},
        "transcripts": len(comparison.sources),
        "breakdown": [part._asdict() | share._asdict() for part, share in ranked],
        "subagents": comparison.subagents,
        "prices_date": prices_date(),
        "warnings": comparison.warnings
        + [f.message for entry in judgement.scenarios for f in entry.findings],
        "assumptions": [REPLAY_CAVEAT, *doubts, *comparison.assumptions],
    }
    out.write("],\n" + _dump(rest)[1:] + "\n")


def _scenario(outcome: Outcome, judged: Judged | None) -> dict[str, Any]:
    config = outcome.scenario.config
    described: dict[str, Any] = {
        "name": outcome.name,
        "config": config.to_api() if config else None,
        "totals": outcome.totals,
    }
    described["what_if"] = outcome.scenario.what_if.changes()
    if judged is None:
        return described
    return described | {
        "verdict": judged.verdict,
        "loss": outcome.tally.loss,
        "comebacks": outcome.tally.comebacks,
        "findings": judged.findings,
        "alternatives": [
            {"config": other.config.to_api(), "totals": other.totals} for other in judged.alternatives
        ],
    }


def _dump(value: Any) -> str:
    return json.dumps(msgspec.to_builtins(value), allow_nan=False)
