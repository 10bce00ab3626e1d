"""List the sampling passes that are billed: each request, and the further calls that it causes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from ctxsim.engine.cache import routes_of, split_prompts, split_summaries
from ctxsim.engine.decide import Decisions, Summaries
from ctxsim.engine.plan import Plan
from ctxsim.trace.layout import Bools, Floats, Ints
from ctxsim.transcripts.model import Usage

CLIENT_SUMMARY_PROMPT_TOKENS = 350  # Assumed: the SDK's default summary prompt, and the frame.
MEMORY_SAVE_TOKENS = 500  # Assumed: the notes that an agent writes when it is warned.

Reason = Literal["summary", "discarded", "memory_save", "server_tools"]


class Tokens(NamedTuple):
    """The tokens of some passes. Like a `Split`, the cache figures are prefix lengths."""

    size: Floats
    read: Floats
    hour: Floats | None
    cached: Floats
    output: Floats


def tokens_of(passes: Iterable[Usage]) -> Tokens:
    """Return recorded passes as `Tokens`."""
    rows = [
        (u.prompt, u.cache_read, u.cache_read + u.cache_write_1h, u.prompt - u.uncached, u.output)
        for u in passes
    ]
    return Tokens._make(np.array(rows, np.float64).T)


class Extra(NamedTuple):
    """Passes that only some requests have, in some configs: one item each."""

    reason: Reason
    row: Ints
    column: Ints
    tokens: Tokens
    context: Floats  # The prompt of one pass, where `tokens` adds up several.


class Passes(NamedTuple):
    """All that is billed. Matrices have one row per stop and one column per config."""

    requests: Tokens  # The pass that answers each request.
    extras: list[Extra]
    warned: Bools
    breaks: Bools
    largest: Floats  # The largest prompt that the request needs the window to hold.


def list_passes(plan: Plan, decisions: Decisions) -> Passes:
    """Return the passes that follow from `decisions`."""
    layout, what_if = plan.layout, plan.what_if
    lookups = routes_of(plan).lookups
    # In a log whose sizes contradict its text, editing could seem to free more than there is.
    size = np.maximum(decisions.size, lookups.head_cached[:, None], order="C")
    split, expected = split_prompts(plan, decisions, size)
    size.ravel()[np.flatnonzero(decisions.warned)] += what_if.rules.warning_tokens
    requests = Tokens(size, *split, layout.output[:, None])
    extras: list[Extra] = []
    largest = size
    summarised = None
    if summaries := decisions.summaries:
        largest = size.copy()
        summarised = _summarise(plan, requests, summaries, extras)
        largest[summarised] = np.maximum(largest[summarised], size[summarised])  # A summary can be longer.
        for extra in extras:
            largest[extra.row, extra.column] = np.maximum(largest[extra.row, extra.column], extra.context)
    breaks = split.read < np.minimum(expected, split.cached, out=expected)
    # Nothing was cached before a thread began, but a client's compaction throws away all that was.
    first = int((layout.call >= 0).argmax())
    breaks[first] &= layout.call[first] > 0
    if summarised is not None:
        breaks[summarised] = lookups.place[summarised[0]] > 0
    if what_if.memory_tool and plan.policy.clears:
        extras.append(_memory_saves(requests, decisions.warned))
    if layout.later_passes:
        extras.append(_server_tool_passes(plan, size))
    return Passes(requests, extras, decisions.warned, breaks, largest)


def _summarise(plan: Plan, requests: Tokens, summaries: Summaries, extras: list[Extra]) -> tuple[Ints, Ints]:
    """Where a request is compacted, bill it as it arrived, and answer it from the summary instead."""
    layout = plan.layout
    cells = row, column = summaries.cells
    client, after = summaries.by_client[cells], split_summaries(plan)
    summary = np.full(len(row), float(plan.what_if.summary_tokens))
    # C6: the server's summarising pass uses the cache as the request would have, with its instruction on top.
    # K3: the SDK lets the request run, and discards the answer.
    size = requests.size[cells] + np.where(client, 0, plan.instruction[row])
    hour = None if requests.hour is None else requests.hour[cells]
    arrived = Tokens(size, requests.read[cells], hour, requests.cached[cells], summary)
    extras.append(_select("summary", row, column, arrived, ~client))
    if client.any():
        extras.append(_select("discarded", row, column, arrived._replace(output=layout.output[row]), client))
        # K4: its summary is a request of its own, without tools or system, so nothing of it is cached.
        history, nothing = size - layout.base[row] + CLIENT_SUMMARY_PROMPT_TOKENS, np.zeros(len(row))
        extras.append(
            _select("summary", row, column, Tokens(history, nothing, None, nothing, summary), client)
        )

    requests.size[cells] = plan.summarised_size[row]
    requests.read[cells], requests.cached[cells] = after.read[row], after.cached[row]
    if requests.hour is not None and after.hour is not None:
        requests.hour[cells] = after.hour[row]
    return cells


def _select(reason: Reason, row: Ints, column: Ints, tokens: Tokens, chosen: Bools) -> Extra:
    picked = Tokens._make(None if part is None else part[chosen] for part in tokens)
    return Extra(reason, row[chosen], column[chosen], picked, picked.size)


def _memory_saves(requests: Tokens, warnings: Bools) -> Extra:
    """M2: each time the warning appears, the agent spends one round trip on saving notes."""
    appears = warnings.copy()
    appears[1:] &= ~warnings[:-1]
    row, column = cells = np.nonzero(appears)
    size, cached = requests.size[cells] + MEMORY_SAVE_TOKENS, requests.cached[cells]
    notes = np.full(len(row), float(MEMORY_SAVE_TOKENS))
    return Extra("memory_save", row, column, Tokens(size, cached, None, cached, notes), size)


def _server_tool_passes(plan: Plan, size: Floats) -> Extra:
    """Further passes send the same prompt again, which edits change, and the tools' work, which stays."""
    rows, later = np.array(list(plan.layout.later_passes)), plan.layout.later_passes.values()
    again, added = np.array([tokens_of(p.again for p in later), tokens_of(p.added for p in later)])[..., None]
    share = size[rows] / np.array([passes.prompt for passes in later])[:, None]
    tokens = Tokens._make(part.ravel() for part in np.rint(again * share) + added)
    columns = np.arange(size.shape[1])
    return Extra(
        "server_tools", rows.repeat(len(columns)), np.tile(columns, len(rows)), tokens, size[rows].ravel()
    )
