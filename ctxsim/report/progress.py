"""Show the progress of long work on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

_QUIET_SECONDS = 0.4  # Short work shows nothing.
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10.0  # Where standard error is a log, one line this often.


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that takes a label, the work done and the work in all."""
    shown = time.monotonic()
    bar: Any = None

    def update(label: str, done: int, total: int) -> None:
        nonlocal bar, shown
        waited = time.monotonic() - shown
        if not sys.stderr.isatty():
            if waited > _LOG_SECONDS:
                print(f"{label}: {done / max(total, 1):.0%}", file=sys.stderr)
                shown += waited
        elif bar is not None:
            if waited > _REDRAW_SECONDS:
                bar.update(bar.task_ids[0], description=label, completed=done, total=total, refresh=True)
                shown += waited
        elif waited > _QUIET_SECONDS and done < total:
            # No thread redraws it, so that worker processes can still be forked.
            bar = Progress(
                console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
            )
            stack.enter_context(bar)
            bar.add_task(label, completed=done, total=total)

    with ExitStack() as stack:
        yield update
