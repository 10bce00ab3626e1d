"""Warnings from what a config did to transcripts. It replays nothing, so `run` can show them too."""

import difflib
import json
from collections.abc import Collection, Iterator

from ctxsim.analysis.lint.advice import SUGGESTED_GATE_TOKENS, is_paced
from ctxsim.analysis.lint.finding import Finding, warning
from ctxsim.analysis.lint.observed import QUICK_REQUESTS, Observed, observe
from ctxsim.analysis.lint.subject import Subject, read_subject
from ctxsim.analysis.words import dollars, percent, plural, tokens
from ctxsim.config import ClearToolUses, Config
from ctxsim.config.schema import CLEAR_TOOL_USES, COMPACT, short_amount
from ctxsim.engine import Totals

__all__ = ["Observed", "findings", "observe", "unmatched_names"]

_A_PATTERN = 3  # Fewer than this many is chance.
_LEAST_ROOM_TOKENS = 20_000  # About what an agent reads again after a summary.
_TUNE = "`ctxsim tune` finds settings that pay, or says to leave it off."


def findings(observed: Observed, config: Config | Subject, off_totals: Totals) -> list[Finding]:
    """Judge `observed`. Given a `Subject`, paths are those of the config as it was written."""
    subject = config if isinstance(config, Subject) else read_subject(config)
    found: list[Finding] = []
    if edit := subject.config.tools:
        found += _clearing(observed, subject, edit)
        found += _protected(observed, subject)
        found += unmatched_names(subject, observed.tools | subject.tool_names, "in the transcripts")
    if compact := subject.config.compact:
        found += _compaction(observed, subject, compact.trigger.value)
    return [*found, *_totals(observed, subject, off_totals)]


def unmatched_names(subject: Subject, tools: Collection[str], where: str) -> Iterator[Finding]:
    """Yield a warning for each tool that the config names and that is not among `tools`."""
    for field in ("exclude_tools", "clear_tool_inputs"):
        names = getattr(subject.config.tools, field, ())
        for name in dict.fromkeys(names) if isinstance(names, tuple) else ():
            if name not in tools:
                folded = {tool.lower(): tool for tool in sorted(tools)}
                close = difflib.get_close_matches(name.lower()[:200], folded, n=1)
                fix = f"Did you mean {folded[close[0]]!r}?" if close else "Names must match exactly."
                path = subject.edit_path(CLEAR_TOOL_USES, field)
                yield warning("unknown-tool", path, f"No tool {where} is called {name[:80]!r}", fix)


def _clearing(observed: Observed, subject: Subject, edit: ClearToolUses) -> Iterator[Finding]:
    path, clears = subject.edit_path(CLEAR_TOOL_USES, "trigger"), observed.clears
    unit = "tool uses" if edit.trigger.type == "tool_uses" else "tokens"
    trigger = f"the trigger of {short_amount(edit.trigger.value)}"
    if not clears:
        if observed.peak_level <= edit.trigger.value:
            why = f"the peak of {tokens(observed.peak_level)} {unit} never passes {trigger}"
            fix = "Lower the trigger or drop the edit"
        else:
            enough = "too little to reach `clear_at_least`" if edit.clear_at_least else "nothing to clear"
            why = f"above {trigger} there is {enough}, outside what is kept, excluded or summarised"
            fewer = ", exclude fewer tools" * bool(edit.exclude_tools)
            fix = f"Lower `{'clear_at_least' if edit.clear_at_least else 'keep'}`{fewer} or drop the edit"
        yield warning("never-fires", path, f"Clearing never fires: {why}", f"{fix}: {_TUNE}")
        return
    in_runs = observed.back_to_back >= _A_PATTERN and 4 * observed.back_to_back >= clears
    if in_runs or (clears >= _A_PATTERN and 2 * clears > observed.totals.requests):
        cause = (
            f"Clearing fires on {clears:,} of {plural(observed.totals.requests, 'request')}, "
            f"{observed.back_to_back:,} of them back to back"
            + (", and each clear breaks the cache" if observed.cached else "")
        )
        gate = max(SUGGESTED_GATE_TOKENS, 2 * edit.clear_at_least.value if edit.clear_at_least else 0)
        fix = f"To space clears out, set `clear_at_least` to {gate} or more, or raise `trigger`."
        yield warning("fires-too-often", path, cause, fix)
    # A large `clear_at_least` under a low trigger is a sound way to pace clears (T7).
    if not is_paced(edit) and observed.still_over >= min(_A_PATTERN, clears):
        cause = (
            f"{observed.still_over:,} of {plural(clears, 'clear')} cannot get under {trigger}: tools, "
            f"system, text and kept results alone take up to {tokens(observed.floor_tokens)} tokens"
        )
        fix = "Raise the trigger above that, pace the clears with `clear_at_least`, or compact."
        yield warning("floor-above-trigger", path, cause, fix)


def _protected(observed: Observed, subject: Subject) -> Iterator[Finding]:
    for tool, lost in sorted(observed.lost.items()):
        cause = (
            f"A result of {tool} is cleared at request {lost.request} of {lost.source}, "
            "and the agent goes on without what it said"
        )
        fix = f"Add {json.dumps(tool)} to `exclude_tools`."
        yield warning("protected-cleared", subject.edit_path(CLEAR_TOOL_USES, "exclude_tools"), cause, fix)


def _compaction(observed: Observed, subject: Subject, at: int) -> Iterator[Finding]:
    path, totals = subject.edit_path(COMPACT, "trigger"), observed.totals
    trigger, left = f"the trigger of {short_amount(at)}", observed.summarised_tokens
    tally = (
        f"It runs on {totals.compactions:,} of {plural(totals.requests, 'request')}, "
        f"and the summaries cost {dollars(observed.summaries_usd)}"
    )
    if observed.cannot_compact:
        cause = f"The transcripts use {', '.join(sorted(observed.cannot_compact))}, where the API rejects it"
        fix = "Send this edit only to Opus or Sonnet 4.6 or later; --model replays on one."
        yield warning("transcript-model-unsupported", subject.edit_path(COMPACT), cause, fix)
    if observed.futile_summaries:
        cause = (
            f"Compaction cannot help: tools, system and the summary alone take {tokens(left)} tokens, "
            f"which is above {trigger}. {tally}"
        )
        yield warning("compaction-cannot-help", path, cause, "Raise the trigger well above that.")
    elif observed.quick_summaries >= 2 and 4 * observed.quick_summaries >= totals.compactions:
        cause = (
            f"Compaction thrashes: tools, system and the summary take {tokens(left)} tokens, which leaves "
            f"{tokens(at - left)} of room under {trigger}. {tally}; {observed.quick_summaries:,} come "
            f"within {QUICK_REQUESTS} requests of the last"
        )
        roomy = -(-(left + 3 * max(at - left, _LEAST_ROOM_TOKENS)) // 10_000) * 10_000
        fix = f"Raise the trigger to {short_amount(roomy)} or more, or clear tool results first."
        yield warning("compaction-thrashes", path, cause, fix)
    # Behind clearing that works, compaction that never runs is a backstop.
    elif totals.peak_input_tokens <= at and not (totals.compactions or observed.clears):
        peak = tokens(totals.peak_input_tokens)
        cause = f"Compaction never fires: the peak of {peak} tokens never passes {trigger}"
        yield warning("never-fires", path, cause, f"Lower the trigger or drop the edit: {_TUNE}")


def _totals(observed: Observed, subject: Subject, off: Totals) -> Iterator[Finding]:
    totals, path = observed.totals, subject.path("edits")
    if totals.overflows:  # V11
        cause = (
            f"The context window overflows on {plural(totals.overflows, 'request')}, "
            f"with a peak of {tokens(totals.peak_input_tokens)} tokens"
        )
        yield warning("overflow", path, cause, "Clear or compact earlier: the API refuses such a request.")
    edited = observed.clears or observed.thinking_drops or totals.compactions
    if edited and totals.cost_usd and off.cost_usd and totals.cost_usd > off.cost_usd:
        cause = (
            f"It costs {dollars(totals.cost_usd)}, which is {percent(totals.cost_usd / off.cost_usd - 1)} "
            f"more than the {dollars(off.cost_usd)} of leaving it off"
            + (", though off overflows the window" if off.overflows > totals.overflows else "")
        )
        yield warning("dearer-than-off", path, cause, _TUNE)
