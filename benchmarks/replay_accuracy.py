"""Compare replays with what was recorded: the server's series, and the Claude Code logs.

python -m benchmarks.replay_accuracy DATA_FOLDER
"""

import argparse
import csv
import statistics
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

import ctxsim
from ctxsim.config import AS_IS, config_from_flags
from ctxsim.engine.recorded import as_recorded, was_edited
from ctxsim.engine.totals import add_totals
from tests.series import read_series, replay_series

LONG_LOG_REQUESTS = 30
CONFIGS = [
    ({"trigger": "100k"}, {}),
    ({"trigger": "100k"}, {"rules": {"trigger_level": "unedited"}}),
    ({"trigger": "30k", "clear_at_least": "5k"}, {}),
    ({"trigger": "30k", "clear_at_least": "30k"}, {}),
    ({"trigger": "30k", "clear_at_least": "30k", "clear_tool_inputs": True}, {}),
    ({"trigger": "100k", "keep": 0}, {}),
    ({"compact_at": "150k"}, {}),
    ({"compact_at": "70k"}, {"summary_tokens": 2000}),
]


def show_series(folder):
    print("Series: the largest error of each recorded figure")
    for series in read_series(folder):
        errors = {
            key: max(
                abs(ours - theirs) for ours, theirs in zip(predicted, series["recorded"][key], strict=True)
            )
            for key, predicted in replay_series(series).items()
        }
        print(f"  {series['name']}: {errors}")


def show_off(logs, folder):
    with (folder / "transcripts" / "RECORDED.tsv").open(encoding="utf-8") as file:
        listed = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    counted, errors = 0, []
    for source, traces in logs.items():
        row, off = (
            listed[Path(source).relative_to(folder / "transcripts").as_posix()],
            ctxsim.simulate(traces).totals,
        )
        counted += off.requests == int(row["requests"])
        if not any(was_edited(trace, AS_IS) for trace in traces):
            paid = add_totals(as_recorded(trace, AS_IS).totals for trace in traces).input_cost_usd
            pairs = (off.input_tokens, row["total_input"]), (off.cache_read_input_tokens, row["cache_read"])
            errors.append(
                [
                    abs(ours / float(theirs) - 1) if float(theirs) else ours
                    for ours, theirs in (*pairs, (off.input_cost_usd, paid))
                ]
            )
    print(f"Logs with every request exactly once: {counted} of {len(listed)}")
    tokens, reads, dollars = map(max, zip(*errors, strict=True))
    print(f'"Off" on the {len(errors)} logs made without clearing, worst error: ', end="")
    print(f"tokens {tokens:.3%}, cache reads {reads:.3%}, input dollars {dollars:.3%}")


def first_usage_only(trace):
    return replace(trace, calls=[trace.calls[0], *(replace(call, recorded=None) for call in trace.calls[1:])])


def show_peaks(logs):
    errors = []
    for traces in logs.values():
        usage = [call.recorded.usage for trace in traces for call in trace.calls if call.billed]
        if len(usage) >= LONG_LOG_REQUESTS:
            predicted = ctxsim.simulate(
                [first_usage_only(trace) for trace in traces]
            ).totals.peak_input_tokens
            errors.append(predicted / max(part.prompt for part in usage) - 1)
    print(
        f"Peak from text and the first usage alone, {len(errors)} logs "
        f"of {LONG_LOG_REQUESTS} requests or more: median error {statistics.median(map(abs, errors)):.1%}, "
        f"from {min(errors):+.0%} to {max(errors):+.0%}"
    )


def show_configs(traces):
    off = ctxsim.simulate(traces).totals.cost_usd
    print(f'Cost as a multiple of "off" (${off:,.2f})')
    for flags, what_if in CONFIGS:
        result = ctxsim.simulate(traces, config_from_flags(**flags), **what_if)
        print(f"  {result.totals.cost_usd / off:.2f}  {result.config.describe()} {what_if or ''}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    traces = ctxsim.load(folder / "transcripts" / "claude-code")
    logs = {source: list(group) for source, group in groupby(traces, lambda trace: trace.source)}
    show_series(folder)
    show_off(logs, folder)
    show_peaks(logs)
    show_configs(traces)


if __name__ == "__main__":
    main()
