"""Run checks: replay each one's config, gather its assertions, and read or write its baseline."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ctxsim.analysis.check.accepted import assert_accepted, named_model
from ctxsim.analysis.check.baseline import Entry, read_entry, require_replaceable, write_baseline
from ctxsim.analysis.check.budgets import assert_budgets
from ctxsim.analysis.check.configs import config_file, config_source
from ctxsim.analysis.check.corpus import Corpus, load_corpus, relative_name
from ctxsim.analysis.check.drift import assert_baseline, make_entry, total_cost
from ctxsim.analysis.check.outcome import Assertion, CheckOutcome, Outcome, TranscriptOutcome
from ctxsim.analysis.check.protected import assert_never_cleared, untested_tools
from ctxsim.analysis.check.replayed import Replayed
from ctxsim.analysis.check.spec import Check
from ctxsim.config import DEFAULT_RULES, OFF, WhatIf, parse_config, read_rules
from ctxsim.errors import ConfigError, InputError
from ctxsim.files import StrPath
from ctxsim.models import get_model


def run_checks(
    checks: Sequence[Check],
    *,
    update: bool = False,
    calibration: StrPath | None = None,
    file: Path | None = None,
) -> Outcome:
    """Run `checks`, which `file` holds. With `update`, write the baselines once every check has run."""
    others = [*settings_files(checks), *([file] if file else [])]
    corpora: dict[object, Corpus] = {}
    baselines: dict[Path, dict[str, Entry]] = {}
    outcomes = []
    for check in checks:
        try:
            if update and check.baseline:
                require_replaceable(check.baseline)
            entry = read_entry(check.baseline, check.name) if check.baseline and not update else None
            source = config_source(check.config, check.folder)
            config, what_if = parse_config(source), _pinned(check, entry, calibration)
            models = [what_if.model, entry and entry.what_if.get("model")]
            families = frozenset(get_model(model).family for model in models if model)
            if (key := (check.folder, check.transcripts, families)) not in corpora:
                corpora[key] = load_corpus(check, families, others)
            now = Replayed(corpora[key].transcripts, config, what_if)
            outcomes.append(_judge(check, source, corpora[key], now, entry))
        except InputError as error:
            place = ": ".join(filter(None, [check.place, error.place]))
            raise type(error)(place, error.cause, error.fix) from None
        if update and check.baseline:
            entries = baselines.setdefault(check.baseline.resolve(), {})
            entries[check.name] = make_entry(corpora[key].transcripts, now)
    for path, entries in baselines.items():
        write_baseline(path, entries)
    return Outcome(outcomes)


def settings_files(checks: Sequence[Check]) -> list[Path]:
    """Return the configs, baselines and calibrations that `checks` name."""
    named = ((config_file(c.config, c.folder), c.baseline, c.calibration) for c in checks)
    return [path for paths in named for path in paths if path]


def _pinned(check: Check, entry: Entry | None, calibration: StrPath | None) -> WhatIf:
    """Take prices and rule settings from the baseline. Only a calibration that is asked for outranks it."""
    pins = entry.scenario()[1] if entry else check.what_if
    calibration = calibration or check.calibration
    rules = read_rules(calibration) if calibration else pins.rules
    return msgspec.structs.replace(check.what_if, rules=rules, prices=pins.prices)


def _judge(check: Check, source: Any, corpus: Corpus, now: Replayed, entry: Entry | None) -> CheckOutcome:
    off = Replayed(corpus.transcripts, OFF, now.what_if.for_off())
    traces = [trace for transcript in corpus.transcripts for trace in transcript.traces]
    untested = untested_tools(check.never_clear, now)
    if len(untested) == len(check.never_clear) and not (check.budgets or check.baseline):
        cause = f"no transcript uses {', '.join(untested)}, so there is nothing to assert"
        raise ConfigError("never_clear", cause, "Check the name, or add a transcript that uses it.")

    assertions = []
    if entry:
        assertions.append(assert_baseline(entry, corpus.transcripts, now, check.tolerance))
    elif check.baseline:
        assertions.append(
            Assertion("baseline", True, f"written to {relative_name(check.baseline, check.folder)}")
        )
    assertions += assert_budgets(check.budgets, now, off)
    if check.never_clear:
        assertions.append(assert_never_cleared(check.never_clear, now))
    ran_on = {get_model(call.model).id for trace in traces for call in trace.calls}
    assertions.append(assert_accepted(source, now.what_if, ran_on))

    notes = [f"no transcript uses {tool!r}, so never_clear cannot test it." for tool in untested]
    notes += _cautions(check, source, ran_on, now, entry)
    warnings = [
        *corpus.warnings,
        *(warning for result in now.results.values() for warning in result.warnings),
    ]
    return CheckOutcome(
        check.name,
        traces,
        now.config,
        now.what_if,
        now.totals,
        off.totals,
        [
            TranscriptOutcome(
                name,
                own[0].source,
                now.results[name].totals,
                off.results[name].totals,
                entry.transcripts.get(name) if entry else None,
            )
            for name, own, _ in corpus.transcripts
        ],
        list(_said_once(assertions)),
        total_cost(entry) if entry else None,
        entry.scenario()[0] if entry else None,
        [*(f"{check.name}: {note}" for note in notes), *dict.fromkeys(warnings)],
    )


def _said_once(assertions: list[Assertion]) -> Iterator[Assertion]:
    """One cause often fails several budgets. Leave out the details that an earlier assertion gave."""
    said: set[str] = set()
    for assertion in assertions:
        yield msgspec.structs.replace(assertion, details=tuple(d for d in assertion.details if d not in said))
        said.update(assertion.details)


def _cautions(
    check: Check, source: Any, ran_on: set[str], now: Replayed, entry: Entry | None
) -> Iterator[str]:
    """Yield what makes a check weaker, or its figures other, than its author may think."""
    if not now.config and check.config not in ("off", None):
        yield 'the config holds no edit, so it is checked as "off".'
    if check.tolerance >= 1:
        yield f"a tolerance of {check.tolerance:g} allows a change of {check.tolerance:.0%}. 2% is 0.02."
    if (named := named_model(source)) and not now.what_if.model and get_model(named).id not in ran_on:
        yield f"the config's request names {named}, but transcripts keep their models unless `model` is set."
    if entry and any(get_model(name).prices != prices for name, prices in entry.prices.items()):
        yield "dollars are at the baseline's prices, which are not today's. --update takes today's."
    if entry and not check.calibration and now.what_if.rules == entry.scenario()[1].rules != DEFAULT_RULES:
        yield "the baseline's rule settings are not this ctxsim's defaults. --update takes the defaults."
