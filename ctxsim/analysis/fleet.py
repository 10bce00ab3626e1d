"""Do one job on every transcript, in bounded memory and on any executor.

Files are read where the job runs, and only its result comes back. Results arrive in the order of the
files, so they are the same however the work is split.
"""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from pathlib import Path
from typing import Any

from ctxsim.analysis.executors import process_pool
from ctxsim.analysis.seen import SeenRequests
from ctxsim.analysis.tasks import Done, Item, Work, file_item, held_items, left_out, tasks_of
from ctxsim.analysis.words import plural
from ctxsim.errors import InputError, TranscriptError
from ctxsim.trace import Trace, load
from ctxsim.trace.load import Loaded
from ctxsim.transcripts import find_files

Progress = Callable[[str, int, int], None]

MOST_WARNINGS = 1000
_PARALLEL_FROM_BYTES = 8 << 20  # Below this, starting processes takes longer than it saves.
_KEPT_BYTES = 256 << 20  # Up to this much input, a fleet that is used again keeps its traces.
_AHEAD_PER_JOB = 8  # Tasks that are sent before the first comes back. Their results wait in memory.
_AHEAD_ON_EXECUTOR = 128
_DIED = "a worker process died, probably for want of memory"


class Fleet:
    """Transcripts to work through: paths, or anything else that `load` takes.

    Without an `executor`, `jobs` local processes do the work. None means every core, where that pays.
    """

    def __init__(
        self,
        sources: Any,
        *,
        format: str | None = None,
        executor: Executor | None = None,
        jobs: int | None = 1,
        progress: Progress | None = None,
    ) -> None:
        self.format, self.executor, self.progress = format, executor, progress
        self.warnings: list[str] = []  # These three are complete after the first pass.
        self.skipped = 0
        self.unreadable = 0
        sources = [sources] if isinstance(sources, str | os.PathLike) else sources
        match sources:
            case [str(name)] if "#" in name and not os.path.lexists(name):  # One transcript of an export.
                sources = load(name)
        if (
            isinstance(sources, list | tuple)
            and sources
            and all(isinstance(s, str | os.PathLike) for s in sources)
        ):
            self._place = ", ".join(map(str, sources[:3]))
            self._items = [file_item(found) for found in find_files(sources)]
        else:
            self._place = "the traces"
            self._items = held_items(load(sources, format=format))
        self.total_bytes = sum(item.weight for item in self._items)
        pays = self.total_bytes >= _PARALLEL_FROM_BYTES
        self._jobs = min(jobs or (pays and os.process_cpu_count()) or 1, len(self._items))
        self._passes = 0

    def map[T](
        self,
        job: Callable[[list[Trace]], T],
        label: str = "Replaying",
        *,
        again: bool = False,
        only: Collection[str] | None = None,
    ) -> Iterator[tuple[str, T]]:
        """Yield each transcript's source and the result of `job` on its traces.

        `job` and its result must be picklable. Pass `again` if another pass follows, so that an input of
        ordinary size is not read twice. Kept traces have no text: they hold the counts that `job` used.
        A later pass can be limited to `only` some sources, and then reads no other file.
        """
        if only is not None:
            yield from self._map_some(job, label, frozenset(only))
            return
        first = self._passes == 0
        work = Work(job, self.format, again and self.total_bytes <= _KEPT_BYTES, Path.cwd())
        self._passes += 1
        seen = SeenRequests()
        remaining: list[Item] = []
        done_bytes = 0
        for item, done in self._run(self._items, work):
            # A resumed run copies its history. That is rare, so do the file again once it shows.
            if first and item.found and (repeats := seen.add(done.keys)):
                item = item._replace(repeats=repeats, traces=done.loaded.traces or None)
                done = done._replace(results=work.on(item).results)
            if first:
                self._note(done.loaded)
            if done.results:
                sources = tuple(source for source, _ in done.results)
                remaining.append(item._replace(traces=done.loaded.traces or item.traces, sources=sources))
            yield from done.results
            done_bytes += item.weight
            if self.progress:
                self.progress(label, done_bytes, self.total_bytes)
        if not remaining:
            reasons = " ".join(self.warnings[:3]).removeprefix(f"{self._place}: ") or (
                f"Skipped {self._skipped()}." if self.skipped else ""
            )
            raise TranscriptError(
                self._place, "there is no transcript to replay", reasons or "Check the path."
            )
        if first and self.unreadable > MOST_WARNINGS:
            self.warnings.append(f"Left out {self.unreadable:,} files in all.")
        if first and self.skipped:
            self.warnings.append(f"Skipped {self._skipped()}.")
        self._items, self.total_bytes = remaining, sum(item.weight for item in remaining)

    def _map_some[T](
        self, job: Callable[[list[Trace]], T], label: str, only: frozenset[str]
    ) -> Iterator[tuple[str, T]]:
        items = [
            item._replace(only=only.intersection(item.sources))
            for item in self._items
            if not only.isdisjoint(item.sources)
        ]
        for count, (_, done) in enumerate(self._run(items, Work(job, self.format, False, Path.cwd())), 1):
            yield from done.results
            if self.progress:
                self.progress(label, count, len(items))

    def _skipped(self) -> str:
        return plural(self.skipped, "file that is not a transcript", "files that are not transcripts")

    def _note(self, loaded: Loaded) -> None:
        self.skipped += loaded.skipped
        if loaded.error:
            self.unreadable += 1
            if self.unreadable <= MOST_WARNINGS:
                self.warnings.insert(self.unreadable - 1, f"Left out {loaded.error}")
        self.warnings += loaded.warnings[: max(MOST_WARNINGS - len(self.warnings), 0)]

    def _run[T](self, items: list[Item], work: Work[T]) -> Iterator[tuple[Item, Done[T]]]:
        tasks = deque(tasks_of(items))
        if self.executor is None and min(self._jobs, len(tasks)) > 1:
            yield from _on_processes(self._jobs, tasks, work)
            return
        try:
            yield from _in_order(self.executor, tasks, work, _AHEAD_ON_EXECUTOR)
        except BrokenExecutor:
            raise InputError(self._place, _DIED, "Use fewer workers.") from None


def _on_processes[T](jobs: int, tasks: deque[list[Item]], work: Work[T]) -> Iterator[tuple[Item, Done[T]]]:
    """Work through `tasks`, and go on past a file that kills its process."""
    ahead = _AHEAD_PER_JOB * jobs
    while tasks:
        try:
            with process_pool(jobs) as pool:
                yield from _in_order(pool, tasks, work, ahead)
        except BrokenExecutor:
            # Any file that was sent may be the cause, so try each alone, with all the memory to itself.
            suspects = deque([item] for _ in range(min(ahead, len(tasks))) for item in tasks.popleft())
            while suspects:
                try:
                    with process_pool(1) as pool:
                        yield from _in_order(pool, suspects, work, 1)
                except BrokenExecutor:
                    (item,) = suspects.popleft()
                    yield item, left_out(item, _DIED, "Split the file.")


def _in_order[T](
    executor: Executor | None, tasks: deque[list[Item]], work: Work[T], ahead: int
) -> Iterator[tuple[Item, Done[T]]]:
    """Yield what came of each item. A task leaves `tasks` only once it is done."""
    sent: deque[Future[list[Done[T]]] | None] = deque()
    try:
        while tasks:
            while len(sent) < min(ahead, len(tasks)):
                task = tasks[len(sent)]
                piped = any(item.source == "-" for item in task)  # Only this process has standard input.
                sent.append(executor.submit(work, task) if executor and not piped else None)
            done = sent[0].result() if sent[0] else work(tasks[0])
            sent.popleft()
            yield from zip(tasks.popleft(), done, strict=True)
    finally:
        for future in filter(None, sent):
            future.cancel()
