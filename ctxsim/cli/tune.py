"""`ctxsim tune`: the config to use, and the trade-offs around it."""

from dataclasses import asdict, dataclass
from typing import Annotated

import typer
from typer import Option

from ctxsim.cli.options import FleetFlags, Html, IncludeText, Json, Paths, WhatIfFlags
from ctxsim.cli.outputs import refuse_other_settings, refuse_to_overwrite
from ctxsim.errors import InputError
lazy from ctxsim.analysis.tune import Limits, parse_limits, tune_fleet
lazy from ctxsim.files import write_atomic
lazy from ctxsim.report.html import write_tuning
lazy from ctxsim.report.text import show, show_json, warn
lazy from ctxsim.report.tune import config_file, render_tuning


@dataclass
class LimitFlags:
    """What the pick has to respect."""

    max_peak: Annotated[
        str | None, Option(metavar="N", help="Keep every prompt within this, such as 150k.")
    ] = None
    min_keep: Annotated[str | None, Option(metavar="N", help="Keep at least N tool uses.  [default: 3]")] = (
        None
    )
    protect: Annotated[list[str] | None, Option(metavar="TOOL", help="Never clear this tool.")] = None
    no_compaction: Annotated[bool, Option("--no-compaction", help="Never compact.")] = False
    max_compactions: Annotated[str | None, Option(metavar="N", help="At most N summaries in a thread.")] = (
        None
    )
    compact_from: Annotated[
        str | None,
        Option(metavar="N", help="The earliest compaction.  [default: 150k, unless --max-peak needs less]"),
    ] = None
    allow_inputs: Annotated[bool, Option("--allow-inputs", help="Allow clearing the calls' inputs.")] = False
    allow_thinking: Annotated[bool, Option("--allow-thinking", help="Allow clearing old thinking.")] = False
    allow_protected: Annotated[
        bool, Option("--allow-protected", help="Allow clearing memory, skill and sub-agent results.")
    ] = False

    def limits(self) -> Limits:
        """Return the limits, checked."""
        flags = asdict(self)
        return parse_limits(compaction=not flags.pop("no_compaction"), **flags)


def tune(
    paths: Paths,
    limit_flags: LimitFlags,
    what_if_flags: WhatIfFlags,
    fleet_flags: FleetFlags,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Write the config, as JSON, TOML or YAML.")
    ] = None,
    json: Json = False,
    html: Html = None,
    include_text: IncludeText = False,
) -> None:
    """Find the config to use, and the trade-offs around it.

    Minimises the bill plus a charge for what the agent loses. Exits 1 if no config meets the limits.

    \b
    ctxsim tune logs/
    ctxsim tune logs/ --max-peak 200k --protect Read -o context.json
    """
    if include_text and not html:
        raise InputError("--include-text", "it only applies to a report", "Add --html FILE.")
    limits, what_if = limit_flags.limits(), what_if_flags.what_if()
    refuse_to_overwrite([output, html], [*paths, what_if_flags.calibration])
    refuse_other_settings(output)
    with fleet_flags.open(paths) as fleet:
        tuning = tune_fleet(fleet, limits, what_if)
        if html:
            write_tuning(html, tuning, fleet, what_if, include_text=include_text)
    warn(tuning.warnings)
    if json:
        show_json(tuning.to_json())
    else:
        show(render_tuning(tuning))
    if tuning.unmet:
        warn([tuning.unmet.message] * json + [f"{output} was not written."] * bool(output))
        raise typer.Exit(1)
    if output:
        write_atomic(output, config_file(tuning.recommended.config, output))
        if cache := tuning.recommended.cache:
            warn([f"{output} holds only the edits. The {cache} cache goes in your `cache_control`."])
