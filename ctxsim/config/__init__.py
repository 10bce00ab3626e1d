"""What a user asks to simulate: the API's config, the what-ifs and the rule settings."""

from ctxsim.config.rules import DEFAULT_RULES, Rules, read_rules
from ctxsim.config.scenario import AS_IS, Cache, WhatIf, parse_what_if
from ctxsim.config.schema import OFF, ClearThinking, ClearToolUses, Compact, Config, Count
from ctxsim.config.sources import config_from_flags, parse_amount, parse_config, read_config

__all__ = [
    "AS_IS",
    "DEFAULT_RULES",
    "OFF",
    "Cache",
    "ClearThinking",
    "ClearToolUses",
    "Compact",
    "Config",
    "Count",
    "Rules",
    "WhatIf",
    "config_from_flags",
    "parse_amount",
    "parse_config",
    "parse_what_if",
    "read_config",
    "read_rules",
]
