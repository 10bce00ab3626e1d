"""Measure `export` and `check`: python benchmarks/ci_checks.py DATA [OTHER_PYTHON ...]

DATA is the folder of real transcripts. Each OTHER_PYTHON is an interpreter that can import ctxsim, and
its output is compared with this one's, byte for byte.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ctxsim
from ctxsim.analysis.loss import measure_loss
from ctxsim.config import config_from_flags

EXAMPLE = Path(__file__).parent.parent / "fixtures/ci"
ZONES = ("UTC", "Pacific/Kiritimati", "America/St_Johns")
REPEATS = 5
CONFIGS = (
    None,
    config_from_flags(trigger="60k", clear_at_least="40k"),
    config_from_flags(trigger="20k", keep=2, clear_tool_inputs=True, keep_thinking=1, compact_at="80k"),
)
WHAT_IFS = (
    {},
    {"model": "claude-sonnet-4-6", "cache": "1h"},
    {"model": "claude-opus-4-7", "undo_compaction": True},
    {"model": "claude-opus-5-5", "memory_tool": True, "client_compact_at": 100_000},
)


def run(folder, *arguments, python=sys.executable, module="ctxsim", expect=0, **variables):
    command = [python, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True)
    assert done.returncode == expect, done.stderr.decode() + done.stdout.decode()
    return done.stdout


def timed(*arguments, **options):
    """Return the median wall and CPU seconds of a whole process, after one run to warm up."""

    def once():
        began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        run(*arguments, **options)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter() - began, sum(after[:2]) - sum(before[:2])

    once()
    wall, cpu = map(statistics.median, zip(*(once() for _ in range(REPEATS)), strict=True))
    return f"{wall:.2f} s ({cpu:.2f} s CPU)"


def set_clear_at_least(folder, tokens):
    config = config_from_flags(trigger="60k", clear_at_least=tokens)
    (folder / "context.json").write_text(json.dumps(config))


def adopt(folder, logs, **options):
    """Start checks over `logs`, break them, and return every byte that was written or printed."""
    folder.mkdir()
    set_clear_at_least(folder, 40_000)
    printed = run(folder, "check", "--init", logs, "--config", "context.json", **options)
    set_clear_at_least(folder, 0)
    printed += run(folder, "check", "--json", "--junit", "o.xml", "--markdown", "o.md", expect=1, **options)
    return [printed, *(path.read_bytes() for path in sorted(folder.iterdir()))]


def figures(traces, config, what_if):
    result = ctxsim.simulate(traces, config, **what_if)
    return [{**row, "source": "", "id": "", "model": "", "thread": 0} for row in result.rows()], measure_loss(
        result
    )


def main(data, *pythons):
    transcripts = Path(data).resolve() / "transcripts"
    logs = transcripts / "claude-code"
    with tempfile.TemporaryDirectory() as name:
        scratch, interpreters = Path(name), [sys.executable, *pythons]
        runs = [(interpreters[n % len(interpreters)], ZONES[n % 3]) for n in range(max(3, len(interpreters)))]
        outputs = [adopt(scratch / str(n), logs, python=p, TZ=zone) for n, (p, zone) in enumerate(runs)]
        same = all(output == outputs[0] for output in outputs)
        print(f"same bytes on {len(interpreters)} interpreters, in {len(ZONES)} time zones: {same}")

        project = scratch / "0"
        print(f"check over the Claude Code logs' export, failing: {timed(project, 'check', expect=1)}")
        set_clear_at_least(project, 40_000)
        print(f"check over the Claude Code logs' export, passing: {timed(project, 'check')}")
        print(run(project, "check").decode().splitlines()[0])
        print(f"baseline: {(project / 'ctxsim-baseline.json').stat().st_size:,} bytes")

        run(scratch, "export", transcripts, "-o", "all.json")
        for folder, export in ((logs, project / "ctxsim-traces.json"), (transcripts, scratch / "all.json")):
            size, original = (
                export.stat().st_size,
                sum(f.stat().st_size for f in folder.rglob("*") if f.is_file()),
            )
            print(f"export of {folder.name}: {size:,} of {original:,} bytes, {size / original:.2%}")
        both = ctxsim.load(transcripts), ctxsim.load(scratch / "all.json")
        scenarios = [(config, what_if) for what_if in WHAT_IFS for config in CONFIGS]
        equal = sum(figures(both[0], *scenario) == figures(both[1], *scenario) for scenario in scenarios)
        requests = ctxsim.simulate(both[1]).totals.requests
        print(f"same figures for {requests:,} requests on the export: {equal} of {len(scenarios)} scenarios")

        (suite := scratch / "suite").mkdir()
        (suite / "test_nothing.py").write_text("def test_nothing():\n    pass\n")
        bare = {"module": "pytest", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        print(f"one empty test without the plugin: {timed(suite, **bare)}")
        print(f"one empty test with the plugin: {timed(suite, '-p', 'ctxsim.pytest_plugin', **bare)}")

        config = shutil.copytree(EXAMPLE, scratch / "example") / "agent/context.json"
        config.write_text(config.read_text().replace("40000", "0"))
        print("\nthe worked example with clear_at_least 0:")
        print(run(scratch, "check", "example", expect=1).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
