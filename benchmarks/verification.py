"""Hide and predict what real logs and exchanges recorded, as `ctxsim verify` does.

    python benchmarks/verification.py DATA_FOLDER

First the Claude Code logs, then each recorded exchange that has a config or a compaction.
"""

import argparse
import gzip
import json
from collections import defaultdict
from pathlib import Path
from statistics import median

import ctxsim
from ctxsim.analysis.fleet import Fleet
from ctxsim.analysis.verify import try_trace, verify
from ctxsim.config import DEFAULT_RULES
from ctxsim.report.text import show, table
from ctxsim.report.verify import verification_text
from ctxsim.trace import Trace


def claude_code(folder: Path) -> None:
    """Print the whole report, and the spread of the logs' errors in dollars."""
    result = verify(Fleet(folder), DEFAULT_RULES)
    show(verification_text(result, every_request=False))
    print()
    for side in ("predicted", "baseline"):
        bills = (log.scores.cost_usd for log in result.logs)
        errors = [getattr(bill, side) / bill.recorded - 1 for bill in bills if bill and bill.recorded]
        typical, worst = median(map(abs, errors)), max(errors, key=abs)
        print(f"Dollars by log, {side}: median {typical:.1%}, worst {worst:+.1%}")


def managed_exchanges(data: Path) -> dict[str, list[Trace]]:
    """Return the recordings that use context management, by name."""
    rows = defaultdict(list)
    with gzip.open(data / "recordings" / "exchanges.jsonl.gz") as file:
        for row in map(json.loads, file):
            if {"context_management", "compaction"} & set(row["request"]):
                rows[Path(row["source"]).stem].append(row)
    files = sorted((data / "transcripts" / "anthropic-raw").glob("*compaction*"))
    return {name: ctxsim.load(source) for name, source in [*rows.items(), *((f.name, f) for f in files)]}


def exchanges(data: Path) -> None:
    """Print each request's record beside its prediction."""
    rows = []
    for name, traces in managed_exchanges(data).items():
        for trial in (trial for trace in traces for trial in try_trace(trace, DEFAULT_RULES)):
            size, edits, bill = trial.input_tokens, trial.edits, trial.cost_usd
            assert bill and bill.recorded and bill.predicted
            rows.append(
                (
                    name,
                    str(trial.index),
                    *((f"{size.recorded:,}", f"{size.predicted - size.recorded:+}") if size else ("-", "-")),
                    "no config" if not edits else "agree" if edits.predicted == edits.recorded else "DIFFER",
                    f"{bill.predicted / bill.recorded - 1:+z.1%}",
                )
            )
    show(["", table(("exchange", "request", "tokens", "error", "edits", "dollars"), rows)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data_folder = parser.parse_args().data
    claude_code(data_folder / "transcripts" / "claude-code")
    exchanges(data_folder)
