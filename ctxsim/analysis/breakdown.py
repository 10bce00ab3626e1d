"""Share the input bill of an unedited replay among tools and kinds of block."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ctxsim.engine import Result
from ctxsim.engine.passes import Tokens
from ctxsim.engine.prices import price, tariff_of, to_usd
from ctxsim.engine.replay import Replay
from ctxsim.trace.model import Kind

BASE = "system prompt and tools"
LABELS = {
    Kind.PROMPT: "user text",
    Kind.REPLY: "assistant text",
    Kind.THINKING: "thinking",
    Kind.CALL: "tool inputs",
    Kind.RESULT: "tool results",
    Kind.MEDIA: "images and documents",
    Kind.SUMMARY: "summaries",
    Kind.UNSEEN: "not shown in the log",
}


class Part(NamedTuple):
    """One kind of block, of one tool where it has one."""

    kind: str
    tool: str | None


class Share(NamedTuple):
    """What a part comes to: its tokens, added up over every request that sent them, and their cost."""

    tokens_sent: int = 0
    cost_usd: float | None = 0.0

    def plus(self, other: Share) -> Share:
        """Return both together."""
        tokens = self.tokens_sent + other.tokens_sent
        if self.cost_usd is None or other.cost_usd is None:
            return Share(tokens, None)
        return Share(tokens, round(self.cost_usd + other.cost_usd, 10))


Breakdown = dict[Part, Share]


def break_down(off: Result) -> Breakdown:
    """Return the shares of the prompts that `off` sends."""
    return merge_shares({}, (item for runs in off.replays for run in runs for item in _shares(run)))


def merge_shares(into: Breakdown, shares: Iterable[tuple[Part, Share]]) -> Breakdown:
    """Add `shares` to `into`, and return it."""
    for part, share in shares:
        into[part] = into[part].plus(share) if part in into else share
    return into


def _shares(run: Replay) -> Iterable[tuple[Part, Share]]:
    """A new block pays for being written. Older ones share the rest of each request's bill by size."""
    layout, trace = run.plan.layout, run.plan.layout.trace
    requests = Tokens._make(None if part is None else part[:, 0] for part in run.passes.requests)
    rows, billed = np.arange(len(layout.end)), layout.billed
    costs = price(tariff_of(layout).rates_for(rows, requests.size), requests)
    cost, fresh_cost = np.where(billed, costs[:3].sum(axis=0), 0), np.where(billed, costs[0] + costs[2], 0)
    blocks = np.arange(layout.start, layout.end[-1])
    sizes, arrives = layout.tokens[blocks], np.searchsorted(layout.end, blocks, "right")
    fresh = requests.size - requests.read
    new = np.minimum(np.bincount(arrives, sizes, len(rows)) * layout.scale, fresh)
    new_rate = fresh_cost / fresh.clip(min=1)
    old_rate = (cost - new * new_rate) / (requests.size - new).clip(min=1)
    leaves = np.full(len(blocks), len(rows))
    thoughts = np.arange(len(layout.thoughts.block))
    dropped_at = np.searchsorted(np.maximum.accumulate(run.plan.dropped), thoughts, "right")
    leaves[layout.thoughts.block - layout.start] = dropped_at
    leaves = np.maximum(leaves, arrives)
    sent, paid = (np.concatenate(([0], np.cumsum(layout.scale * rate))) for rate in (billed, old_rate))
    first_time = np.where(leaves > arrives, ((new_rate - old_rate) * layout.scale)[arrives], 0)
    kinds, tools = (np.array(column, np.intp)[blocks] for column in (trace.blocks.kind, trace.blocks.tool))
    keys, group = np.unique((tools + 1) * len(Kind) + kinds, return_inverse=True)
    tokens = np.rint(np.bincount(group, sizes * (sent[leaves] - sent[arrives]), len(keys)))
    units = np.rint(np.bincount(group, sizes * (paid[leaves] - paid[arrives] + first_time), len(keys)))
    base_tokens, base_units = (layout.base * billed).sum(), np.rint((layout.base * old_rate).sum())
    for key, count, money in zip(keys.tolist(), tokens.tolist(), units.tolist(), strict=True):
        tool, kind = divmod(key, len(Kind))
        if count > 0:
            yield (
                Part(LABELS[Kind(kind)], trace.tools[tool - 1] if tool else None),
                Share(int(count), to_usd(money)),
            )
    yield Part(BASE, None), Share(int(base_tokens), to_usd(float(base_units)))
    rest = int((requests.size * billed).sum() - base_tokens - tokens.sum())
    yield Part(LABELS[Kind.UNSEEN], None), Share(rest, to_usd(float(cost.sum() - base_units - units.sum())))
