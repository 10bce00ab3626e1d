"""Time start-up, a folder of real logs, and every command and Python call on inputs of awkward shapes.

    python -m benchmarks.commands DATA_FOLDER [--only goals|python|cli]

Commands are timed by the clock, start-up included, and Python calls in CPU seconds.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from statistics import median

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ctxsim
from benchmarks.shapes import BODIES, save_inputs
from benchmarks.timing import best_of, run_ctxsim, run_python
from ctxsim.config import config_from_flags

FLAGS = ("--trigger", "30k", "--keep", "3", "--clear-at-least", "5k")
CONFIG = config_from_flags(trigger=30_000, keep=3, clear_at_least=5_000)
GRID = [(4000 * t, keep, 3000 * least) for t in range(1, 51) for keep in range(1, 11) for least in range(20)]


def grid(**more):
    return [config_from_flags(trigger=t, keep=keep, clear_at_least=least, **more) for t, keep, least in GRID]


def show_goals(logs, small):
    print(f"ctxsim --help: {run_ctxsim('--help', repeats=10)[0]:.2f} s (goal 0.15)")
    alone = run_ctxsim("run", small, *FLAGS, repeats=10)[0]
    print(f"run on a small file: {alone:.2f} s (goal 0.7); Python alone: {run_python('-c', '')[0]:.2f} s")
    lines = [line for path in logs.rglob("*.jsonl") for line in path.read_bytes().splitlines()]
    lines = [line for line in lines if line.startswith(b"{") and line.endswith(b"}")]

    def take_turns(*flags):
        parsing = best_of(lambda: [None for line in lines if json.loads(line) is None], 2)
        seconds, memory = run_ctxsim("run", logs, *flags)
        return seconds, memory, (seconds - alone) / parsing

    for name, flags in {"one config": FLAGS, "the default configs": ()}.items():
        for cores, jobs in {"one core": ("--jobs", "1"), "by default": ()}.items():
            seconds, memory, ratio = map(
                median, zip(*(take_turns(*flags, *jobs) for _ in range(5)), strict=True)
            )
            print(f"run {logs.name}, {name}, {cores}: {seconds:.1f} s, {memory:.0f} MB; ", end="")
            print(f"without start-up, {ratio:.1f} times json.loads of its lines (goal 8)")
    traces = ctxsim.load(logs)
    requests = ctxsim.simulate(traces).totals.requests
    for name, configs in {"clearing": grid(), "clearing and compaction": grid(compact_at=150_000)}.items():
        rate = len(configs) * requests / best_of(lambda c=configs: ctxsim.sweep(traces, c), 3)
        print(f"sweep, {name}: {rate / 1e6:.0f} million config-requests a second (goal 20)")


def python_calls(path, is_request):
    configs = grid()[::10]
    request = json.loads(path.read_bytes()) | {"context_management": CONFIG} if is_request else None

    def fresh():
        return [ctxsim.load(path)]

    return {
        "load": best_of(fresh, 2),
        "simulate": best_of(lambda traces: ctxsim.simulate(traces, CONFIG).threads, 2, fresh),
        "sweep 1k": best_of(lambda traces: ctxsim.sweep(traces, configs), 2, fresh),
        "tune": best_of(ctxsim.tune, 1, fresh),
        "lint": best_of(lambda traces: ctxsim.lint(CONFIG, traces), 2, fresh),
        "count": request and best_of(lambda: ctxsim.count_tokens(**request), 2),
        "apply": request and best_of(lambda: ctxsim.apply(**request), 2),
    }


def commands(path, is_request):
    config, checks = json.dumps(CONFIG), path.with_suffix(".toml")
    path.with_suffix(".config.json").write_text(config)
    checks.write_text(
        f'[[check]]\nname = "a"\nconfig = "{path.stem}.config.json"\ntranscripts = ["{path.name}"]\n'
        "max_cost_vs_off = 100\n"
    )
    arguments = {
        "run": ("run", path, *FLAGS),
        "--json": ("run", path, *FLAGS, "--json"),
        "--html": ("run", path, *FLAGS, "--html", path.with_suffix(".html")),
        "explain": ("explain", path, *FLAGS),
        "tune": ("tune", path),
        "lint": ("lint", config, path),
        "export": ("export", path, "-o", path.with_suffix(".export")),
        "check": ("check", checks),
        "apply": is_request and ("apply", path, *FLAGS),
    }
    return {name: words and run_ctxsim(*words)[0] for name, words in arguments.items()}


def show_shapes(measure, usual, larger):
    """Print seconds for each shape and for ten times as much of it."""
    for number, name in enumerate(usual):
        for label, path in ((name, usual[name]), ("  x 10", larger[name])):
            times = measure(path, name in BODIES)
            if number == 0 and label == name:
                print("\n" + " " * 21 + "".join(f"{work:>9}" for work in times))
            cells = (f"{seconds:>9.3f}" if seconds else " " * 9 for seconds in times.values())
            print(f"{label:<21}{''.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["goals", "python", "cli"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        usual, larger = save_inputs(Path(first), 1), save_inputs(Path(second), 10)
        if arguments.only in (None, "goals"):
            show_goals(arguments.data / "transcripts" / "claude-code", usual["tiny"])
        for name, measure in {"python": python_calls, "cli": commands}.items():
            if arguments.only in (None, name):
                show_shapes(measure, usual, larger)


if __name__ == "__main__":
    main()
