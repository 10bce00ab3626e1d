"""The first pass: what the transcripts hold, and so which configs and transcripts are worth searching."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from ctxsim.analysis.revisits import find_revisits
from ctxsim.config import OFF, WhatIf
from ctxsim.engine import Result, Totals
from ctxsim.engine.lookup import TTL_SECONDS
from ctxsim.engine.recorded import as_recorded, has_own_bill
from ctxsim.engine.totals import add_totals
from ctxsim.models import DEFAULT_MODEL, get_model
from ctxsim.trace.layout import Floats, Layout
from ctxsim.trace.model import Trace

SAMPLE_TRANSCRIPTS = 200
_HARDEST = 20


class Facts(msgspec.Struct):
    """What some transcripts hold. Numbers are the most in any one context, and counters add up."""

    peak_tokens: int = 0
    uses: int = 0
    window_share: float = 0.0
    compacts: bool = False  # Some model supports compaction.
    thinks_across_turns: bool = False
    drops_thinking: bool = False  # H4: by default.
    pauses: bool = False  # Some request comes after the 5-minute cache has expired.
    untimed: bool = False
    edited: bool = False
    caching: Counter[str] = msgspec.field(default_factory=Counter)  # Prompt tokens, by "5m", "1h" or "off".
    cannot_compact: Counter[str] = msgspec.field(default_factory=Counter)  # Stops, by model.
    results: Counter[str] = msgspec.field(default_factory=Counter)  # These two are by tool.
    revisited: Counter[str] = msgspec.field(default_factory=Counter)

    def add(self, other: Facts) -> None:
        """Take in the facts of more transcripts."""
        for name in self.__struct_fields__:
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, Counter):
                mine.update(theirs)
            else:
                setattr(self, name, max(mine, theirs))


class Surveyed(NamedTuple):
    """One transcript."""

    facts: Facts
    off_usd: float  # At stand-in prices where there are none.
    today: Totals


class Survey:
    """All the transcripts, in a few numbers each."""

    def __init__(self, surveyed: Iterable[tuple[str, Surveyed]]) -> None:
        self.facts, self.today = Facts(), Totals()
        self.sources: list[str] = []
        rows = []
        for source, one in surveyed:
            self.facts.add(one.facts)
            self.today += one.today
            self.sources.append(source)
            rows.append((one.off_usd, one.facts.peak_tokens, one.facts.window_share))
        self.off_usd, self._peak, self._window_share = np.array(rows).T

    def sample(self, including: Iterable[int] = ()) -> Floats:
        """Return each transcript's weight in the search, which is 0 for those that are left out.

        The chance of being drawn follows the bill, and the largest prompts are always in.
        """
        count = len(self.sources)
        if count <= SAMPLE_TRANSCRIPTS:
            return np.ones(count)
        chance = np.minimum(SAMPLE_TRANSCRIPTS * self.off_usd / (self.off_usd.sum() or 1), 1)
        for hardness in (self._peak, self._window_share):
            chance[np.argsort(-hardness, kind="stable")[:_HARDEST]] = 1
        chance[list(including)] = 1
        drawn = np.random.default_rng(0).random(count) < chance
        return np.asarray(np.divide(1, chance, out=np.zeros(count), where=drawn))


def survey_transcript(what_if: WhatIf, traces: list[Trace]) -> Surveyed:
    """Replay one transcript with no editing, and note what it holds."""
    plain = what_if.for_off()
    off, facts, today = Result(traces, OFF, plain), Facts(), []
    for trace, runs in zip(traces, off.replays, strict=True):
        edited = has_own_bill(trace, plain)
        today.append((as_recorded(trace, plain) if edited else Result([trace], OFF, plain)).totals)
        facts.edited |= edited
        for run in runs:
            facts.add(_facts_of(run.plan.layout))
    cost = off.totals.cost_usd
    if cost is None:
        cost = Result(traces, OFF, with_stand_in_prices(plain, traces)).totals.cost_usd
    return Surveyed(facts, cost or 0.0, add_totals(today))


def with_stand_in_prices(what_if: WhatIf, traces: list[Trace]) -> WhatIf:
    """Price each unpriced model like its nearest, so that configs can still be ranked."""
    names = [what_if.model] if what_if.model else [call.model for trace in traces for call in trace.calls]
    pins = []
    for model in (get_model(name).priced(what_if.prices) for name in dict.fromkeys(names)):
        if not model.prices:
            prices = get_model(model.nearest or DEFAULT_MODEL).prices or get_model(DEFAULT_MODEL).prices
            pins.append((model.id, prices))
    return msgspec.structs.replace(what_if, prices=(*what_if.prices, *pins))


def _facts_of(layout: Layout) -> Facts:
    uses, thoughts = layout.uses, layout.thoughts
    sent = [caching for caching in layout.caching if caching]
    times = [caching.seconds for caching in sent if caching.seconds is not None]
    facts = Facts(
        peak_tokens=int(layout.size.max()),
        uses=len(uses.result),
        window_share=float((layout.size / layout.window).max()),
        compacts=any(model.compacts for model in layout.models),
        cannot_compact=Counter(model.id for model in layout.models if not model.compacts),
        thinks_across_turns=bool(len(thoughts.turn) and thoughts.turn[0] < layout.turn[-1]),
        drops_thinking=bool(layout.dropped_by_default.any()),
        pauses=bool((np.diff(times) > TTL_SECONDS[False]).any()),
        untimed=len(sent) > 1 and len(times) < len(sent),
    )
    for caching, size in zip(sent, layout.size[layout.call >= 0].tolist(), strict=True):
        if size >= caching.min_tokens:
            facts.caching["off" if not caching.marks else "1h" if caching.marks[-1].hour else "5m"] += int(
                size
            )
    revisited = set(find_revisits(layout).use.tolist())
    for use, tool in enumerate(uses.tool.tolist()):
        if tool >= 0:
            name = layout.trace.tools[tool]
            facts.results[name] += 1
            facts.revisited[name] += use in revisited
    return facts
