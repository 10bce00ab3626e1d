"""Time `ctxsim run` and `tune` on a fleet, and measure the memory of the largest process.

    python -m benchmarks.fleet DATA_FOLDER [--megabytes 2000] [--files 3000] [--tune]

The large fleet is variations of the real Claude Code logs, written to a temporary folder. Each has its
own ids and its own mark on every text, so nothing is billed once for several and no text is met twice.
Times are by the clock, start-up included. Exits 1 if a fleet's totals are not what its files hold.
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import run_ctxsim

FLAGS = ("--trigger", "60k", "--keep", "3", "--clear-at-least", "20k")
SMALL = Path(__file__).parent.parent / "fixtures/formats/claude-code.jsonl"
MARK = b"\0"  # JSON cannot hold it.
_MARKED = re.compile(rb'"(?:text|content|thinking)": ?"(?!")|"(?=msg_|toolu_)|"message": ?\{[^{]*?"id": ?"')


def write_variations(log, name, folder, numbers):
    """Save `log` under `name` once for each number, with that number at the start of each text and id."""
    template = _MARKED.sub(rb"\g<0>" + MARK, log.read_bytes())
    for number in numbers:
        path = folder / f"{number // 1000:03}/{number:06}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(template.replace(MARK, b"v%d_" % number))


def requests_in(path):
    """Return the requests that `run` bills, and the lines of its report."""
    command = [sys.executable, "-m", "ctxsim", "run", path, *FLAGS]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"^([\d,]+) requests", report, re.MULTILINE)[1].replace(",", "")), report.count("\n")


def require_all_billed(folder, original, copies):
    (billed, lines), expected = requests_in(folder), copies * requests_in(original)[0]
    if billed != expected:
        sys.exit(f"{billed:,} requests are billed, not {expected:,}")
    print(f"all {billed:,} requests are billed, in a report of {lines} lines")


def measure(folder, command, *options):
    """Print a row, and return the seconds that a megabyte takes on one core."""
    sizes = [path.stat().st_size for path in folder.rglob("*.jsonl")]
    megabytes = sum(sizes) / 1e6
    (one, alone), (two, shared) = (run_ctxsim(command, folder, *options, "--jobs", jobs) for jobs in (1, 2))
    print(
        f"{command}, {len(sizes):,} files, {megabytes:,.0f} MB: one core {one:.1f} s in {alone:,.0f} MB, "
        f"two cores {two:.1f} s in {shared:,.0f} MB a process, {one / two:.2f} times faster"
    )
    return one / megabytes


def grow(original, logs, steps, tune):
    """Measure a fleet with each number of variations in `steps`. `logs` are the files of one, by name."""
    written, paces = 0, []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for copies in sorted({math.ceil(step) for step in steps}):
            for log_name, log in logs.items():
                write_variations(log, log_name, folder, range(written, copies))
            written = copies
            paces.append(measure(folder, "run", *FLAGS))
        print(
            f"time for a megabyte, largest fleet against smallest: {paces[-1] / paces[0]:.2f} (linear is 1)"
        )
        require_all_billed(folder, original, written)
        if tune:
            measure(folder, "tune")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--megabytes", type=int, default=2000, help="of the large fleet; 0 skips it")
    parser.add_argument("--files", type=int, default=3000, help="of the fleet of small files; 0 skips it")
    parser.add_argument("--tune", action="store_true", help="also tune each fleet")
    arguments = parser.parse_args()
    if arguments.megabytes:
        real = arguments.data / "transcripts/claude-code"
        logs = {path.relative_to(real): path for path in real.rglob("*.jsonl")}
        copies = arguments.megabytes * 1e6 / sum(path.stat().st_size for path in logs.values())
        grow(real, logs, (copies / 10, copies * 3 / 10, copies), arguments.tune)
    if arguments.files:
        grow(SMALL, {SMALL.name: SMALL}, (arguments.files / 10, arguments.files), arguments.tune)


if __name__ == "__main__":
    main()
