"""A fleet's tasks: a few files each, which are read and worked on wherever the task is sent."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ctxsim.errors import InputError, TranscriptError
from ctxsim.trace import Trace
from ctxsim.trace.load import Loaded, load_file, request_keys, without_repeats
from ctxsim.transcripts import Found

_TASK_BYTES = 2 << 20  # Small files travel together.
_FILE_OVERHEAD_BYTES = 100_000  # A file costs as much to open and replay as this much more text would.


class Item(NamedTuple):
    """One file, or traces that are loaded already."""

    source: str
    weight: int
    found: Found | None = None
    traces: list[Trace] | None = None
    repeats: frozenset[str] = frozenset()  # Its requests that an earlier file has billed.
    sources: tuple[str, ...] = ()  # Its transcripts, once it has been read. An export has several.
    only: frozenset[str] | None = None  # Those of them to work on.

    @property
    def is_optional(self) -> bool:
        """Whether the run can go on without it: it was not named outright, and no total has it yet."""
        return bool(self.found and not self.found.named and not self.sources)


class Done[T](NamedTuple):
    """What came of one item."""

    loaded: Loaded  # With traces only if they are to be kept.
    keys: list[str]
    results: list[tuple[str, T]]


@dataclass(frozen=True)
class Work[T]:
    """What to do with each transcript. Relative paths are within `folder`."""

    job: Callable[[list[Trace]], T]
    format: str | None
    keep: bool
    folder: Path

    def __call__(self, task: list[Item]) -> list[Done[T]]:
        return [self.on(item) for item in task]

    def on(self, item: Item) -> Done[T]:
        """Read `item`, and do the job on each of its transcripts."""
        try:
            return self._done(item)
        except Exception as error:
            if isinstance(error, InputError) or not item.is_optional:
                raise
            cause = f"ctxsim failed on it ({type(error).__name__})"
            return left_out(item, cause, "Run it alone to see where.")

    def _done(self, item: Item) -> Done[T]:
        if item.traces is None:
            assert item.found
            loaded = _load_from(self.folder, item.found, self.format)
        else:
            warnings = dict.fromkeys(note for trace in item.traces for note in trace.warnings)
            loaded = Loaded(item.source, item.traces, list(warnings))
        keys = request_keys(loaded.traces)
        traces = [without_repeats(t, item.repeats) for t in loaded.traces] if item.repeats else loaded.traces
        groups = by_source(traces)
        if item.sources and item.sources != tuple(source for source, _ in groups):
            raise TranscriptError(item.source, "it changed or went while it was in use", "Work on a copy.")
        results = [
            (name, self.job(group)) for name, group in groups if item.only is None or name in item.only
        ]
        kept = item.traces is None and (self.keep or item.source == "-")
        loaded.traces = [trace.without_text() for trace in traces] if kept else []
        return Done(loaded, keys, results)


def left_out[T](item: Item, cause: str, fix: str) -> Done[T]:
    """Report that `item` came to nothing. Raises `TranscriptError` if the run cannot do without it."""
    error = TranscriptError(item.source, cause, fix)
    if not item.is_optional:
        raise error
    return Done(Loaded(item.source, error=str(error)), [], [])


def file_item(found: Found) -> Item:
    """Return a file with a guess at the work that it takes."""
    try:
        size = found.path.stat().st_size * (5 if found.path.suffix == ".gz" else 1)
    except OSError:  # Standard input, or a file whose reading will say what is wrong.
        size = 0
    return Item(str(found.path), size + _FILE_OVERHEAD_BYTES, found)


def held_items(traces: Iterable[Trace]) -> list[Item]:
    """Return an item for each transcript among `traces`."""
    return [
        Item(source, 10_000 * sum(len(trace.calls) for trace in own), traces=own)
        for source, own in by_source(traces)
    ]


def by_source(traces: Iterable[Trace]) -> list[tuple[str, list[Trace]]]:
    """An export holds many transcripts. One that only repeats another has nothing to bill."""
    billing = (trace for trace in traces if any(call.billed for call in trace.calls))
    return [(source, list(group)) for source, group in groupby(billing, lambda trace: trace.source)]


def tasks_of(items: list[Item]) -> Iterator[list[Item]]:
    """Group `items`, in order, so that each group is worth sending to another process."""
    task: list[Item] = []
    weight = 0
    for item in items:
        task.append(item)
        if (weight := weight + item.weight) >= _TASK_BYTES:
            yield task
            task, weight = [], 0
    if task:
        yield task


def _load_from(folder: Path, found: Found, format: str | None) -> Loaded:
    if found.path.is_absolute() or folder == Path.cwd():
        return load_file(found, format)
    # A cluster's worker has a folder of its own. Name the file as the user did all the same.
    full, given = str(folder / found.path), str(found.path)
    try:
        loaded = load_file(found._replace(path=folder / found.path), format)
    except TranscriptError as error:
        raise TranscriptError(error.place.replace(full, given), error.cause, error.fix) from None
    loaded.warnings = [warning.replace(full, given) for warning in loaded.warnings]
    loaded.error = loaded.error and loaded.error.replace(full, given)
    for trace in loaded.traces:
        trace.source, trace.warnings = trace.source.replace(full, given), loaded.warnings
    return loaded
