"""`ctxsim explain`."""

from typing import Annotated

from typer import Argument, Option

from ctxsim.cli.options import ConfigFlags, Format, Json, WhatIfFlags
from ctxsim.cli.request_file import OneConfig
from ctxsim.errors import InputError
lazy from ctxsim.analysis.explain import explain_thread
lazy from ctxsim.analysis.scenarios import OWN, Scenario
lazy from ctxsim.config import parse_config
lazy from ctxsim.engine import Result
lazy from ctxsim.report.explain import explain_report
lazy from ctxsim.report.text import show, show_json, warn
lazy from ctxsim.trace import load


def explain(
    *,
    path: Annotated[str, Argument(metavar="PATH", help="A transcript; - is standard input.")],
    config: OneConfig = None,
    flags: ConfigFlags,
    request: Annotated[
        int | None, Option(metavar="N", min=0, help="Explain this request in full, from 0.")
    ] = None,
    thread: Annotated[
        int | None, Option(metavar="N", min=0, help="Which thread, from 0.  [default: the main one]")
    ] = None,
    what_ifs: WhatIfFlags,
    json: Json = False,
    format: Format = None,
) -> None:
    """Say why each request did or did not clear, and what broke its cache.

    With no config it explains the transcript's own, or else "off".

    \b
    Example:
      ctxsim explain run.jsonl --config context.json --request 42
    """
    chosen, what_if = flags.instead_of(config), what_ifs.what_if()
    parsed = None if chosen is None else parse_config(chosen)
    traces = [trace for trace in load(path, format=format) if any(call.billed for call in trace.calls)]
    if thread is None:
        thread = next((number for number, trace in enumerate(traces) if trace.kind == "main"), 0)
    if thread >= len(traces):
        raise InputError("--thread", f"there is no thread {thread}", f"They run from 0 to {len(traces) - 1}.")
    scenario, trace = Scenario(OWN if parsed is None else "", parsed, what_if), traces[thread]
    result = Result([trace], scenario.config_for(trace), scenario.what_if_for([trace]))
    explanations = explain_thread(result, 0)
    if request is not None:
        first, last = explanations[0].request.index, explanations[-1].request.index
        if not (explanations := [one for one in explanations if one.request.index == request]):
            raise InputError(
                "--request", f"there is no request {request}", f"They run from {first} to {last}."
            )
    warn(result.warnings)
    if json:
        about = {
            "schema": 1,
            "source": traces[thread].source,
            "thread": thread,
            "config": result.config.to_api(),
        }
        show_json(
            about | {"requests": explanations, "warnings": result.warnings, "assumptions": result.assumptions}
        )
    else:
        show(
            explain_report(
                result, explanations, in_full=request is not None, thread=thread, threads=len(traces)
            )
        )
