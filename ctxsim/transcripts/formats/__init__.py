"""The readers, one module for each format. A new module here is found without being listed."""

import importlib
import pkgutil
from functools import cache
from typing import Protocol, cast

from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source


class Format(Protocol):
    """What a reader's module defines."""

    NAME: str
    # Lower is asked first: 5 if `Source.head` is enough to tell, 10 for other specific formats,
    # 20 for those that search the whole file, 50 and up for generic logs and lists of messages.
    PRIORITY: int

    def detect(self, source: Source) -> bool: ...

    def read(self, source: Source) -> list[Thread]: ...


@cache
def all_formats() -> dict[str, Format]:
    """Every format by name, in the order in which they are asked."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    readers = [cast("Format", importlib.import_module(f"{__name__}.{name}")) for name in names]
    return {reader.NAME: reader for reader in sorted(readers, key=lambda r: (r.PRIORITY, r.NAME))}
