"""Assert `never_clear`: that clearing removes no result of the tools that a check protects."""

import difflib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ctxsim.analysis.check.outcome import Assertion, Place
from ctxsim.analysis.check.replayed import Replayed
from ctxsim.analysis.check.why import at
from ctxsim.engine.reasons import unsent_uses
from ctxsim.engine.replay import Replay
from ctxsim.errors import ConfigError

_RULE = "never_clear"


def untested_tools(tools: Sequence[str], now: Replayed) -> list[str]:
    """Return the tools that no transcript uses and the config does not exclude. Refuse a misspelt one."""
    used = {tool for result in now.results.values() for trace in result.traces for tool in trace.tools}
    excluded = now.config.tools.exclude_tools if now.config.tools else ()
    spellings = {tool.lower(): tool for tool in sorted(used.difference(tools))}
    for tool in tools:
        if tool not in used and re.search(r"[,*?|\s]", tool):
            fix = 'List exact names, one by one, such as ["Read", "Grep"].'
            raise ConfigError(_RULE, f"{tool!r} is not the name of a tool", fix)
        # The same slip in both places must not pass, so a difference of case counts even if it is excluded.
        cutoff = 1 if tool in excluded else 0.8
        if tool not in used and (close := difflib.get_close_matches(tool.lower(), spellings, 1, cutoff)):
            raise ConfigError(_RULE, f"no transcript uses {tool!r}", f"Did you mean {spellings[close[0]]!r}?")
    return [tool for tool in tools if tool not in used and tool not in excluded]


def assert_never_cleared(tools: Sequence[str], now: Replayed) -> Assertion:
    """Fail for each of `tools` that loses a result, naming the first request without it."""
    losses: dict[str, list[Place]] = {}
    for name, result in now.results.items():
        for thread, runs in enumerate(result.replays):
            for tool, request in (loss for run in runs for loss in _cleared(run)):
                if tool in tools:
                    losses.setdefault(tool, []).append(Place(name, thread, request))
    if not losses:
        return Assertion(_RULE, True, f"no result of {', '.join(tools)} is cleared")
    details = [
        f"{places[0].transcript}: {at(places[0])} is the first to lose a result of {tool}. "
        f"In all, {len(places):,} of them {'is' if len(places) == 1 else 'are'} cleared."
        for tool, places in losses.items()
    ]
    details.append(f"Add {', '.join(losses)} to the config's exclude_tools.")
    first = next(iter(losses.values()))[0]
    return Assertion(_RULE, False, f"results of {', '.join(losses)} are cleared", tuple(details), first)


def _cleared(run: Replay) -> Iterator[tuple[str, int]]:
    """Yield the tool of each cleared result, and the first billed request that lacks it."""
    layout = run.plan.layout
    cleared, unsent = run.decisions.cleared[:, 0], unsent_uses(run.plan, run.decisions)
    done = 0
    for row in np.flatnonzero(layout.billed).tolist():
        uses = run.plan.use[max(done, unsent[row]) : cleared[row]]
        for tool in layout.uses.tool[uses].tolist():
            if tool >= 0:
                yield layout.trace.tools[tool], int(layout.call[row])
        done = max(done, cleared[row])
