"""`ctxsim lint`."""

from contextlib import nullcontext
from typing import Annotated

import typer
from typer import Argument

from ctxsim.cli.options import FleetFlags, Json, WhatIfFlags
lazy from ctxsim.analysis import lint as analysis
lazy from ctxsim.report.lint import lint_text
lazy from ctxsim.report.text import show, show_json, warn


def lint(
    *,
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A config or a whole request: a file, or inline JSON.")
    ],
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Transcripts or folders to try it on.")
    ] = None,
    what_if: WhatIfFlags,
    fleet: FleetFlags,
    json: Json = False,
) -> None:
    """Say what the API will reject, and what will work but hurt.

    Exits 1 if there is an error. A sound config prints nothing.

    Example: ctxsim lint request.json logs/
    """
    with fleet.open(paths) if paths else nullcontext() as transcripts:
        findings = analysis.lint(config, transcripts, what_if.what_if())
    warnings = transcripts.warnings if transcripts else []
    warn(warnings)
    if json:
        show_json({"schema": 1, "findings": findings, "warnings": warnings})
    elif findings:
        show(lint_text(findings))
    if any(finding.severity == "error" for finding in findings):
        raise typer.Exit(1)
