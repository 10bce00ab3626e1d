"""Read the one request that `count` and `apply` take, with the command line's changes to it."""

from typing import Annotated

from typer import Argument, Option

from ctxsim.cli.options import ConfigFlags
from ctxsim.errors import TranscriptError
lazy from ctxsim.config import parse_config, read_rules
lazy from ctxsim.config.sources import as_sent
lazy from ctxsim.report.text import warn
lazy from ctxsim.requests.decided import Decided, decide_request
lazy from ctxsim.trace.export import refuse_export
lazy from ctxsim.transcripts import open_source

RequestFile = Annotated[
    str, Argument(metavar="REQUEST.json", help="A Messages API request body; - is standard input.")
]
AlwaysJson = Annotated[bool, Option("--json", hidden=True)]  # Accepted, as by the other commands.
OneConfig = Annotated[
    list[str] | None, Option("--config", "-c", metavar="C", help="A config file or inline JSON.")
]
Model = Annotated[str | None, Option(metavar="ID", help="Use this model, not the request's.")]


def decide_file(
    path: str, config: list[str] | None, flags: ConfigFlags, model: str | None, calibration: str | None
) -> Decided:
    """Return what the server does to the request at `path`. A config given here replaces its own."""
    source = open_source(path)
    refuse_export(source, "this command")
    values = [value for _, value in source.records]
    if fault := source.first_fault():
        raise TranscriptError(fault[0], f"not valid JSON: {fault[1]}", "Pass one request body.")
    if len(values) != 1 or not isinstance(values[0], dict | list):
        cause = "this is not one request body" if source.data.strip() else "the file is empty"
        raise TranscriptError(source.name, cause, "For a log of many requests, use `ctxsim run`.")
    body = as_sent(values[0] if isinstance(values[0], dict) else {"messages": values[0]})
    if (chosen := flags.instead_of(config)) is not None:
        body["context_management"] = parse_config(chosen).to_api()
    decided = decide_request(body | ({"model": model} if model else {}), read_rules(calibration), source.name)
    counted_as = decided.plan.layout.models[0]
    if counted_as.nearest:
        warn([f"{source.name}: it names no known model, so it is counted like {counted_as.nearest}."])
    if decided.plan.policy.compacts and not counted_as.compacts:
        warn([f"{counted_as.id} does not support compaction, so that edit is skipped."])
    return decided
