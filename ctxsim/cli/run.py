"""`ctxsim run`."""

import sys
from typing import Annotated, Any

from typer import Option

from ctxsim.cli.options import ConfigFlags, FleetFlags, Html, IncludeText, Json, Paths, WhatIfFlags
from ctxsim.cli.outputs import refuse_to_overwrite
from ctxsim.errors import InputError
lazy from ctxsim.analysis.compare import compare
lazy from ctxsim.analysis.scenarios import choose_scenarios
lazy from ctxsim.analysis.verdict import judge
lazy from ctxsim.report import data
lazy from ctxsim.report.html import write_comparison
lazy from ctxsim.report.run import run_report
lazy from ctxsim.report.text import show, warn


def run(
    *,
    paths: Paths,
    config: Annotated[
        list[str] | None,
        Option("--config", "-c", metavar="C", help="A config file or inline JSON. Repeat to compare."),
    ] = None,
    flags: ConfigFlags,
    what_ifs: WhatIfFlags,
    json: Json = False,
    csv: Annotated[bool, Option("--csv", help="Print one row for each request.")] = False,
    html: Html = None,
    include_text: IncludeText = False,
    reading: FleetFlags,
) -> None:
    """Show what configs do to transcripts, beside "off".

    With no config it compares the transcript's own, clearing, compaction and both, at the API's defaults.

    \b
    Example:
      ctxsim run logs/ --trigger 30k --keep 3 --clear-at-least 20k
    """
    if json and csv:
        raise InputError("--csv", "standard output takes one format", "Drop it or --json.")
    if include_text and not html:
        raise InputError("--include-text", "it only applies to a report", "Add --html FILE.")
    refuse_to_overwrite([html], [*paths, *(config or ()), what_ifs.calibration])
    configs: list[Any] = [*(config or ()), *filter(None, [flags.config()])]
    scenarios = choose_scenarios(configs, what_ifs.what_if())
    render = data.thread_json if json else data.thread_csv if csv else None
    with data.open_spool(",\n" if json else "") as spool:
        with reading.open(paths) as fleet:
            comparison = compare(fleet, scenarios, render, spool.keep if render else None)
        judgement = judge(comparison, reading.jobs)
        if html:
            write_comparison(html, comparison, judgement, include_text=include_text, format=reading.format)
        warn(comparison.warnings)
        if json:
            data.write_json(sys.stdout, comparison, judgement, spool)
        elif csv:
            data.write_csv(sys.stdout, comparison, spool)
        else:
            show(run_report(comparison, judgement, in_full=bool(configs)))
