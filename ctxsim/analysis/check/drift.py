"""Compare a replay with its baseline, and tell whether the config, a transcript or ctxsim has changed.

The baseline's own scenario is replayed again. What differs between that replay and the stored figures is
down to the transcript or to ctxsim. What differs between it and the check's replay is down to the config.
"""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ctxsim.analysis.check.baseline import UPDATE, Entry, Figures
from ctxsim.analysis.check.corpus import Transcript
from ctxsim.analysis.check.outcome import Assertion, Place
from ctxsim.analysis.check.replayed import Replayed
from ctxsim.analysis.check.why import (
    at,
    describe,
    explain_breaks,
    first_parting,
    signed_change,
    token_figures,
)
from ctxsim.analysis.words import dollars, plural
from ctxsim.config import AS_IS, Config, WhatIf
from ctxsim.engine import RequestResult, Totals
from ctxsim.models import get_model

_MOST_TRANSCRIPTS = 3
_DIGITS = "abcdefghijklmnopqrstuvwxyz234567"
_LABELS = {
    "cost_usd": "cost",
    "input_tokens": "input tokens",
    "peak_input_tokens": "peak",
    "cache_creation_input_tokens": "cache writes",
    "cache_breaks": "cache breaks",
    "compactions": "compactions",
    "requests": "requests",
}


def make_entry(transcripts: Sequence[Transcript], now: Replayed) -> Entry:
    """Return the baseline that `now` would pass."""
    models = (get_model(name).priced(now.what_if.prices) for name in {r.model for _, r in now.requests()})
    return Entry(
        now.config.without_text().to_api(),
        {key: value for key, value in _what_ifs(now.what_if).items() if value != getattr(AS_IS, key)},
        msgspec.structs.asdict(now.what_if.rules),
        {model.id: model.prices for model in models if model.prices},
        {one.name: _figures(one, now) for one in transcripts},
    )


def total_cost(entry: Entry) -> float | None:
    """Return what the baseline's transcripts cost together."""
    costs = [figures.cost_usd for figures in entry.transcripts.values() if figures.cost_usd is not None]
    return round(math.fsum(costs), 10) if len(costs) == len(entry.transcripts) else None


def assert_baseline(
    entry: Entry, transcripts: Sequence[Transcript], now: Replayed, tolerance: float
) -> Assertion:
    """Fail if any transcript came, went, or moved either way by more than `tolerance`."""
    stored, current = entry.transcripts, {one.name: one for one in transcripts}
    added, gone = [n for n in current if n not in stored], [n for n in stored if n not in current]
    kept = [one for one in transcripts if one.name in stored]
    moved = [one for one in kept if _moved(stored[one.name], now.results[one.name].totals, tolerance)]
    cost, within = _change("cost_usd", total_cost(entry), now.totals.cost_usd), f"{tolerance * 100:g}%"
    if not (moved or added or gone):
        return Assertion("baseline", True, f"{cost}, every transcript within {within}")

    counts = ((f"moved by more than {within}", moved), ("new", added), ("gone", gone))
    what = ", ".join(f"{plural(len(names), 'transcript')} {word}" for word, names in counts if names)
    details = [f"Not in the baseline: {_some(added)}."] if added else []
    details += [f"In the baseline, but no longer found: {_some(gone)}."] if gone else []
    place = None
    if moved:
        place, lines = _explain(entry, kept, moved, now, others_changed=bool(added or gone))
        details += lines
    details.append(f"If this is intended: {UPDATE[0].lower()}{UPDATE[1:]}.")
    return Assertion("baseline", False, f"{cost}; {what}", tuple(details), place)


def _moved(old: Figures, new: Totals, tolerance: float) -> bool:
    """Breaks and compactions go in steps too large for a tolerance, so they count by their effect."""
    if old.cost_usd is not None and new.cost_usd is None:
        return True
    bill = "cache_creation_input_tokens" if old.cost_usd is None else "cost_usd"
    pairs = ((getattr(old, key), getattr(new, key)) for key in (bill, "input_tokens", "peak_input_tokens"))
    return any(abs(after - before) > tolerance * before for before, after in pairs)


def _explain(
    entry: Entry, kept: list[Transcript], moved: list[Transcript], now: Replayed, *, others_changed: bool
) -> tuple[Place | None, list[str]]:
    def shift(one: Transcript) -> tuple[float, int]:
        old, new = entry.transcripts[one.name], now.results[one.name].totals
        return abs((new.cost_usd or 0) - (old.cost_usd or 0)), abs(new.input_tokens - old.input_tokens)

    then = Replayed(kept, *entry.scenario())
    lines = list(_scenario_changes(then, now))
    places = []
    for one in sorted(moved, key=shift, reverse=True)[:_MOST_TRANSCRIPTS]:
        old, new = entry.transcripts[one.name], now.results[one.name].totals
        pairs = ((key, getattr(old, key), getattr(new, key)) for key in _LABELS)
        lines.append(f"{one.name}: {', '.join(_change(*pair) for pair in pairs if pair[1] != pair[2])}.")
        place, parting = first_parting(then, now, one.name, "Before")
        again = _figures(one, then)
        if again.trail != old.trail or _moved(old, then.results[one.name].totals, 0):
            # A file that is added or removed can take over requests that this one repeats.
            edited = again.fingerprint != old.fingerprint or (
                others_changed and again.requests != old.requests
            )
            strayed, line = _unreproduced(one.name, old, then, edited)
            place, parting = strayed or place, [line, *parting]
        lines += parting
        places += [place] if place else []
    if len(moved) > _MOST_TRANSCRIPTS:
        lines.append(f"And {len(moved) - _MOST_TRANSCRIPTS:,} more, which --json lists.")
    same = now if len(kept) == len(now.results) else Replayed(kept, now.config, now.what_if)
    return next(iter(places), None), lines + explain_breaks(same, then)


def _unreproduced(name: str, old: Figures, then: Replayed, edited: bool) -> tuple[Place | None, str]:
    """Say why the baseline's own config no longer gives the baseline's figures, and from where."""
    cost = dollars(then.results[name].totals.cost_usd)
    line = f"{name}: the transcript changed. Under the baseline's config it now costs {cost}."
    if not edited:
        line = (
            f"{name}: ctxsim changed, or the baseline was edited. The same transcript, config, prices and "
            f"rule settings now give other figures, and cost {cost}."
        )
    for number, (place, request) in enumerate(then.requests(name)):
        if old.trail[2 * number : 2 * number + 2] != _step(request):
            return place, f"{line} It first parts from the baseline at {at(place)}, now {describe(request)}."
    return None, line


def _scenario_changes(then: Replayed, now: Replayed) -> Iterator[str]:
    old_rules, new_rules = (msgspec.structs.asdict(one.what_if.rules) for one in (then, now))
    for subject, old, new in (
        ("The config", _fields(then.config), _fields(now.config)),
        ("The what-ifs", _what_ifs(then.what_if), _what_ifs(now.what_if)),
        ("The rule settings", old_rules, new_rules),
    ):
        keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
        if changes := [f"{key} {_show(old.get(key))} -> {_show(new.get(key))}" for key in keys]:
            yield f"{subject} changed: {', '.join(changes)}."


def _fields(config: Config) -> dict[str, Any]:
    """Flatten a config, so that two can be compared field by field."""
    fields: dict[str, Any] = {}
    edits = (
        ("clear_thinking", config.thinking),
        ("", config.tools),
        ("compact", config.without_text().compact),
    )
    for name, edit in edits:
        fields[name or "clear_tool_uses"] = "on" if edit else "off"
        for key, value in (msgspec.structs.asdict(edit) if edit else {}).items():
            if getattr(value, "type", None) == "tool_uses" and key == "trigger":
                value = f"{value.value:,} tool uses"
            fields[f"{name} {key}".strip()] = getattr(value, "value", value or None)
    return fields


def _show(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or "unset"
    return f"{value:,}" if type(value) is int else json.dumps(value, ensure_ascii=False)


def _change(key: str, old: float | None, new: float | None) -> str:
    before, after = (dollars(value) if key == "cost_usd" else f"{value:,}" for value in (old, new))
    if old == new:
        return f"{_LABELS[key]} {after} as before"
    share = signed_change(old, new) if key == "cost_usd" and old is not None and new is not None else ""
    return f"{_LABELS[key]} {before} -> {after}{share}"


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_TRANSCRIPTS
    return ", ".join(names[:_MOST_TRANSCRIPTS]) + (f" and {more:,} more" if more > 0 else "")


def _figures(transcript: Transcript, replayed: Replayed) -> Figures:
    totals = replayed.results[transcript.name].totals
    trail = "".join(_step(request) for _, request in replayed.requests(transcript.name))
    return Figures(
        fingerprint=transcript.fingerprint, trail=trail, **{k: getattr(totals, k) for k in _LABELS}
    )


def _step(request: RequestResult) -> str:
    """Part of the baseline's format. A changed request keeps its two characters once in 1,024 times."""
    digest = zlib.crc32(" ".join(map(str, token_figures(request))).encode())
    return _DIGITS[digest >> 5 & 31] + _DIGITS[digest & 31]


def _what_ifs(what_if: WhatIf) -> dict[str, Any]:
    return {
        key: value for key, value in msgspec.structs.asdict(what_if).items() if key not in ("rules", "prices")
    }
