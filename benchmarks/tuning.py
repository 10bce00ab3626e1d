"""Measure `ctxsim tune` on the real Claude Code logs.

    python benchmarks/tuning.py DATA_FOLDER

Prints the command's time and memory, how near its pick is to the best of an exhaustive grid, what a config
tuned on half of the logs costs on the other half, and what happens under a limit that nothing can meet.
"""

import json
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

import ctxsim
from ctxsim.analysis.tune import Limits, Tuning
from ctxsim.analysis.tune.choose import meets
from ctxsim.analysis.tune.scores import Trial, objective
from ctxsim.analysis.tune.space import Candidate
from ctxsim.config import AS_IS
from ctxsim.trace import Trace

RANDOM_SPLITS = 5
FLAGS = {"default limits": True, "--no-compaction": False}


def command(*arguments: Any) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-m", "ctxsim", "tune", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def time_command(folder: Path) -> None:
    started = time.perf_counter()
    tuning = json.loads(command(folder, "--json").stdout)
    wall, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = used.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(f"{tuning['configs_weighed']:,} configs on {tuning['off']['totals']['requests']:,} requests")
    print(f"  {wall:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, {megabytes:.0f} MB in any process")
    pick, held = tuning["recommended"], tuning["held_out"]
    print(f"  {pick['name']}: {pick['cost_vs_off']:.2f} of off")
    print(
        "  left out of the search: {:.2f}, from {:.2f} to {:.2f}".format(
            held["cost_vs_off"], *held["interval"]
        )
    )
    plain, floor = tuning["without_compaction"] or pick, tuning["floor"]
    print(f"  without compaction {plain['cost_vs_off']:.2f}, and with hindsight {floor['cost_vs_off']:.2f}")


def exhaustive_grid(exclude: tuple[str, ...]) -> list[Candidate]:
    """Evenly spaced, so that it owes nothing to the values that the tuner tries."""
    triggers = [(False, at) for at in range(10_000, 300_001, 10_000)] + [
        (True, at) for at in range(10, 151, 20)
    ]
    amounts = range(0, 150_001, 7_500)
    grid = []
    for cache, compact_at in product((None, "5m", "1h"), (0, 150_000, 165_000, 180_000, 200_000)):
        grid.append(Candidate(cache, None, compact_at))
        grid += [
            Candidate(cache, None, compact_at, trigger, counts_uses, keep, at_least, exclude)
            for (counts_uses, trigger), keep, at_least in product(triggers, (3, 4, 6, 10), amounts)
        ]
    return grid


def against_grid(traces: list[Trace]) -> None:
    tunings = {
        "default limits": (Limits(), ctxsim.tune(traces)),
        "--no-compaction": (Limits(compaction=False), ctxsim.tune(traces, compaction=False)),
        "--max-peak 170k": (Limits(max_peak=170_000), ctxsim.tune(traces, max_peak=170_000)),
    }
    exclusions = tunings["default limits"][1].exclusions
    grid = exhaustive_grid(tuple(one.tool for one in exclusions if one.reason == "protected"))
    scores, compacts = Trial(grid, AS_IS)(traces), np.array([one.compact_at > 0 for one in grid])
    print(f"The pick's objective against the best of {len(grid):,} configs")
    for name, (limits, tuning) in tunings.items():
        best = objective(scores)[meets(scores, limits) & (limits.compaction | ~compacts)].min()
        pick = objective_usd(tuning)
        print(f"  {name}: ${pick:.2f} against ${best:.2f} ({pick / best - 1:+.1%})")
        print(f"    {tuning.recommended.name}: {tuning.recommended.cost_vs_off:.2f} of off")


def objective_usd(tuning: Tuning) -> float:
    return tuning.recommended.objective_vs_off * (tuning.off.totals.cost_usd or 0)


def splits(count: int) -> Iterator[tuple[str, list[int]]]:
    """Yield orders of the files. The even places of an order are one half, and the odd ones the other."""
    yield "every other file", list(range(count))
    for seed in range(RANDOM_SPLITS):
        yield f"random split {seed}", random.Random(seed).sample(range(count), count)


def on_halves(traces: list[Trace]) -> None:
    files = [list(group) for _, group in groupby(traces, lambda trace: trace.source)]
    print("Tuned on each half of the files and billed on the other, as a share of off")
    print("(in brackets: what that half reaches when tuned on itself)")
    for (flag, compaction), (name, order) in product(FLAGS.items(), splits(len(files))):
        halves = [[trace for index in order[start::2] for trace in files[index]] for start in (0, 1)]
        tunings = [ctxsim.tune(half, compaction=compaction) for half in halves]
        unseen = [
            ctxsim.simulate(half, other.recommended.config, cache=other.recommended.cache).totals
            for half, other in zip(halves, tunings[::-1], strict=True)
        ]
        bills, off = np.array(
            [[one.cost_usd for one in unseen], [one.off.totals.cost_usd for one in tunings]]
        )
        each = (
            f"{share:.2f} ({own.recommended.cost_vs_off:.2f})"
            for share, own in zip(bills / off, tunings, strict=True)
        )
        print(
            f"  {flag}, {name}: {bills.sum() / off.sum():.2f} together, {' and '.join(each)}, "
            f"{sum(one.overflows for one in unseen)} overflows"
        )


def unmet(folder: Path) -> None:
    done = command(folder, "--max-peak", "20k", "--json")
    print(f"--max-peak 20k exits {done.returncode}\n  {json.loads(done.stdout)['verdict']}")


def main(data: Path) -> None:
    folder = data / "transcripts" / "claude-code"
    time_command(folder)
    traces = ctxsim.load(folder)
    against_grid(traces)
    on_halves(traces)
    unmet(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
