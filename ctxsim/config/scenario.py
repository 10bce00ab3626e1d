"""The what-ifs under which a config is replayed."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import msgspec

from ctxsim.config.rules import DEFAULT_RULES, Rules, read_rules
from ctxsim.config.sources import parse_amount
from ctxsim.errors import ConfigError
from ctxsim.models import Prices

Cache = Literal["5m", "1h", "off"]
_MOST_TOKENS = 10_000_000


class WhatIf(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Everything about a scenario other than its config. The defaults replay the log as it ran."""

    model: str | None = None  # Recount and reprice for this model.
    cache: Cache | None = None  # None keeps the caching that the log did.
    summary_tokens: int = 3000  # C5: no formula is known.
    memory_tool: bool = False
    client_compact_at: int | None = None  # K1: the threshold of the SDK's own compaction.
    undo_compaction: bool = False  # Replay as if the client had never compacted.
    rules: Rules = DEFAULT_RULES
    prices: tuple[tuple[str, Prices], ...] = ()  # By model id, in place of the price list.

    def changes(self) -> dict[str, Any]:
        """Return the what-ifs that differ from the defaults, by name."""
        names = ("model", "cache", "summary_tokens", "memory_tool", "client_compact_at", "undo_compaction")
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(AS_IS, name)}

    def for_off(self) -> WhatIf:
        """Return the what-ifs that hold for "off" as well: all but the ways of managing context."""
        return msgspec.structs.replace(self, memory_tool=False, client_compact_at=None)


AS_IS = WhatIf()


def parse_what_if(options: Mapping[str, Any]) -> WhatIf:
    """Build a `WhatIf` from the keyword arguments of the Python API."""
    if not options:
        return AS_IS
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in WhatIf.__struct_fields__:
            fix = f"The what-ifs are: {', '.join(WhatIf.__struct_fields__)}."
            raise ConfigError(name, "there is no such option", fix)
    given["rules"] = read_rules(given.get("rules"))
    if isinstance(given.get("prices"), Mapping):
        given["prices"] = tuple(given["prices"].items())
    if given.get("cache") not in (None, *get_args(Cache)):
        raise ConfigError("cache", f"{given['cache']!r} is not a way of caching", "Use 5m, 1h or off.")
    for name in ("summary_tokens", "client_compact_at"):
        if name in given:
            given[name] = amount = parse_amount(given[name], name)
            if not 1 <= amount <= _MOST_TOKENS:
                raise ConfigError(name, f"{amount} is out of range", f"Make it 1 to {_MOST_TOKENS:,} tokens.")
    try:
        return msgspec.convert(given, WhatIf)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$.")
        raise ConfigError(path.rstrip("`"), cause) from None
