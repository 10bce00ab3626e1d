"""`ctxsim export`: write transcripts as a trace that is safe to commit."""

import sys
from typing import Annotated

from typer import Option

from ctxsim.cli.options import FleetFlags, Paths
from ctxsim.cli.outputs import refuse_to_overwrite
lazy from ctxsim.analysis.words import plural
lazy from ctxsim.files import write_atomic
lazy from ctxsim.report.text import printable, warn
lazy from ctxsim.trace.export import encode_export, store_threads


def export(
    paths: Paths,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write; - prints it.")],
    fleet_flags: FleetFlags,
    labels: Annotated[
        bool, Option("--labels", help="List which transcript became #1, #2 and so on.")
    ] = False,
) -> None:
    """Write a trace with no content, safe to commit.

    It holds sizes, tool names, relative times and models: no message text, tool input, path or id.
    run, explain, tune, lint and check read it like a transcript.

    \b
    Example:
      ctxsim export logs/ -o traces/agent.json
    """
    if output != "-":
        refuse_to_overwrite([output], paths, exporting=True)
    with fleet_flags.open(paths) as fleet:
        stored = dict(fleet.map(store_threads, "Counting"))
    warn(fleet.warnings)
    text = encode_export(stored.values())
    if output == "-":
        sys.stdout.write(text)
    else:
        write_atomic(output, text)
    names = [f"#{number}" for number in range(1, len(stored) + 1)] if len(stored) > 1 else [output]
    lines = [f"{name} {source}" for name, source in zip(names, stored, strict=True)] if labels else []
    requests = sum(
        r.sent.billed for threads in stored.values() for thread in threads for r in thread.requests
    )
    sizes = f"{plural(len(stored), 'transcript')}, {plural(requests, 'request')}, {len(text):,} bytes"
    print(*map(printable, [*lines, f"Wrote {output}: {sizes}."]), sep="\n", file=sys.stderr)
