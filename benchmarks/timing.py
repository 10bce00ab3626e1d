"""The ways in which the benchmarks take a time."""

import os
import subprocess
import sys
import time

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(done.stderr or 1 if done.returncode not in (0, 1) or "Traceback" in done.stderr else 0)
"""


def best_of(work, repeats=5, prepare=lambda: ()):
    """Return the least CPU time of `work`, which is given what `prepare` makes afresh each time."""
    times = []
    for _ in range(repeats):
        arguments = prepare()
        started = time.process_time()
        work(*arguments)
        times.append(time.process_time() - started)
    return min(times)


def run_python(*arguments, repeats=1):
    """Return the least wall time of a fresh interpreter, and the most memory of any one process in MB."""
    # An installed package has its bytecode cached.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    runs = [subprocess.check_output(command, env=environment).split() for _ in range(repeats)]
    memory = max(int(run[1]) for run in runs) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return min(float(run[0]) for run in runs), memory


def run_ctxsim(*arguments, repeats=1):
    """Time the command line, start-up included."""
    return run_python("-m", "ctxsim", *arguments, repeats=repeats)
