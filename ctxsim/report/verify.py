"""Lay out a verification, offline or live."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from ctxsim.analysis.verify import Scores, Trial, Verification
from ctxsim.analysis.verify.trials import Edits
from ctxsim.analysis.words import CAUSES, dollars, plural, tokens
from ctxsim.report.text import heading, paragraph, table
lazy from ctxsim.live import Checked, Finding

MOST_ROWS = 30
WORST_ROWS = 10


def verification_text(result: Verification, every_request: bool) -> Iterator[str]:
    """Yield the overall errors, then those of each log and of single requests."""
    requests = [(log.source, trial) for log in result.logs for trial in log.requests]
    yield paragraph(
        f"Hid and predicted the records of {plural(len(requests), 'request')} in "
        f"{plural(len(result.logs), 'log')}.",
        bold=True,
    )
    for label, line in _overall(result.overall):
        yield paragraph(line, f"{label:<13}")
    yield from _misses([trial for _, trial in requests])
    yield heading("By log")
    header = ("log", "sizes", "reads", "foreseen", "recorded", "error", "baseline")
    yield table(header, (_log_row(log.source, log.scores) for log in result.logs))
    yield paragraph("Sizes and reads are the shares within 2%. Error and baseline are in dollars.", dim=True)
    if every_request or len(requests) <= MOST_ROWS:
        yield heading("By request")
    else:
        yield heading(f"The {WORST_ROWS} requests that are furthest off (--all lists every one)")
        requests = sorted(requests, key=lambda pair: -_tokens_off(pair[1]))[:WORST_ROWS]
    header = ("log", "request", "size", "error", "read", "predicted", "note")
    yield table(header, (_request_row(*pair) for pair in requests), left=(0, 6))
    yield heading("What was given")
    yield from (paragraph(note, "- ") for note in result.given)


def _overall(scores: Scores) -> Iterator[tuple[str, str]]:
    sizes, reads, edits = scores.input_tokens, scores.cache_read_input_tokens, scores.edits
    if sizes.requests:
        yield (
            "Sizes",
            f"{_share(sizes.within_2_percent, sizes.requests)} of {sizes.requests:,} within 2%, from text "
            f"alone. Median error {sizes.median_error:.1%}, 95th percentile {sizes.p95_error:.1%}.",
        )
    if reads.requests:
        yield (
            "Cache reads",
            f"{_share(reads.within_2_percent, reads.requests)} of {reads.requests:,} within 2%. "
            'The baseline, "it reads the previous prompt", gets '
            f"{_share(reads.baseline_within_2_percent, reads.requests)}.",
        )
        yield (
            "Misses",
            (f"{reads.misses_foreseen:,} of {reads.misses:,} foreseen" if reads.misses else "None recorded")
            + f", with {plural(reads.false_alarms, 'false alarm')}.",
        )
    if (bill := scores.cost_usd) and bill.recorded:
        yield (
            "Dollars",
            f"{dollars(bill.predicted)} with the cache split hidden, for {dollars(bill.recorded)} recorded "
            f"({_error(bill.predicted, bill.recorded)}; baseline {_error(bill.baseline, bill.recorded)}). "
            "Other commands keep the recorded sizes and misses.",
        )
    agreed = f"{edits.agree:,} of {edits.requests:,} as recorded."
    yield "Edits", agreed if edits.requests else "No request shows a config, so none was predicted."


def _misses(trials: Sequence[Trial]) -> Iterator[str]:
    missed = [read for trial in trials if (read := trial.cache_read_input_tokens) and read.missed.recorded]
    recorded = Counter(read.cause or "unexplained" for read in missed)
    foreseen = Counter(read.cause or "unexplained" for read in missed if read.missed.predicted)
    if missed:
        yield heading("Recorded misses")
        words = CAUSES | {"unexplained": "no cause shows in the log"}
        rows = (
            (words[cause], f"{count:,}", f"{foreseen[cause]:,}") for cause, count in recorded.most_common()
        )
        yield table(("cause", "misses", "foreseen"), rows)


def _log_row(source: str, scores: Scores) -> tuple[str, ...]:
    sizes, reads, bill = scores.input_tokens, scores.cache_read_input_tokens, scores.cost_usd
    money = ("-", "-", "-")
    if bill:
        errors = _error(bill.predicted, bill.recorded), _error(bill.baseline, bill.recorded)
        money = (dollars(bill.recorded), *errors)
    return (
        PurePath(source).name,
        _share(sizes.within_2_percent, sizes.requests),
        _share(reads.within_2_percent, reads.requests),
        f"{reads.misses_foreseen}/{reads.misses}",
        *money,
    )


def _request_row(source: str, trial: Trial) -> tuple[str, ...]:
    size, read, note = trial.input_tokens, trial.cache_read_input_tokens, ""
    if read and (read.missed.recorded or read.missed.predicted):
        note = "miss unforeseen" if not read.missed.predicted else "miss foreseen"
        note = note if read.missed.recorded else "false alarm"
    if (edits := trial.edits) and edits.predicted != edits.recorded:
        note = _edit_difference(edits.predicted, edits.recorded)
    return (
        PurePath(source).name,
        f"{trial.thread}:{trial.index}" if trial.thread else str(trial.index),
        *((tokens(size.recorded), _error(size.predicted, size.recorded)) if size else ("-", "-")),
        *((tokens(read.recorded), tokens(read.predicted)) if read else ("-", "-")),
        note,
    )


def _edit_difference(predicted: Edits, recorded: Edits) -> str:
    if predicted.compacted != recorded.compacted:
        return "summary unforeseen" if recorded.compacted else "no summary came"
    if predicted.cleared_tool_uses != recorded.cleared_tool_uses:
        return f"{recorded.cleared_tool_uses} cleared, not {predicted.cleared_tool_uses}"
    return f"{recorded.cleared_thinking_turns} turns, not {predicted.cleared_thinking_turns}"


def _tokens_off(trial: Trial) -> float:
    if trial.edits and trial.edits.predicted != trial.edits.recorded:
        return float("inf")
    pairs = (trial.input_tokens, trial.cache_read_input_tokens)
    return max((abs(pair.predicted - pair.recorded) for pair in pairs if pair), default=0)


def _share(part: int, whole: int) -> str:
    """Round down, so that 100% means all."""
    return f"{1000 * part // whole / 10:.1f}%" if whole else "-"


def _error(predicted: float | None, recorded: float | None) -> str:
    return "-" if predicted is None or not recorded else f"{predicted / recorded - 1:+z.1%}"


def checks_text(checks: Sequence[Checked]) -> Iterator[str]:
    """Yield the live counts beside their predictions, and each disagreement."""
    rows = (
        (check.planned.source, str(check.planned.index), *_counts(check), "yes" if check.agrees else "NO")
        for check in checks
    )
    yield table(("log", "request", "size", "predicted", "cleared", "predicted", "agrees"), rows)
    for check in checks:
        for problem in check.comparison.problems if check.comparison else [check.refusal]:
            yield paragraph(f"{check.planned.source}, request {check.planned.index}: {problem}", "- ")
    agreed = sum(check.agrees for check in checks)
    yield heading(f"The server agrees on {agreed} of {plural(len(checks), 'request')}.")


def _counts(check: Checked) -> list[str]:
    if not (both := check.comparison):
        return ["-"] * 4
    sides = (both.counted, both.predicted)
    return [*(f"{side.unedited_tokens:,}" for side in sides), *(f"{side.drop_tokens:,}" for side in sides)]


def check_json(check: Checked) -> dict[str, Any]:
    """Return one live check without the text that it sent."""
    planned = check.planned
    place = {"source": planned.source, "thread": planned.thread, "index": planned.index}
    return place | {"agrees": check.agrees, "comparison": check.comparison, "refusal": check.refusal}


def probes_text(findings: Sequence[Finding], output: str) -> Iterator[str]:
    """Yield what each probe found, and where that is stored."""
    for finding in findings:
        yield paragraph(f"{finding.asks} {finding.answer}", f"{finding.question:<4}{finding.status:<12}")
    tally = Counter(finding.status for finding in findings)
    yield heading(", ".join(f"{count} {status}" for status, count in tally.most_common()) + ".")
    yield paragraph(f"Wrote {output}. Pass it to any command as --calibration.")
