"""The places where work can run: local processes, or a Dask cluster."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
lazy import multiprocessing
lazy from concurrent.futures import ProcessPoolExecutor
lazy from importlib.metadata import version

lazy from distributed import Client, KilledWorker

from ctxsim.errors import InputError

_CONNECT_SECONDS = 10


@contextmanager
def process_pool(jobs: int) -> Iterator[Executor]:
    """Yield local processes that leave Ctrl-C to their parent, and that stop at once if it fails."""
    # A fork has the modules loaded and the shell's `<(…)` pipes open. Threads would make it unsafe.
    forks = len(list(Path("/proc/self/task").glob("*"))) == 1  # Linux lists native threads too.
    context = multiprocessing.get_context("fork" if forks else None)
    pool = ProcessPoolExecutor(jobs, context, initializer=_follow_parent)
    try:
        yield pool
    except BaseException:
        pool.terminate_workers()
        raise
    finally:
        pool.shutdown()


def _follow_parent() -> None:
    """Ignore Ctrl-C, and end with the parent even if that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


@contextmanager
def cluster_executor(address: str | None) -> Iterator[Executor | None]:
    """Yield the executor of the Dask scheduler at `address`, or None without one."""
    if address is None:
        yield None
        return
    if not find_spec("distributed"):
        raise InputError("--cluster", "Dask is not installed", "Install ctxsim's `cluster` extra.")
    # It logs a lost scheduler's traceback.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            "--cluster", f"cannot reach {address}: {error}", "Check the scheduler's address."
        ) from None
    with client:
        _require_ctxsim(client)
        try:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except KilledWorker:
            cause = "one task killed several workers, probably for want of memory"
            raise InputError("--cluster", cause, "Give each worker more.") from None
        except CancelledError:
            raise InputError("--cluster", f"lost the scheduler at {address}", "Run it again.") from None


def _require_ctxsim(client: Client) -> None:
    """Refuse a cluster on which another version would give other figures."""
    ours = version("ctxsim")
    for worker, theirs in client.run(version, "ctxsim", on_error="return").items():
        if theirs != ours:
            found = f"ctxsim {theirs}" if isinstance(theirs, str) else "no ctxsim"
            fix = f"Install ctxsim {ours} on the scheduler and on every worker."
            raise InputError("--cluster", f"the worker at {worker} has {found}", fix)
