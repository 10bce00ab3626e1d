"""Show the progress of long work on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 0.4  # Short work shows nothing.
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
            bar.update(bar.task_ids[0], description=label, completed=done, total=total)
        elif waited > _QUIET_SECONDS and done < total:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(
                Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            )
            bar.add_task(label, completed=done, total=total)

    with ExitStack() as stack:
        yield update
