"""`ctxsim demo`."""

from pathlib import Path

from ctxsim.cli.options import ConfigFlags, FleetFlags, Html, WhatIfFlags
from ctxsim.cli.run import run

TRANSCRIPT = Path(__file__).parent.parent / "demo.jsonl"


def demo(*, html: Html = None) -> None:
    """Run a plausible config on a bundled, synthetic transcript.

    \b
    Example:
      ctxsim demo --html report.html
    """
    print(f"$ ctxsim run {TRANSCRIPT.name} --trigger 40k --keep 10 --clear-at-least 3k\n", flush=True)
    flags = ConfigFlags(trigger="40k", keep="10", clear_at_least="3k")
    run(paths=[str(TRANSCRIPT)], flags=flags, what_ifs=WhatIfFlags(), html=html, reading=FleetFlags())
