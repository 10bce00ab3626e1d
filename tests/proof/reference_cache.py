"""The prompt cache and compaction over a run of requests, with a real table of prefixes and a clock."""

from dataclasses import dataclass, field

import msgspec

from ctxsim import tokens
from ctxsim.config import Rules
from tests.proof.reference import THOUGHTS, Prompt, Summary, blocks_of, value_of

TTL_SECONDS = {"5m": 300, "1h": 3600}
LOOKBACK = 20


@dataclass
class Served:
    """The input tokens of one sampling pass."""

    size: int
    read: int = 0
    written: int = 0
    written_1h: int = 0
    applied_edits: list = field(default_factory=list)
    compaction: Served | None = None


@dataclass
class Prefix:
    """The prompt up to the end of one block. `ttl` is set where the block is a breakpoint."""

    key: tuple
    position: int
    size: object  # A function, as few prefixes are ever measured.
    ttl: str | None = None


def spelled(value):
    """What the cache compares: everything but the marks."""
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if key != "cache_control"}
    return msgspec.json.encode(value, order="sorted")


def ttl_of(marked):
    return marked["cache_control"].get("ttl", "5m") if marked.get("cache_control") else None


def head_prefixes(prompt):
    """The marked prefixes in tools and system, and the key on which the messages build."""
    body = prompt.body
    marks = iter(tokens.head_marks(prompt.head, prompt.model))
    key, prefixes = (body["model"],), []
    for position, tier in enumerate((body.get("tools", []), blocks_of({"content": body.get("system", [])}))):
        for block in tier:
            key += (spelled(block),)
            if ttl_of(block):
                prefixes.append(Prefix(key, position, lambda size=next(marks)[0]: size, ttl_of(block)))  # noqa: B008
    choice = body.get("tool_choice", {"type": "auto"})
    return prefixes, (*key, spelled([choice, body.get("thinking"), prompt.fixed]))


def prefixes_of(prompt):
    """Every prefix of the edited prompt that the cache could hold, shortest first."""
    prefixes, key = head_prefixes(prompt)
    position, start = 1, prompt.start(prompt.end)
    if summary := prompt.summary(prompt.end):
        key, position, start = (*key, summary), position + 1, (summary.end, 0)
        # Assumed: a client that paused moves a mark on the last hidden block to the summary.
        ttl = ttl_of(last_hidden(prompt, summary)) if prompt.compact.get("pause_after_compaction") else None
        prefixes.append(Prefix(key, position, lambda: summary_prefix_size(prompt, summary), ttl))
    places = [place for place in prompt.blocks if place >= start and place not in prompt.dropped]
    edited = prompt.render(start, prompt.end, prompt.cleared, prompt.dropped)
    previous = None
    for place, block in zip(
        places, (block for message in edited for block in message["content"]), strict=True
    ):
        key += (spelled(block),)
        position += not (block["type"] == previous and previous in ("tool_use", "tool_result"))
        previous = block["type"]
        ttl = ttl_of(block) or (
            ttl_of(prompt.body) if place == places[-1] and previous not in THOUGHTS else None
        )

        def size(place=place, after_result=previous == "tool_result"):
            tail = tokens.tail_tokens(prompt.model.family, after_result)
            return prompt.visible_size(place, prompt.cleared, prompt.dropped) - tail

        prefixes.append(Prefix(key, position, size, ttl))
    return prefixes


def last_hidden(prompt, summary):
    return prompt.blocks[max(place for place in prompt.blocks if place[0] < summary.end)]


def summary_prefix_size(prompt, summary):
    tail = tokens.tail_tokens(prompt.model.family, last_hidden(prompt, summary)["type"] == "tool_result")
    return prompt.compacted_size(summary) - tail


class Session:
    """One thread's requests, in the order sent."""

    def __init__(self, rules=None, summary_tokens=3000):
        self.rules = rules or Rules()
        self.summary_tokens = summary_tokens
        self.entries = {}  # key: (last touched, seconds to live)
        self.summaries = []

    def send(self, body, now=0):
        prompt = Prompt(body, self.rules, self.summaries)
        served = self.sample(prompt, prefixes_of(prompt), prompt.size, now)
        if self.compacts(prompt):
            summarising, served = served, self.go_on_from_summary(prompt, now)
            summarising.size += tokens.compaction_costs(prompt.model)[1]  # C4
            served.compaction = summarising
        else:
            served.size += prompt.warning()  # M2
        served.applied_edits = prompt.applied_edits()
        return served

    def compacts(self, prompt):
        """C1"""
        if prompt.compact is None:
            return False
        trigger = value_of(prompt.compact, "trigger", 150_000)
        return prompt.size > trigger or (prompt.size == trigger and self.rules.compacts_at_trigger)

    def go_on_from_summary(self, prompt, now):
        """C5, C6: the message pass, whose entry only a client that paused can read again."""
        summary = Summary(len(prompt.roles), self.summary_tokens)
        self.summaries = [*self.summaries, summary]
        prefixes, key = head_prefixes(prompt)
        if ttls := [ttl_of(one) for one in (*prompt.blocks.values(), prompt.body) if ttl_of(one)]:
            prefixes.append(
                Prefix((*key, summary), 2, lambda: summary_prefix_size(prompt, summary), ttls[-1])
            )
        served = self.sample(prompt, prefixes, prompt.compacted_size(summary), now)
        if not prompt.compact.get("pause_after_compaction"):
            self.entries.pop((*key, summary), None)
        return served

    def sample(self, prompt, prefixes, size, now):
        marks = [p for p in prefixes if p.ttl and p.size() >= prompt.model.min_cache_tokens]
        self.entries = {key: (at, life) for key, (at, life) in self.entries.items() if now - at <= life}
        read = 0
        for mark in marks:
            for prefix in prefixes:
                in_reach = len(prefix.key) <= len(mark.key) and mark.position - prefix.position < LOOKBACK
                if in_reach and prefix.key in self.entries:
                    self.entries[prefix.key] = (now, self.entries[prefix.key][1])
                    read = max(read, prefix.size())
        hour = max([read, *(mark.size() for mark in marks if mark.ttl == "1h")])
        cached = max([read, *(mark.size() for mark in marks)])
        for mark in marks:
            self.entries.setdefault(mark.key, (now, TTL_SECONDS[mark.ttl]))
        return Served(size, read, cached - read, hour - read)
