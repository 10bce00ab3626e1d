"""Lay out a tuning for the terminal: the answer first, then why to trust it, then the other choices."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ctxsim.analysis.loss import Loss
from ctxsim.analysis.tune.results import Outcome, Tuning
from ctxsim.analysis.words import dollars, percent, plural, tokens
from ctxsim.engine import Totals
from ctxsim.files import toml_value
from ctxsim.report.text import heading, paragraph, table, width

CACHE_CONTROL = {"5m": '{"type": "ephemeral"}', "1h": '{"type": "ephemeral", "ttl": "1h"}'}


def render_tuning(tuning: Tuning) -> Iterator[str]:
    """Yield the report, block by block."""
    yield paragraph(tuning.verdict, bold=True)
    yield from _to_paste(tuning.recommended, tuning.cannot_compact)
    yield "\n" + _comparison(tuning)
    yield from _section("What the agent loses", losses(tuning))
    yield from _section("How far to trust it", evidence(tuning))
    if len(tuning.frontier) > 1:
        yield heading("Cost against peak and loss")
        yield _frontier(tuning)
    yield from _section("Bolder configs", bolder(tuning))
    yield from _section("Assumptions", iter(tuning.assumptions))


def format_config(config: dict[str, Any] | None) -> str:
    """Return a config as JSON to paste, with each field of an edit on a line."""
    edits = []
    for edit in config["edits"] if config else []:
        fields = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in edit.items()]
        broken = [
            field if len(field) < width() - 8 else field.replace('", "', '",\n     "') for field in fields
        ]
        edits.append("\n  {" + ",\n   ".join(broken) + "}")
    return '{"edits": [' + ",".join(edits) + ("\n]}" if edits else "]}")


def config_file(config: dict[str, Any] | None, path: str) -> str | bytes:
    """Return a config in the syntax that `path` will be read in. No editing is an empty list of edits."""
    suffix = Path(path).suffix.lower()
    if suffix in (".yaml", ".yml"):
        return msgspec.yaml.encode(config or {"edits": []})
    if suffix != ".toml":
        return format_config(config) + "\n"
    return "".join(map(_toml_edit, config["edits"])) if config else "edits = []\n"


def _toml_edit(edit: dict[str, Any]) -> str:
    return "[[edits]]\n" + "".join(f"{key} = {toml_value(value)}\n" for key, value in edit.items())


def _to_paste(pick: Outcome, cannot_compact: list[str]) -> Iterator[str]:
    if pick.config:
        yield f"\ncontext_management = {format_config(pick.config)}"
        yield f"betas = {json.dumps(pick.betas)}"
    if cannot_compact:
        yield "\n" + paragraph(
            f"Leave the compaction edit out for {', '.join(cannot_compact)}: the API rejects it there."
        )
    if pick.cache:
        yield f"\ncache_control = {CACHE_CONTROL[pick.cache]}"
        yield paragraph("Put it after the system prompt, and on the last block of each request.")


def _section(title: str, lines: Iterator[str]) -> Iterator[str]:
    if bullets := [paragraph(line, "- ") for line in lines]:
        yield from (heading(title), *bullets)


def _comparison(tuning: Tuning) -> str:
    off, pick = tuning.off, tuning.recommended

    def line(label: str, totals: Totals, share: float | None, charge: str) -> list[str]:
        counts = totals.cache_breaks, totals.compactions, totals.overflows
        figures = dollars(totals.cost_usd), f"{share:.2f}" if share else "", charge
        return [label, *figures, tokens(totals.peak_input_tokens), *(f"{count:,}" for count in counts)]

    named = [("off", off), *[("nearest" if tuning.unmet else "pick", pick)] * (pick != off)]
    alone = tuning.cache_alone
    parts = {
        "no compaction": tuning.without_compaction,
        "cache alone": alone if alone and alone.cost_vs_off < 1 else None,
        "on the server": tuning.replacement,
    }
    named += [(label, part) for label, part in parts.items() if part]
    named += [(kind(other), other) for other in tuning.runners_up]
    rows = [line(label, one.totals, one.cost_vs_off, _charge(one)) for label, one in named]
    if today := tuning.as_recorded:
        share = today.cost_usd and off.totals.cost_usd and today.cost_usd / off.totals.cost_usd
        rows.insert(1, line("as recorded", today, share, ""))
    header = ["", "bill", "vs off", "+ loss", "peak", "breaks", "summaries", "overflows"]
    columns = len(header) - all(row[-1] == "0" for row in rows)
    legend = [
        paragraph(f"{label}: {brief(one)}{'' if one.meets_limits else ' (over the limits)'}", dim=True)
        for label, one in named
        if one is not off and one is not pick and one is not tuning.cache_alone
    ]
    return "\n".join([table(header[:columns], [row[:columns] for row in rows]), *legend])


def kind(outcome: Outcome) -> str:
    """Return the label of a runner-up."""
    return "best clearing" if outcome.loss.cleared_results else "best compaction"


def _charge(outcome: Outcome) -> str:
    return "" if outcome.loss.charge_usd == 0 else dollars(outcome.loss.charge_usd)


def losses(tuning: Tuning) -> Iterator[str]:
    """Yield sentences on what the pick takes away."""
    pick, even = tuning.recommended, tuning.break_even
    lost = pick.loss
    if lost.cleared_results:
        yield _cleared(lost)
        if even.refetch_rate is not None and even.refetch_rate >= 1:
            yield "The saving survives fetching every cleared result again."
        elif even.refetch_rate is not None:
            yield f"The saving is gone if {percent(even.refetch_rate)} of cleared results are fetched again."
        yield from _exclusions(tuning)
    if lost.summarised_tokens:
        line = (
            f"{tokens(lost.summarised_tokens)} tokens of history pass through "
            f"{plural(pick.totals.compactions, 'compaction')}, at most {pick.most_compactions:,} in one "
            "thread. A summary loses details for good."
        )
        if lost.return_usd:
            line += f" The context that comes back is charged at {dollars(lost.return_usd)}."
        if even.return_tokens:
            line += f" The saving is gone if that is {tokens(even.return_tokens)} tokens each time."
        yield line


def _cleared(lost: Loss) -> str:
    survival = plural(round(lost.mean_survival_requests or 0), "request")
    share = f"{lost.comebacks:,} of them ({percent(lost.comebacks / lost.cleared_results)})"
    charge = f", charged at {dollars(lost.refetch_usd)}" if lost.refetch_usd else ""
    repeats = f" Even unedited, it repeated {plural(lost.repeated_calls, 'call')}."
    return (
        f"{lost.cleared_results:,} of {plural(lost.results, 'tool result')} are cleared, after {survival} on "
        f"average. The agent later went back to {share if lost.comebacks else 'none of them'}{charge}."
        + (repeats if lost.repeated_calls else "")
    )


def _exclusions(tuning: Tuning) -> Iterator[str]:
    if kept := [one.tool for one in tuning.exclusions if one.excluded and one.reason == "protected"]:
        yield f"Never cleared, since they hold memory, a skill or a sub-agent's work: {', '.join(kept)}."
    for one in tuning.exclusions:
        if one.reason == "revisited":
            fate = ", so they are excluded" if one.excluded else f". To keep them, give --protect {one.tool}"
            yield f"The agent goes back to {one.revisited:,} of {one.results:,} {one.tool} results{fate}."


def evidence(tuning: Tuning) -> Iterator[str]:
    """Yield sentences on how far the pick can be trusted."""
    sample = f"a sample of {tuning.searched_transcripts:,} of " * (
        tuning.searched_transcripts < tuning.transcripts
    )
    yield (
        f"Weighed {plural(tuning.configs_weighed, 'config')} on {sample}"
        f"{plural(tuning.transcripts, 'transcript')}, {plural(tuning.off.totals.requests, 'request')}."
        + " One run says little about the next: pass a folder of them."
        * (tuning.transcripts == 1)
    )
    changes = tuning.recommended.config or tuning.recommended.cache
    if (held := tuning.held_out) and changes:
        yield (
            f"On transcripts left out of the search, the bill is {held.cost_vs_off:.2f} of off "
            f"(90% interval {_range(*held.interval)})."
            + f" {held.over_limits:,} of them went over a limit or the window."
            * bool(held.over_limits)
        )
    if (spread := tuning.spread) and changes:
        extra = f", {dollars(spread.worst_extra_usd)} more" * ((spread.worst_extra_usd or 0) > 0)
        yield (
            f"The median transcript costs {spread.median_vs_off:.2f} of off, and {spread.dearer:,} of "
            f"{tuning.transcripts:,} came out dearer. The worst is at {spread.worst_vs_off:.2f}{extra}: "
            + Path(spread.worst_source).name
        )
    if stable := tuning.stability:
        line = (
            f"With sizes 5% off, the bill is {_range(*stable.sizes_off)} of off. Under the rival readings of "
            f"the uncertain server rules, it is at most {stable.rival_rules:.2f}."
        )
        if not (stable.meets_limits or tuning.unmet):
            line += f" These can break a limit, with a peak of up to {tokens(stable.peak_input_tokens)}."
        yield line
    if floor := tuning.floor:
        plain = tuning.without_compaction or tuning.recommended
        yield (
            f"With keep {floor.keep} and every clear placed in hindsight, clearing alone would cost "
            f"{'about ' * (not floor.exact)}{floor.cost_vs_off:.2f} of off, against {plain.cost_vs_off:.2f} "
            f"for the {'best config without compaction' if tuning.without_compaction else 'pick'}."
        )


def _range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys((f"{low:.2f}", f"{high:.2f}")))


def _frontier(tuning: Tuning) -> str:
    rows = [
        [
            "*" if point.name == tuning.recommended.name else " " if point.meets_limits else "!",
            f"{point.cost_vs_off:.2f}",
            _charge(point),
            tokens(point.totals.peak_input_tokens),
        ]
        for point in tuning.frontier
    ]
    head, *lines = table(["", "vs off", "+ loss", "peak"], rows, left=()).splitlines()
    named = [paragraph(brief(point), f"{line}  ") for line, point in zip(lines, tuning.frontier, strict=True)]
    key = "* the pick" + ", ! over the limits" * any(row[0] == "!" for row in rows)
    return "\n".join([head, *named, paragraph(key, dim=True)])


def brief(outcome: Outcome) -> str:
    """Name a config with only the number of its exclusions."""
    return re.sub(r", not ([^,;]+)", lambda found: f", {found[1].count('/') + 1} excluded", outcome.name)


def bolder(tuning: Tuning) -> Iterator[str]:
    """Yield a sentence for each flag that would allow a better config."""
    pick = tuning.recommended
    for one in tuning.bolder:
        bold = one.outcome
        gain = f"peaks at {tokens(bold.totals.peak_input_tokens)}"
        if pick.meets_limits and bold.totals.cost_usd is not None and pick.totals.cost_usd is not None:
            gain = f"{dollars(pick.totals.cost_usd - bold.totals.cost_usd)} less"
        yield f"{one.flag}: {bold.cost_vs_off:.2f} of off, {gain}, but {one.risk} ({brief(bold)})."
