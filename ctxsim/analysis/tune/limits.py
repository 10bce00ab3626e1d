"""What the pick has to respect. The defaults are the safe ones."""

from typing import Annotated, Any

import msgspec

from ctxsim.config import parse_amount
from ctxsim.config.schema import DEFAULT_COMPACTION_TRIGGER_TOKENS, MIN_COMPACTION_TRIGGER_TOKENS
from ctxsim.errors import ConfigError

_AMOUNTS = ("max_peak", "min_keep", "max_compactions", "compact_from")
_LARGEST = 100_000_000


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each field is the flag of the same name. The context window is always a limit too."""

    max_peak: Annotated[int, msgspec.Meta(ge=1)] | None = None
    min_keep: int = 3
    protect: tuple[str, ...] = ()
    compaction: bool = True
    max_compactions: int | None = None  # In any one thread.
    compact_from: int | None = None  # Unset, it is 150k, or as far below as `max_peak` demands.
    allow_inputs: bool = False
    allow_thinking: bool = False
    allow_protected: bool = False

    @property
    def least_keep(self) -> int:
        """`keep` 0 only looks cheap: it clears results before the model has read them (T4)."""
        return max(self.min_keep, 1)

    @property
    def earliest_compaction(self) -> int:
        """The lowest compaction trigger that is allowed."""
        return self.compact_from or DEFAULT_COMPACTION_TRIGGER_TOKENS

    @property
    def may_compact_earlier(self) -> bool:
        """Whether `max_peak` can overrule the default of `compact_from`."""
        return self.compaction and self.max_peak is not None and self.compact_from is None


def parse_limits(**options: Any) -> Limits:
    """Check limits as people give them: 150000 or "150k", one tool or several."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in _AMOUNTS:
        if name in given:
            given[name] = amount = parse_amount(given[name], _flag(name))
            least = {"max_peak": 1, "compact_from": MIN_COMPACTION_TRIGGER_TOKENS}.get(name, 0)
            if not least <= amount <= _LARGEST:
                fix = f"Give a number from {least:,} to {_LARGEST:,}."
                raise ConfigError(_flag(name), f"{amount:,} is out of range", fix)
    if isinstance(given.get("protect"), str):
        given["protect"] = (given["protect"],)
    try:
        limits = msgspec.convert(given, Limits)
    except msgspec.ValidationError as error:
        raise ConfigError("", str(error)) from None
    # Tool names hold no commas, so "Read,Grep" is two.
    names = {name.strip() for listed in limits.protect for name in listed.split(",")}
    return msgspec.structs.replace(limits, protect=tuple(sorted(names - {""})))


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
