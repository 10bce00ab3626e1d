"""`ctxsim check`: fail when a config leaves its budgets or its baseline."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ctxsim.cli.options import ConfigFlags, Html, IncludeText, Json, WhatIfFlags
from ctxsim.cli.outputs import refuse_to_overwrite
from ctxsim.errors import InputError
lazy from ctxsim.analysis.check import find_checks_file, read_checks, run_checks
lazy from ctxsim.analysis.check.run import settings_files
lazy from ctxsim.analysis.check.spec import CHECKS_FILE
lazy from ctxsim.analysis.check.start import start_checks
lazy from ctxsim.files import write_atomic
lazy from ctxsim.report import junit as as_junit
lazy from ctxsim.report import markdown as as_markdown
lazy from ctxsim.report.check import check_json, check_lines
lazy from ctxsim.report.html import write_checks
lazy from ctxsim.report.junit import junit_error
lazy from ctxsim.report.markdown import markdown_error
lazy from ctxsim.report.text import printable, show, show_json, warn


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
    config: Annotated[
        list[str] | None, Option("--config", "-c", metavar="C", help="A file, JSON or module:NAME.")
    ] = None,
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
    with _errors_reported(junit, markdown):
        if include_text and not html:
            raise InputError("--include-text", "it only applies to a report", "Add --html FILE.")
        given, calibration = config_flags.instead_of(config), what_if_flags.calibration
        arguments = files or [], given, what_if_flags
        with _started(*arguments) if init else nullcontext(_found(*arguments)) as file:
            checks = read_checks(file)
            inputs = [file, calibration, *settings_files(checks)]
            refuse_to_overwrite([junit, markdown, html], inputs)
            outcome = run_checks(checks, update=update or init, calibration=calibration, file=file)
    for path, report in ((junit, as_junit.junit), (markdown, as_markdown.markdown)):
        if path:
            write_atomic(path, report(outcome))
    if html:
        write_checks(html, outcome, include_text=include_text)
    warn(outcome.warnings)
    if update and not any(one.baseline for one in checks):
        warn(["--update wrote nothing, since no check has a `baseline`."])
    if json:
        show_json(check_json(outcome))
    else:
        show(check_lines(outcome))
    if not outcome.passed:
        raise typer.Exit(1)


def _found(arguments: list[str], config: Any, flags: WhatIfFlags) -> Path:
    if config is not None or flags != WhatIfFlags(calibration=flags.calibration):
        raise InputError("", "a config or a what-if goes with --init", "Otherwise, set it in ctxsim.toml.")
    if others := arguments[1:] or [name for name in arguments if name.endswith((".json", ".jsonl", ".gz"))]:
        raise InputError(
            others[0], "check takes one TOML file of checks", "Transcripts go in it, or after --init."
        )
    return find_checks_file(arguments[0] if arguments else None)


@contextmanager
def _started(arguments: list[str], config: Any, flags: WhatIfFlags) -> Iterator[Path]:
    """Yield a new file of checks. If its first run cannot be made, remove what would block another try."""
    named = [argument for argument in arguments[:1] if argument.endswith(".toml")]
    file, paths = Path(named[0] if named else CHECKS_FILE), arguments[len(named) :]
    if not paths:
        raise InputError("--init", "it needs transcripts", "Try `ctxsim check --init logs/ --config FILE`.")
    written, warnings = start_checks(file, paths, config or "off", flags.what_if(), flags.calibration)
    warn(warnings)
    try:
        yield file
    except BaseException:
        for path in written:
            path.unlink(missing_ok=True)
        raise
    print(printable(f"Commit {', '.join(map(str, written))}. They hold no transcript text."), file=sys.stderr)


@contextmanager
def _errors_reported(junit: str | None, markdown: str | None) -> Iterator[None]:
    """Put an error in the reports that CI reads, so that they show neither nothing nor an earlier pass."""
    try:
        yield
    except InputError as error:
        for path, report in ((junit, junit_error), (markdown, markdown_error)):
            if path and _is_spare(Path(path)):
                write_atomic(path, report(str(error)))
        raise


def _is_spare(path: Path) -> bool:
    """Say whether `path` holds nothing, or an earlier report. After an error the inputs may be unknown."""
    if not path.is_file():
        return str(path) != "-" and path.suffix not in (".json", ".toml")  # Not a baseline to come.
    with path.open("rb") as file:
        opening = file.read(100)
    return not opening or opening.startswith(b"## ctxsim:") or b'<testsuites name="ctxsim"' in opening
