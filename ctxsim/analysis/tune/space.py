"""List the configs to weigh: round numbers only, first coarsely for every option, then finely."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

from ctxsim.analysis.lint.advice import compacts_first, is_paced
from ctxsim.analysis.loss import is_protected
from ctxsim.analysis.tune.limits import Limits
from ctxsim.analysis.tune.survey import Facts
from ctxsim.config import Cache, ClearThinking, ClearToolUses, Compact, Config, Count, WhatIf
from ctxsim.config.schema import MIN_COMPACTION_TRIGGER_TOKENS

_THOUSANDS = (1, 2, 3, 5, 8, 10, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80, 90, 100)
_ROUND_TOKENS = [
    1000 * n for n in (*_THOUSANDS, *range(110, 201, 10), 225, 250, 300, 350, *range(400, 901, 100))
]
_ROUND_AT_LEAST = [1000 * n for n in (*_THOUSANDS, 120, 150, 200, 300)]
_ROUND_USES = (1, 2, 3, 5, 8, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100, 125, 150, 200, 300, 400, 500)
_ROUND_KEEPS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30)
_KEEPS_TRIED = 9
_OFTEN_REVISITED = 0.1  # Of a tool's own results, and of all results that are gone back to.
_SUGGESTIONS = 2


class Candidate(NamedTuple):
    """A config and a cache TTL, flat. A `trigger` or `compact_at` of 0 leaves that edit out."""

    cache: Cache | None = None
    thinking: int | Literal["all"] | None = None
    compact_at: int = 0
    trigger: int = 0
    counts_uses: bool = False
    keep: int = 0
    at_least: int = 0
    exclude: tuple[str, ...] = ()
    inputs: bool = False

    @property
    def config(self) -> Config:
        """The config as the engine takes it."""
        thinking = tools = compact = None
        if turns := self.thinking:
            thinking = ClearThinking("all" if turns == "all" else Count("thinking_turns", turns))
        if self.trigger:
            trigger = Count("tool_uses" if self.counts_uses else "input_tokens", self.trigger)
            at_least = Count("input_tokens", self.at_least) if self.at_least else None
            tools = ClearToolUses(trigger, Count("tool_uses", self.keep), at_least, self.exclude, self.inputs)
        if self.compact_at:
            compact = Compact(Count("input_tokens", self.compact_at))
        return Config(thinking, tools, compact)

    @property
    def family(self) -> Candidate:
        """What is left without the numbers. A family is replayed in one batch."""
        return self._replace(
            compact_at=min(self.compact_at, 1), trigger=min(self.trigger, 1), keep=0, at_least=0
        )

    def without_clearing(self) -> Candidate:
        """Return this with no edit for tool results."""
        return Candidate(self.cache, self.thinking, self.compact_at)

    def for_sizes(self, factor: float) -> Candidate:
        """Return the thresholds that act as these would if every size were `factor` times as large."""
        trigger = self.trigger if self.counts_uses else round(self.trigger / factor)
        return self._replace(
            trigger=trigger,
            at_least=round(self.at_least / factor),
            compact_at=round(self.compact_at / factor),
        )


class Relaxation(NamedTuple):
    """The configs that one more flag would allow."""

    flag: str  # To be formatted with the best of them.
    risk: str
    candidates: list[Candidate]


class Space:
    """The values that are worth trying on some transcripts, within some limits."""

    def __init__(self, facts: Facts, limits: Limits, what_if: WhatIf) -> None:
        self.facts, self.limits = facts, limits
        self.named = sorted({*filter(is_protected, facts.results), *["memory"] * what_if.memory_tool})
        self.protected = tuple(sorted({*limits.protect, *(() if limits.allow_protected else self.named)}))
        self.suggested = _often_revisited(facts, self.protected)
        self.caches = [None] if what_if.cache else _caches(facts)
        self.cached = what_if.cache != "off"
        least = limits.least_keep
        self.keeps = [least, *(keep for keep in _ROUND_KEEPS if least < keep < facts.uses)][:_KEEPS_TRIED]
        self.at_least = [0, *_between(_ROUND_AT_LEAST, facts.peak_tokens / 400, facts.peak_tokens)]
        compacts = limits.compaction and facts.compacts
        rungs = sorted({*_ROUND_TOKENS, limits.earliest_compaction}) * compacts
        self.compactions = _between(rungs, MIN_COMPACTION_TRIGGER_TOKENS, facts.peak_tokens)

    def triggers(self, counts_uses: bool) -> list[int]:
        """Return the clearing triggers that can fire, lowest first."""
        if self.facts.uses <= 1:
            return []
        if counts_uses:
            return _between(_ROUND_USES, self.limits.least_keep, self.facts.uses)
        peak = min(self.facts.peak_tokens, self.limits.max_peak or self.facts.peak_tokens)
        return _between(_ROUND_TOKENS, peak / 70, max(peak, _ROUND_TOKENS[0] + 1))

    @property
    def plain(self) -> Candidate:
        """The family with no option set."""
        return Candidate(self.caches[0], exclude=self.protected)

    def coarse(self) -> list[Candidate]:
        """Return a thin grid for the plain family, and for each family that differs from it in one option."""
        plain = self.plain
        whole = [plain._replace(cache=cache) for cache in self.caches]
        whole += [plain._replace(thinking=turns) for turns in self._thinking(self.limits.allow_thinking)]
        inputs = [plain._replace(inputs=True)] * self.limits.allow_inputs
        excluding = [
            plain._replace(exclude=tuple(sorted([*self.protected, *self.suggested[:count]])))
            for count in range(1, len(self.suggested) + 1)
        ]
        stacked = [family._replace(compact_at=at) for family in (plain, *inputs) for at in self._stacked()]
        clearing = [*whole, plain._replace(counts_uses=True), *inputs, *excluding, *stacked]
        listed = [Candidate(), *(c for family in whole for c in self._no_clearing(family))]
        return list(dict.fromkeys(listed + [c for family in clearing for c in self._thin(family)]))

    def fine(self, family: Candidate) -> Iterator[Candidate]:
        """Yield every round config of a family. A stacked one also tries the compaction triggers nearby."""
        yield from self._no_clearing(family)
        triggers = self.triggers(family.counts_uses)
        keeps = self.keeps[:5:2] if family.compact_at else self.keeps  # Under compaction `keep` matters less.
        yield from _grid(family, triggers, keeps, self.at_least)
        if family.compact_at:
            for compact_at in around(self.compactions, family.compact_at, 2):
                if compact_at >= self.limits.earliest_compaction:
                    yield from _grid(
                        family._replace(compact_at=compact_at), triggers, self.keeps[:1], self.at_least
                    )

    def relaxations(self, family: Candidate) -> Iterator[Relaxation]:
        """Yield what each flag for bolder configs would add to the leading `family`."""
        limits, thin = self.limits, self._thin
        if early := [at for at in self.compactions if at < limits.earliest_compaction]:
            alone = [family.without_clearing()._replace(compact_at=at) for at in early]
            stacked = [c for at in early[::-2] for c in thin(family._replace(compact_at=at), self.keeps[:1])]
            yield Relaxation(
                "--compact-from {compact_at}", "more history is lost to summaries", alone + stacked
            )
        if limits.least_keep > 1:
            keeps = sorted({1, limits.least_keep // 2, min(3, limits.least_keep - 1)})
            yield Relaxation("--min-keep {keep}", "results go while still in use", thin(family, keeps))
        if not limits.allow_inputs:
            risk = "the agent forgets what it wrote and ran"
            yield Relaxation("--allow-inputs", risk, thin(family._replace(inputs=True)))
        if self.facts.thinks_across_turns and not limits.allow_thinking:
            bold = family._replace(thinking=1)
            listed = [c for c in self._no_clearing(bold) if self.allows(c)] + thin(bold)
            yield Relaxation("--allow-thinking", "earlier reasoning is lost", listed)
        if unprotected := set(self.protected) - set(limits.protect):
            exclude = tuple(name for name in family.exclude if name not in unprotected)
            risk = "memory, skill or sub-agent results are lost"
            yield Relaxation("--allow-protected", risk, thin(family._replace(exclude=exclude)))

    def allows(self, candidate: Candidate) -> bool:
        """Say whether a config of `coarse` or `fine` compacts late enough. They respect all else."""
        return not 0 < candidate.compact_at < self.limits.earliest_compaction

    def shortens_ttl(self, candidate: Candidate) -> bool:
        """Say whether a candidate takes the one-hour cache away from logs that have it."""
        return candidate.cache == "5m" and self.caches[0] is None and self.facts.caching["1h"] > 0

    def is_unsound(self, candidate: Candidate) -> bool:
        """Say whether `lint` warns of a config before it has seen any transcript."""
        config = candidate.config
        return bool(config.tools and self.cached and not is_paced(config.tools)) or compacts_first(config)

    def _thin(self, family: Candidate, keeps: Sequence[int] = ()) -> list[Candidate]:
        triggers = self.triggers(family.counts_uses)
        at_least = sorted({0, *self.at_least[-1::-2]})
        return list(
            _grid(family, sorted({*triggers[:1], *triggers[-1::-3]}), keeps or self.keeps[:1], at_least)
        )

    def _no_clearing(self, family: Candidate) -> list[Candidate]:
        return [family.without_clearing()._replace(compact_at=at) for at in (0, *self.compactions)]

    def _stacked(self) -> list[int]:
        """The compaction triggers to put under clearing: the earliest allowed, and some under the peak."""
        limits = self.limits
        allowed = [at for at in self.compactions if at >= limits.earliest_compaction]
        early = [at for at in self.compactions if at not in allowed and limits.may_compact_earlier]
        under = [at for at in early if at < (limits.max_peak or 0)]
        return sorted({*allowed[:1], *allowed[5::6], *under[-1::-2], *early[:1]})

    def _thinking(self, may_clear: bool) -> list[int | Literal["all"]]:
        # H5: where the model drops thinking at each turn, keeping it all spares the cache and loses nothing.
        keep_all: list[int | Literal["all"]] = ["all"] if self.facts.drops_thinking else []
        return [*keep_all, 1, 3] if may_clear and self.facts.thinks_across_turns else keep_all


def around(rungs: Sequence[int], value: int, reach: int) -> list[int]:
    """Return `value` and up to `reach` rungs on either side of it."""
    return [*[r for r in rungs if r < value][-reach:], value, *[r for r in rungs if r > value][:reach]]


def _grid(
    family: Candidate, triggers: Iterable[int], keeps: Iterable[int], at_least: Iterable[int]
) -> Iterator[Candidate]:
    cache, thinking, compact_at, _, counts_uses, _, _, exclude, inputs = family
    for trigger, keep, least in product(triggers, keeps, at_least):
        yield Candidate(cache, thinking, compact_at, trigger, counts_uses, keep, least, exclude, inputs)


def _between(rungs: Iterable[int], least: float, below: float) -> list[int]:
    return [rung for rung in rungs if least <= rung < below]


def _often_revisited(facts: Facts, protected: tuple[str, ...]) -> list[str]:
    """Return the tools whose results are gone back to most."""
    least = max(_OFTEN_REVISITED * facts.revisited.total(), 2)
    return [
        tool
        for tool, count in facts.revisited.most_common()
        if count >= max(_OFTEN_REVISITED * facts.results[tool], least) and tool not in protected
    ][:_SUGGESTIONS]


def _caches(facts: Facts) -> list[Cache | None]:
    """Return the TTLs that could lower the bill, the likeliest first. None is as the log did."""
    used = facts.caching
    # A log without times would make the shorter TTL look free.
    shorter = used["off"] or used["1h"]
    caches: list[Cache | None] = ["5m"] if shorter and not (used["1h"] and facts.untimed) else []
    if facts.pauses and (used["off"] or used["5m"]):
        caches.append("1h")
    return [*caches, None] if used["off"] > used.total() / 2 else [None, *caches]
