"""The server's editing rules, written to be read: plain loops over real messages, one request at a time.

It shares token counts, model facts and the `Rules` settings with ctxsim, and no rule code. Every size is
a fresh count of a whole request. Each rule is a method, so that a subclass can get exactly one wrong.
"""

import json
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from ctxsim import tokens
from ctxsim.config import Rules
from ctxsim.models import get_model

TOOLS, THINKING, COMPACT = "clear_tool_uses_20250919", "clear_thinking_20251015", "compact_20260112"
THOUGHTS = ("thinking", "redacted_thinking")
ALL = float("inf")


@dataclass(frozen=True)
class Use:
    """A call and its result, each with its place: (message, block)."""

    call: dict
    result: dict
    call_at: tuple
    result_at: tuple


@dataclass(frozen=True)
class Summary:
    """A simulated compaction, which stands for `messages[:end]`."""

    end: int
    tokens: int


@lru_cache(maxsize=2000)
def block_sizes(messages_json, family):
    """Remembered only for speed: each request of a run is replayed from its start."""
    return tokens.count_blocks(json.loads(messages_json), family).tokens


@lru_cache(maxsize=200)
def counted_head(body_json, family):
    return tokens.count_head(json.loads(body_json), family)


def edit_of(body, kind):
    edits = (body.get("context_management") or {}).get("edits", [])
    return next((edit for edit in edits if edit["type"] == kind), None)


def value_of(edit, field, default):
    return edit[field]["value"] if edit.get(field) else default


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def is_result(block):
    return block["type"].endswith("tool_result")


class Prompt:
    """One request as the server edits it."""

    def __init__(self, body, rules=None, summaries=()):
        self.body = body
        self.rules = rules or Rules()
        self.summaries = summaries
        self.model = get_model(body["model"])
        self.roles = [message["role"] for message in body["messages"]]
        self.blocks = {
            (m, b): block
            for m, message in enumerate(body["messages"])
            for b, block in enumerate(blocks_of(message))
        }
        self.end = max(self.blocks)
        self.edit = edit_of(body, TOOLS)
        head = {**body, "messages": None, "context_management": None}
        self.head = counted_head(msgspec.json.encode(head), self.model.family)
        self.base = sum(tokens.head_tokens(self.head, self.model))
        self.compact = edit_of(body, COMPACT) if self.model.compacts else None  # C11
        self.fixed = tokens.compaction_costs(self.model)[0] if self.compact else 0  # C4
        self.levels = []  # What the trigger was compared with at each stop.
        self.savings = []  # What `clear_at_least` was compared with.
        self.cleared = self.replay() if self.edit else []
        self.dropped = self.old_thinking(self.end, self.keep_thinking())
        self.size = self.visible_size(self.end, self.cleared, self.dropped)

    # Sizes

    def render(self, start, stop, cleared, dropped):
        """Return the messages from place `start` to place `stop`, edited."""
        results = {use.result_at for use in cleared}
        inputs = {use.call_at for use in cleared if self.clears_input(use)}
        messages = {}
        for place, block in self.blocks.items():
            if start <= place <= stop:
                content = messages.setdefault(place[0], [])
                if place in results:
                    content.append({**block, "content": tokens.PLACEHOLDER})  # T1
                elif place in inputs:
                    content.append({**block, "input": {}})  # T8
                elif place not in dropped:
                    content.append(block)
        return [{"role": self.roles[m], "content": content} for m, content in messages.items()]

    def count(self, start, stop, cleared, dropped):
        # A block's framing depends on the rest of its message, so that is counted and then taken off.
        messages = self.render(start, (stop[0], ALL), cleared, dropped)
        sizes = block_sizes(msgspec.json.encode(messages), self.model.family)
        beyond = [
            place for place in self.blocks if place[0] == stop[0] and place > stop and place not in dropped
        ]
        size = self.base + sum(sizes[: len(sizes) - len(beyond)])
        for use in cleared:
            if start <= use.result_at <= stop:
                size += self.rules.placeholder_extra_tokens
            if start <= use.call_at <= stop and self.clears_input(use) and use.call["input"]:
                size += self.rules.cleared_input_extra_tokens
        return size + self.fixed

    def start(self, stop):
        """C2, C9: the place of the last compaction block that holds a summary."""
        places = [p for p, block in self.blocks.items() if block["type"] == "compaction" and block["content"]]
        return max((place for place in places if place <= stop), default=(0, 0))

    def summary(self, stop):
        return max((s for s in self.summaries if s.end <= stop[0]), key=lambda s: s.end, default=None)

    def compacted_size(self, summary):
        """C5: the size of a prompt that holds nothing but the summary."""
        return self.base + self.fixed + summary.tokens + 4

    def visible_size(self, stop, cleared, dropped):
        """The size of a request that ends at `stop`, as the model would see it."""
        size = self.count(self.start(stop), stop, cleared, dropped)
        if summary := self.summary(stop):
            last_hidden = max(place for place in self.blocks if place[0] < summary.end)
            size += self.compacted_size(summary) - self.count((0, 0), last_hidden, cleared, dropped)
        return size

    def measured_size(self, stop, cleared, dropped):
        """C7: the size that clearing goes by."""
        if not self.rules.resends_compacted:
            return self.visible_size(stop, cleared, dropped)
        return self.count((0, 0), stop, cleared, dropped)

    # H: thinking

    def keep_thinking(self):
        keep = (edit_of(self.body, THINKING) or {}).get("keep")
        if keep is None:
            return self.default_keep()
        return ALL if keep in ("all", {"type": "all"}) else keep["value"]

    def default_keep(self):
        return ALL if self.model.keeps_thinking else 1  # H4

    def thinking_turns(self, stop):
        """H2: the places of the thinking in each turn up to `stop`, oldest turn first."""
        turns = [[]]
        for place, block in self.blocks.items():
            if place > stop:
                break
            message = self.body["messages"][place[0]]
            if place[1] == 0 and message["role"] == "user" and not all(map(is_result, blocks_of(message))):
                turns.append([])
            if block["type"] in THOUGHTS:
                turns[-1].append(place)
        return turns

    def old_thinking(self, stop, keep):
        """H1, H3: the places of the thinking that is dropped."""
        *earlier, _in_progress = self.thinking_turns(stop)
        dropped, slots_taken = set(), 1
        for turn in reversed(earlier):
            if slots_taken >= keep:
                dropped.update(turn)
            if turn or self.rules.every_turn_takes_a_slot:
                slots_taken += 1
        return dropped

    def dropped_anyway(self, stop):
        """The thinking that neither the model's default nor the edit would keep."""
        return self.old_thinking(stop, max(self.default_keep(), self.keep_thinking()))

    # T: tool results

    def uses(self):
        """T9: every answered call, in the order of the results."""
        calls, uses = {}, []
        for place, block in self.blocks.items():
            if block["type"].endswith("tool_use"):
                calls[block["id"]] = place
            elif is_result(block) and (block["type"] == "tool_result" or self.rules.clears_server_tools):
                call_at = calls[block["tool_use_id"]]
                uses.append(Use(self.blocks[call_at], block, call_at, place))
        return uses

    def clears_input(self, use):
        setting = self.edit.get("clear_tool_inputs")
        return use.call["name"] in setting if isinstance(setting, list) else bool(setting)

    def excluded(self, use):
        return use.call["name"] in (self.edit.get("exclude_tools") or [])  # T6

    def tiny(self, use):
        """T5"""
        if use.result["type"] != "tool_result":
            return False
        content = blocks_of({"content": use.result.get("content") or []})
        if any(block["type"] != "text" for block in content):
            return False
        text = "".join(block["text"] for block in content)
        return 1 <= len(text.encode() if self.rules.tiny_result_unit == "bytes" else text) <= 46

    def countable(self, use):
        return not self.excluded(use) and (self.clears_input(use) or not self.tiny(use))

    def stops(self):
        """T2"""
        stops = {self.end}
        for (m, b), block in self.blocks.items():
            ends_turn = (m, b + 1) not in self.blocks and self.roles[m : m + 2] == ["user", "assistant"]
            if ends_turn or (self.rules.stops == "result" and block["type"] == "tool_result"):
                stops.add((m, b))
        return sorted(stops)

    def hidden(self, use, stop):
        summary = self.summary(stop)
        return use.result_at < (self.start(stop) if summary is None else (summary.end, 0))

    def known_uses(self, stop):
        """The countable uses that clearing knows of at `stop`."""
        uses = [use for use in self.uses() if use.result_at <= stop and self.countable(use)]
        return uses if self.rules.resends_compacted else [use for use in uses if not self.hidden(use, stop)]

    def trigger(self):
        return self.edit.get("trigger") or {"type": "input_tokens", "value": 100_000}

    def level(self, stop, cleared):
        """T3, H6"""
        if self.rules.trigger_level == "unedited":
            cleared = []
        if self.trigger()["type"] == "tool_uses":
            return len([use for use in self.known_uses(stop) if use not in cleared])
        if self.rules.trigger_sees_thinking_cleared:
            return self.measured_size(stop, cleared, self.old_thinking(stop, self.keep_thinking()))
        return self.measured_size(stop, cleared, self.dropped_anyway(stop))

    def fires(self, level):
        return level > self.trigger()["value"]  # T3

    def old(self, live, stop):
        """T4"""
        keep = value_of(self.edit, "keep", 3)
        if keep == 0 and not self.rules.keep_zero_clears_newest:
            keep = 1
        return live[: max(0, len(live) - keep)]

    def freed(self, stop, cleared, more):
        return self.measured_size(stop, cleared, set()) - self.measured_size(stop, cleared + more, set())

    def worth_clearing(self, stop, cleared, old):
        """T7: those of `old` that `clear_at_least` lets go."""
        least = value_of(self.edit, "clear_at_least", None)
        self.savings.append(self.freed(stop, cleared, old))
        if least is None:
            return old
        if self.rules.clear_at_least == "gate":
            return old if self.savings[-1] >= least else []
        going, batch = [], []
        for use in old:
            batch.append(use)
            if self.freed(stop, cleared + going, batch) >= least:
                going, batch = going + batch, []
        return going

    def replay(self):
        """T2: every use cleared at any stop."""
        cleared = []
        for stop in self.stops():
            self.levels.append(self.level(stop, cleared))
            old = self.old([use for use in self.known_uses(stop) if use not in cleared], stop)
            if self.fires(self.levels[-1]) and old:
                cleared = cleared + self.worth_clearing(stop, cleared, old)
        return [use for use in cleared if use in self.known_uses(self.end)]

    # What the server answers

    def warning(self):
        """M2"""
        if self.edit is None:
            return 0
        trigger = self.trigger()["value"]
        near = self.rules.warning_from * trigger <= self.levels[-1] <= trigger
        return self.rules.warning_tokens if near else 0

    def messages(self):
        return self.render(self.start(self.end), self.end, self.cleared, self.dropped)

    def applied_edits(self):
        """T10"""
        entries = []
        if edit_of(self.body, THINKING) and self.dropped:
            turns = [turn for turn in self.thinking_turns(self.end) if self.dropped.intersection(turn)]
            saved = self.count((0, 0), self.end, [], set()) - self.count((0, 0), self.end, [], self.dropped)
            entries.append(
                {"type": THINKING, "cleared_thinking_turns": len(turns), "cleared_input_tokens": saved}
            )
        if self.cleared:
            saved = self.freed(self.end, [], self.cleared)
            entries.append(
                {"type": TOOLS, "cleared_tool_uses": len(self.cleared), "cleared_input_tokens": saved}
            )
        return entries

    def count_tokens(self):
        """N1"""
        reply = {"input_tokens": self.size + (self.warning() if self.rules.count_tokens_warns else 0)}
        if self.body.get("context_management"):
            original = self.visible_size(self.end, [], self.dropped_anyway(self.end))
            reply["context_management"] = {"original_input_tokens": original}
        return reply
