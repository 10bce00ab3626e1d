"""Read what each request's recorded usage says about the conversation itself.

Usage also counts things that are no part of the conversation: the fixed costs of a config, summarising
calls, further passes around server tools. Those are taken out here. Cache reads become references to
the request that wrote the entry, because a position holds under any config and a token total does not.
"""

from bisect import bisect_left
from collections.abc import Sequence

import msgspec

from ctxsim.config import Config, Rules
from ctxsim.models import Model, get_model
from ctxsim.tokens import compaction_costs
from ctxsim.trace.model import SERVER_TOOL, Call, Kind, Trace
from ctxsim.transcripts.model import Recorded, Usage

_LONGEST_TAIL_TOKENS = 12  # More than any frame leaves uncached behind a final breakpoint.


class Evidence(msgspec.Struct, gc=False):
    """One request's usage, as it bears on the replay."""

    prompt: float  # The prompt as the server edited it.
    later_passes: Usage | None
    later_count: int
    cache_known: bool
    uncached: float
    cached: float
    written_5m: float
    written_1h: float
    read_from: int  # The request whose entry was read, counted within the segment, or -1.
    read_tokens: float  # What was read beyond that entry: below 0 for a shorter read.


def gather_evidence(
    trace: Trace, calls: Sequence[Call], counted: Sequence[float], rules: Rules
) -> list[Evidence | None]:
    """Return the evidence of each call. `counted` is each prompt's size from its text."""
    found: list[Evidence | None] = []
    entries: dict[str | None, tuple[list[int], list[int]]] = {}  # By model: rising sizes, and their writers.
    unseen = 0.0
    cached = 0
    last: Recorded | None = None
    for index, call in enumerate(calls):
        if not (recorded := call.recorded):
            found.append(None)
            continue
        config, model = trace.setups[call.setup].config, get_model(call.model)
        usage, later = recorded.usage, _add(recorded.later_passes)
        later_count = len(recorded.later_passes)
        if recorded.compactions:
            usage = _less_uncached(recorded.compactions[0], compaction_costs(model)[1])
        elif recorded.summed:
            later_count = _count_passes(trace, call) - 1
            # The text gives the first pass, unless the log hides how much of the text was sent.
            if call.client_cleared or (last.compactions if last else not call.whole):
                size = usage.prompt / (later_count + 1)
            else:
                size = counted[index] + unseen + _fixed_cost(config, model) - _newly_cleared(last, recorded)
            usage, later = split_usage(usage, round(size), cached)
        if config.tools and _was_warned(usage, config, rules):
            usage = _less_uncached(usage, rules.warning_tokens)
        cached = usage.cache_read + usage.cache_write
        sizes, writers = entries.setdefault(call.model, ([], []))
        read_from, read_tokens = -1, usage.cache_read
        if sizes and usage.cache_read >= sizes[0]:
            # An entry between two known ones was written by the later request.
            entry = min(bisect_left(sizes, usage.cache_read), len(sizes) - 1)
            read_from, read_tokens = writers[entry], usage.cache_read - sizes[entry]
        if cached:
            kept = bisect_left(sizes, cached)
            sizes[kept:], writers[kept:] = [cached], [index]
        prompt = max(usage.prompt - _fixed_cost(config, model), 1)
        unseen, last = prompt - counted[index], recorded
        hour = usage.cache_write_1h
        found.append(
            Evidence(
                prompt,
                later,
                later_count,
                recorded.cache_known,
                usage.uncached,
                cached,
                usage.cache_write - hour,
                hour,
                read_from,
                read_tokens,
            )
        )
    return found


def only_compacted(recorded: Recorded | None) -> bool:
    """Say whether a request did nothing but fetch a summary (C8, C10)."""
    return bool(recorded and recorded.compactions and not recorded.usage.prompt)


def _fixed_cost(config: Config, model: Model) -> int:
    return compaction_costs(model)[0] if config.compact else 0  # C4


def _newly_cleared(before: Recorded | None, now: Recorded) -> int:
    """The server's estimate (T11), which drifts even while nothing more is cleared."""
    if before is None:
        return now.cleared_input_tokens
    counts = [(one.cleared_tool_uses, one.cleared_thinking_turns) for one in (before, now)]
    return now.cleared_input_tokens - before.cleared_input_tokens if counts[0] != counts[1] else 0


def _was_warned(usage: Usage, config: Config, rules: Rules) -> bool:
    """M2: behind a final breakpoint the warning shows as uncached tokens. Elsewhere, go by the rule."""
    if usage.uncached - rules.warning_tokens <= _LONGEST_TAIL_TOKENS:
        return usage.prompt > usage.uncached >= rules.warning_tokens
    assert config.tools
    trigger, level = config.tools.trigger, usage.prompt - rules.warning_tokens
    return trigger.type == "input_tokens" and rules.warning_from * trigger.value <= level <= trigger.value


def _less_uncached(usage: Usage, tokens: int) -> Usage:
    return msgspec.structs.replace(usage, uncached=max(usage.uncached - tokens, 0))


def _add(passes: Sequence[Usage]) -> Usage | None:
    return Usage(*map(sum, zip(*map(msgspec.structs.astuple, passes), strict=True))) if passes else None


def _count_passes(trace: Trace, call: Call) -> int:
    reply = range(trace.offsets[call.end], trace.offsets[min(call.end + 1, len(trace.roles))])
    kind, flags = trace.blocks.kind, trace.blocks.flags
    return 1 + max(sum(kind[block] == Kind.CALL and flags[block] & SERVER_TOOL > 0 for block in reply), 1)


def split_usage(usage: Usage, size: int, cached_before: int) -> tuple[Usage, Usage]:
    """Split usage that adds up several passes into its first `size` tokens and the rest."""
    size = max(min(size, usage.prompt), 0)
    read = min(usage.cache_read, cached_before, size)
    write = min(usage.cache_write, size - read)
    uncached = min(usage.uncached, size - read - write)
    read, hour = size - write - uncached, min(usage.cache_write_1h, write)
    rest = Usage(
        usage.uncached - uncached,
        usage.cache_read - read,
        usage.cache_write - write,
        usage.cache_write_1h - hour,
    )
    return Usage(uncached, read, write, hour), rest
