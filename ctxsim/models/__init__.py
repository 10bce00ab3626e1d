"""Dated facts about each model: vocabulary, window, cache minimum, defaults and prices.

The facts are data, in `facts.toml` and `prices.json`. This module only looks them up.
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from ctxsim.models.names import canonical_id, tier_and_version

Family = Literal["3.0", "4.7", "4.8"]
FAMILIES: tuple[Family, ...] = ("3.0", "4.7", "4.8")
DEFAULT_MODEL = "claude-opus-5-5"
LARGEST_WINDOW_TOKENS = 1_000_000
WEB_SEARCH_USD = 0.01


class Rates(msgspec.Struct, frozen=True):
    """Dollars per million tokens."""

    input: float
    cache_read: float
    cache_write_5m: float
    cache_write_1h: float
    output: float


class Prices(msgspec.Struct, frozen=True, omit_defaults=True):
    """A model's rates. A prompt above `long_above_tokens` puts the whole request on the long ones."""

    usd_per_mtok: Rates
    long_above_tokens: int | None = None
    long_usd_per_mtok: Rates | None = None


class Model(msgspec.Struct, frozen=True):
    """One model. For a name that is not listed, `nearest` lends every fact but the prices."""

    id: str
    family: Family
    version: tuple[int, int]
    min_cache_tokens: int
    tool_prompt: tuple[int, int]
    keeps_thinking: bool = True
    compacts: bool = True
    window_tokens: int = LARGEST_WINDOW_TOKENS
    prices: Prices | None = None
    nearest: str | None = None

    def priced(self, pinned: tuple[tuple[str, Prices], ...]) -> Model:
        """Return this model at the prices pinned for its id, if there are any."""
        prices = dict(pinned).get(self.id) if pinned else None
        return msgspec.structs.replace(self, prices=prices) if prices else self


@cache
def _price_list() -> dict[str, Any]:
    return msgspec.json.decode(Path(__file__).with_name("prices.json").read_bytes(), type=dict)


def prices_date() -> str:
    """Return the day on which the prices were taken."""
    return str(_price_list()["date"])


@cache
def known_models() -> dict[str, Model]:
    """Return every listed model by id."""
    models = {}
    for name, facts in msgspec.toml.decode(Path(__file__).with_name("facts.toml").read_bytes()).items():
        listed = _price_list()["models"].get(facts.get("priced_as", name), {})
        _, version = tier_and_version(name) or ("mythos", (4, 7))  # The preview has no number.
        models[name] = msgspec.convert({"id": name, "version": version, **facts, **listed}, Model)
    return models


@lru_cache(maxsize=1024)
def get_model(name: str | None) -> Model:
    """Look a model up under any spelling. An unknown one gets its nearest family and no prices."""
    models = known_models()
    if known := models.get(canonical_id(name or "")):
        return known
    nearest = models[DEFAULT_MODEL]
    if parsed := tier_and_version(name or ""):
        tier, version = parsed
        earlier = [model for model in models.values() if model.version <= version]
        nearest = max(earlier, key=lambda model: (model.version, tier in model.id), default=nearest)
    return msgspec.structs.replace(nearest, id=name or "unknown", prices=None, nearest=nearest.id)


def is_claude(name: str | None) -> bool:
    """Say whether usage recorded under this name counts Claude's tokens."""
    words = ("claude", "anthropic", "haiku", "sonnet", "opus", "fable", "mythos")
    return any(word in (name or "").lower() for word in words)
