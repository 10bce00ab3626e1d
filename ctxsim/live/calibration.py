"""Write what the probes measured as a calibration file. `ctxsim.config.read_rules` reads it."""

import json
from collections.abc import Sequence
from datetime import date

import msgspec

from ctxsim.config.rules import CALIBRATION_FORMAT, CALIBRATION_VERSION
from ctxsim.files import StrPath, write_atomic
from ctxsim.live.probes import Finding


def write_calibration(path: StrPath, findings: Sequence[Finding], model: str, host: str) -> None:
    """Store the measured settings, with their evidence. A setting that was not measured is left out."""
    stored = {
        "format": CALIBRATION_FORMAT,
        "version": CALIBRATION_VERSION,
        "measured": {"date": date.today().isoformat(), "model": model, "host": host},
        "rules": {name: value for finding in findings for name, value in finding.settings.items()},
        "findings": msgspec.to_builtins(findings),
    }
    write_atomic(path, json.dumps(stored, indent=2) + "\n")
