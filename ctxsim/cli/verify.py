"""`ctxsim verify`."""

import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy from msgspec.structs import asdict

from ctxsim.cli.options import Calibration, ConfigFlags, FleetFlags, Json
from ctxsim.cli.outputs import refuse_to_overwrite
from ctxsim.errors import InputError
lazy from ctxsim import live
lazy from ctxsim.analysis import verify as analysis
lazy from ctxsim.analysis.verify.threads import read_threads
lazy from ctxsim.config import Rules, parse_config, read_rules
lazy from ctxsim.live.sampling import DEFAULT_SAMPLE
lazy from ctxsim.models import DEFAULT_MODEL
lazy from ctxsim.report.text import paragraph, show, show_json, warn
lazy from ctxsim.report.verify import check_json, checks_text, probes_text, verification_text

CALIBRATION_FILE = "ctxsim-calibration.json"


def verify(
    *,
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Transcripts or folders; - is standard input.")
    ] = None,
    every_request: Annotated[bool, Option("--all", help="List every request, however many.")] = False,
    live: Annotated[bool, Option("--live", help="Ask the API's count_tokens endpoint.")] = False,
    config: Annotated[
        list[str] | None,
        Option("--config", "-c", metavar="C", help="With --live: send this config, not the log's own."),
    ] = None,
    flags: ConfigFlags,
    model: Annotated[str | None, Option(metavar="ID", help="With --live: count for this model.")] = None,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="With --live: the requests to send.  [default: 20]")
    ] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help=f"For the probes.  [default: {CALIBRATION_FILE}]"),
    ] = None,
    calibration: Calibration = None,
    fleet: FleetFlags,
    json: Json = False,
) -> None:
    """Measure how far predictions are from what the server recorded, or says now.

    Offline, it hides a log's sizes, cache split and edits in turn, and predicts each. With --live it sends
    a sample of the requests, text and all, to the free count_tokens endpoint. With --live and no path it
    sends made-up probes, and writes a calibration file. Exits 1 if the live server disagrees.

    Example: ctxsim verify logs/
    """
    rules, given = read_rules(calibration), flags.instead_of(config)
    if not (paths or live):
        raise InputError("verify", "there is nothing to verify", "Name transcripts, or pass --live.")
    for name, value, applies, mode in (
        ("a config", given, live and paths, "--live and a path"),
        ("--sample", sample, live and paths, "--live and a path"),
        ("--model", model, live, "--live"),
        ("--output", output, not paths, "--live and no path"),
    ):
        if value is not None and not applies:
            raise InputError("verify", f"{name} is only used with {mode}", "Leave it out.")
    if paths and not live:
        _offline(paths, fleet, rules, every_request, json)
        return
    if paths:
        agrees = _compare(paths, fleet.format, given, model, sample, rules, json)
    else:
        agrees = _probe(model, output or CALIBRATION_FILE, rules, json)
    if not agrees:
        raise typer.Exit(1)


def _offline(paths: list[str], flags: FleetFlags, rules: Rules, every_request: bool, json: bool) -> None:
    with flags.open(paths) as fleet:
        result = analysis.verify(fleet, rules)
    if not result.logs:
        fix = "Record a run with ctxsim.record, or compare with the server using --live."
        raise InputError(", ".join(paths[:3]), "no request has recorded usage of a Claude model", fix)
    warnings = [*(f"{name} has no usage to compare with." for name in result.unrecorded), *fleet.warnings]
    warn(warnings)
    if json:
        show_json({"schema": 1, **asdict(result), "warnings": warnings})
    else:
        show(verification_text(result, every_request))


def _compare(
    paths: list[str],
    format: str | None,
    config: Any,
    model: str | None,
    sample: int | None,
    rules: Rules,
    json: bool,
) -> bool:
    parsed = None if config is None else parse_config(config)
    threads, warnings = read_threads(paths, format)
    warn(warnings)
    plan = live.plan(threads, parsed, model, sample or DEFAULT_SAMPLE)
    if not plan.requests:
        raise InputError(", ".join(paths[:3]), "the log holds no messages to send", "Pass whole requests.")
    counter = live.Counter(budget=plan.calls)
    _announce(plan.describe(counter.host))
    checks = list(plan.run(counter, rules))
    if json:
        show_json({"schema": 1, "requests": list(map(check_json, checks)), "warnings": warnings})
    else:
        show(checks_text(checks))
    return all(check.agrees for check in checks)


def _probe(model: str | None, output: str, rules: Rules, json: bool) -> bool:
    refuse_to_overwrite([output])
    model, counter = model or DEFAULT_MODEL, live.Counter(budget=live.PROBE_BUDGET)
    _announce(live.describe_probes(counter.host, model))
    findings = list(live.run_probes(counter, model))
    live.write_calibration(output, findings, model, counter.host)
    if json:
        show_json({"schema": 1, "calibration": output, "findings": findings})
    else:
        show(probes_text(findings, output))
    # Another known reading is no disagreement once --calibration has set it.
    return all(
        finding.status != "unexplained"
        and all(getattr(rules, name) == value for name, value in finding.settings.items())
        for finding in findings
    )


def _announce(notice: str) -> None:
    print(paragraph(notice), file=sys.stderr, flush=True)
