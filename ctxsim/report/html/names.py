"""Name transcripts without saying where on the user's machine they are."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath

from ctxsim.report.text import printable

# The folders of a path: one that starts at a root, a drive, the home folder or a parent, up to any colon,
# or a relative one that gives a file as the place of a fault.
_FOLDERS = (
    r"""(?<![^\s"'(])(?:(?:[A-Za-z]:|~|\.\.)?[\\/](?:[^:\n]*[\\/])?(?=\S)|\S+[\\/](?=[^\\/:]+\.\w+:))"""
)


class Names:
    """A transcript goes by its file's name, with only as many folders as tell it from its namesakes."""

    def __init__(self, sources: Iterable[str], *, in_full: bool) -> None:
        self._in_full = in_full
        namesakes = defaultdict(list)
        for source in dict.fromkeys(sources):
            namesakes[PurePath(source).name].append(source)
        self._names = {
            source: name
            for group in namesakes.values()
            for source, name in zip(group, group if in_full else _endings(group), strict=True)
        }

    def __getitem__(self, source: str) -> str:
        return printable(self._names[source])

    def alias(self, other: str, source: str) -> None:
        """Note that sentences also call `source` by an `other` path."""
        self._names.setdefault(other, self._names[source])

    def within(self, sentence: str) -> str:
        """Return `sentence` with its paths shortened, those of files that were left out too."""
        if self._in_full:
            return sentence
        known = sorted((source for source in self._names if source in sentence), key=len, reverse=True)
        pattern = "|".join([*map(re.escape, known), _FOLDERS])
        return re.sub(pattern, lambda found: self._names.get(found[0], ""), sentence)


def _endings(sources: list[str]) -> list[str]:
    paths = [path.parts[bool(path.anchor) :] for path in map(PurePath, sources)]
    depths = range(1, max(map(len, paths)) + 1)
    depth = next((n for n in depths if len({parts[-n:] for parts in paths}) == len(paths)), depths[-1])
    return ["/".join(parts[-depth:]) for parts in paths]
