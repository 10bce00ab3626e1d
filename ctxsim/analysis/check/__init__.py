"""Hold configs to budgets and to a stored baseline.

`spec` reads the checks, and `configs` and `corpus` fetch what they name. `run` replays them and asks
`drift`, `budgets`, `protected` and `accepted` for their assertions, which `why` explains. `start` writes
a first file.
"""

from ctxsim.analysis.check.outcome import CheckOutcome, Outcome
from ctxsim.analysis.check.run import run_checks
from ctxsim.analysis.check.spec import Check, find_checks_file, parse_check, read_checks

__all__ = ["Check", "CheckOutcome", "Outcome", "find_checks_file", "parse_check", "read_checks", "run_checks"]
