"""Servers that each get one rule wrong. The live checks must catch every one."""

from functools import partial

from ctxsim.config import Rules
from tests.proof.reference import Prompt, value_of


class FiresAtTheTrigger(Prompt):
    def fires(self, level):
        return level >= self.trigger()["value"]


class ExcludedToolsTakeSlots(Prompt):
    def old(self, live, stop):
        slots = [use for use in self.uses() if use in live or (use.result_at <= stop and self.excluded(use))]
        return [use for use in super().old(slots, stop) if use in live]


class ClearAtLeastIsACap(Prompt):
    def worth_clearing(self, stop, cleared, old):
        most = value_of(self.edit, "clear_at_least", float("inf"))
        return [use for n, use in enumerate(old, 1) if self.freed(stop, cleared, old[:n]) <= most]


class TinyResultsCount(Prompt):
    def tiny(self, use):
        return False


WRONG_SERVERS = {
    ">= for >": FiresAtTheTrigger,
    "excluded tools take a keep slot": ExcludedToolsTakeSlots,
    "clear_at_least is a cap": ClearAtLeastIsACap,
    "the trigger tests the unedited size": partial(Prompt, rules=Rules(trigger_level="unedited")),
    "a placeholder 8 tokens larger": partial(Prompt, rules=Rules(placeholder_extra_tokens=8)),
    "tiny results count": TinyResultsCount,
}
