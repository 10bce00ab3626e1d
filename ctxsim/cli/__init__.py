"""The command line: arguments and exit codes. One module per command.

A command imports what it needs lazily, so that `--help` starts at once.
Exit 0 is fine, 1 a failed gate, 2 bad input or usage, and 130 Ctrl-C.
"""

import gc
import os
import sys
from importlib import import_module
from typing import Annotated
lazy from importlib.metadata import version

import typer

from ctxsim.cli.options import expand_groups

COMMANDS = ("run", "explain", "count", "apply", "tune", "lint", "check", "export", "verify", "demo")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ctxsim {version('ctxsim')}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Replay agent transcripts under a context_management config, offline, and predict tokens,
    cache breaks and dollars.

    Start with: ctxsim demo
    """


def build_app() -> typer.Typer:
    """Return the application with every command."""
    app = typer.Typer(
        name="ctxsim",
        callback=_top,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        app.command(name)(expand_groups(getattr(import_module(f"ctxsim.cli.{name}"), name)))
    return app


def main() -> None:
    """Run the command line."""
    # The engine's matrix products are small: threads would only spin, and take time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # A parsed log is many small objects, none of them garbage until it is done.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    build_app()()
