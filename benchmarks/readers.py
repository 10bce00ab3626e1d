"""Check the readers against the tables that come with the real transcripts, and time them.

    python benchmarks/readers.py DATA_FOLDER

Prints each file's requests and tool calls beside SOURCES.tsv, compares the Claude Code logs' usage with
RECORDED.tsv (exit 1 if it differs), and times reading those logs against `json.loads` of their lines.
"""

import contextlib
import csv
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import open_source, read_source
from ctxsim.transcripts.model import Transcript


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def totals(transcript: Transcript) -> dict[str, int]:
    """The columns of RECORDED.tsv. A tool call that several histories repeat counts once."""
    billed = [
        (thread, request) for thread in transcript.threads for request in thread.requests if request.billed
    ]
    usages = [request.recorded.usage for _, request in billed if request.recorded]
    messages = {id(message): message for thread in transcript.threads for message in thread.messages}
    blocks = [block for message in messages.values() for block in message["content"]]
    calls = {(block["id"], repr(block.get("input"))) for block in blocks if block["type"] == "tool_use"}
    return {
        "requests": len(billed),
        "total_input": sum(usage.prompt for usage in usages),
        "cache_read": sum(usage.cache_read for usage in usages),
        "cache_write": sum(usage.cache_write for usage in usages),
        "output": sum(usage.output for usage in usages),
        "peak_input": max((usage.prompt for usage in usages), default=0),
        "tool_uses": len(calls),
    }


def compare_with_sources(folder: Path) -> None:
    print(f"{'file':58} {'format':14} {'requests':>8} {'listed':>6} {'calls':>6} {'listed':>6}")
    for row in table(folder / "SOURCES.tsv"):
        try:
            transcript = read_source(open_source(folder / row["file"]))
        except TranscriptError as error:
            print(f"{row['file'][-58:]:58} {error.cause}")
            continue
        got = totals(transcript)
        same = all(got[key] == int(row[key]) for key in ("requests", "tool_uses") if row[key])
        print(
            f"{row['file'][-58:]:58} {transcript.format:14} {got['requests']:8} {row['requests']:>6} "
            f"{got['tool_uses']:6} {row['tool_uses']:>6}{'' if same else '  differs'}"
        )


def compare_with_recorded(folder: Path) -> bool:
    rows = table(folder / "RECORDED.tsv")
    equal = 0
    for row in rows:
        got = totals(read_source(open_source(folder / row["file"])))
        wrong = {key: (value, int(row[key])) for key, value in got.items() if value != int(row[key])}
        equal += not wrong
        if wrong:
            print(f"{row['file']}: (read, recorded) {wrong}")
    print(f"\n{equal} of {len(rows)} Claude Code logs equal RECORDED.tsv in every column")
    return equal == len(rows)


def load_lines(path: Path) -> list[object]:
    values = []
    with path.open(encoding="utf-8") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                values.append(json.loads(line))
    return values


def best_cpu_seconds(work: Callable[[Path], object], paths: list[Path]) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        for path in paths:
            work(path)
        times.append(time.process_time() - start)
    return min(times)


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]) / "transcripts"
    compare_with_sources(folder)
    equal = compare_with_recorded(folder)
    logs = sorted((folder / "claude-code").rglob("*.jsonl"))
    baseline = best_cpu_seconds(load_lines, logs)
    reading = best_cpu_seconds(lambda path: read_source(open_source(path)), logs)
    print(
        f"reading them takes {reading:.3f} s of CPU, {reading / baseline:.2f} times json.loads of their lines"
    )
    return 0 if equal else 1


if __name__ == "__main__":
    sys.exit(main())
