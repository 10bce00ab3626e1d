"""`ctxsim check`: fail when a config leaves its budgets or its baseline."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ctxsim.cli.options import ConfigFlags, Html, IncludeText, Json, WhatIfFlags, refuse_to_overwrite
from ctxsim.errors import InputError

if TYPE_CHECKING:
    from ctxsim.analysis.check import Outcome


def check(
    *,
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE]", help="The checks, or with --init the transcripts.  [default: ctxsim.toml]"
        ),
    ] = None,
    update: Annotated[bool, Option("--update", help="Rewrite the baselines from today's figures.")] = False,
    junit: Annotated[str | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[str | None, Option(metavar="FILE", help="Also write a summary in Markdown.")] = None,
    html: Html = None,
    include_text: IncludeText = False,
    json: Json = False,
    init: Annotated[
        bool, Option("--init", help="Start a ctxsim.toml from transcripts, and from the options below.")
    ] = False,
    config: Annotated[str | None, Option(metavar="CONFIG", help="A file, JSON or module:NAME.")] = None,
    config_flags: ConfigFlags,
    what_if_flags: WhatIfFlags,
) -> None:
    """Check that budgets and the stored baseline still hold.

    Reads ctxsim.toml, or [tool.ctxsim] in pyproject.toml. Exits 1 if a check fails, and 2 if one
    cannot be made.

    \b
    Examples:
      ctxsim check --init logs/ --config agent/context.json
      ctxsim check --junit ctxsim.xml --markdown summary.md
      ctxsim check --update
    """
    from ctxsim.analysis.check import find_checks_file
    from ctxsim.report.check import check_json, check_lines
    from ctxsim.report.text import show, show_json, warn

    files, given, calibration = files or [], config_flags.instead_of(config), what_if_flags.calibration
    if init:
        file = _start(files, given, what_if_flags)
    elif given is not None or what_if_flags != WhatIfFlags(calibration=calibration):
        raise InputError("", "a config or a what-if goes with --init", "Otherwise, set it in ctxsim.toml.")
    elif len(files) > 1:
        raise InputError(files[1], "check takes one file of checks", "Transcripts go in it, or after --init.")
    else:
        file = find_checks_file(files[0] if files else None)

    outcome = _run(file, update or init, calibration, junit, markdown, html)
    if html:
        from ctxsim.report.html import write_checks

        write_checks(html, outcome, include_text=include_text)
    warn(outcome.warnings)
    if json:
        show_json(check_json(outcome))
    else:
        show(check_lines(outcome))
    if not outcome.passed:
        raise typer.Exit(1)


def _start(arguments: list[str], config: Any, flags: WhatIfFlags) -> Path:
    from ctxsim.analysis.check.spec import CHECKS_FILE
    from ctxsim.analysis.check.start import start_checks
    from ctxsim.report.text import printable, warn

    named = [argument for argument in arguments[:1] if argument.endswith(".toml")]
    file, paths = Path(named[0] if named else CHECKS_FILE), arguments[len(named) :]
    if not paths:
        raise InputError("--init", "it needs transcripts", "Try `ctxsim check --init logs/ --config FILE`.")
    written, warnings = start_checks(file, paths, config or "off", flags.what_if(), flags.calibration)
    warn(warnings)
    print(printable(f"Commit {', '.join(map(str, written))}. They hold no transcript text."), file=sys.stderr)
    return file


def _run(
    file: Path,
    update: bool,
    calibration: str | None,
    junit: str | None,
    markdown: str | None,
    html: str | None,
) -> "Outcome":
    """Run the checks, and write the reports that CI reads whether or not they could run."""
    from ctxsim.analysis.check import read_checks, run_checks
    from ctxsim.analysis.check.run import settings_files
    from ctxsim.files import write_atomic
    from ctxsim.report import junit as as_junit
    from ctxsim.report import markdown as as_markdown

    try:
        checks = read_checks(file)
        inputs = [file, *settings_files(checks), *([Path(calibration)] if calibration else [])]
        _guard([name for name in (junit, markdown, html) if name], inputs)
        outcome = run_checks(checks, update=update, calibration=calibration, file=file)
    except InputError as error:
        for path, stopped in ((junit, as_junit.junit_error), (markdown, as_markdown.markdown_error)):
            if path and _is_spare(Path(path)):
                write_atomic(path, stopped(str(error)))
        raise
    for path, report in ((junit, as_junit.junit), (markdown, as_markdown.markdown)):
        if path:
            write_atomic(path, report(outcome))
    return outcome


def _is_spare(path: Path) -> bool:
    """Say whether `path` holds nothing, or an earlier report. After an error the inputs may be unknown."""
    if not path.is_file():
        return True
    with path.open("rb") as file:
        opening = file.read(100)
    return not opening or opening.startswith(b"## ctxsim:") or b'<testsuites name="ctxsim"' in opening


def _guard(outputs: list[str], inputs: list[Path]) -> None:
    """Refuse a report that would replace an input, a transcript, a baseline to come or another report."""
    taken = {path.resolve() for path in inputs}
    for output in outputs:
        refuse_to_overwrite(output, map(str, inputs))
        if (target := Path(output).resolve()) in taken or target.suffix == ".py":
            raise InputError(output, "this file has another use", "Name another file to write.")
        taken.add(target)
