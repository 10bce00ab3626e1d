"""The server's rules that are inferred or unknown, each as one setting with the best evidence as default.

A calibration file, written by `ctxsim verify --live`, holds measured values for them.
Rule ids are those of docs/accuracy.md.
"""

import os
from typing import Annotated, Any, Literal

import msgspec

from ctxsim.errors import ConfigError
from ctxsim.files import StrPath, read_settings

CALIBRATION_FORMAT = "ctxsim-calibration"
CALIBRATION_VERSION = 1

Tokens = Annotated[int, msgspec.Meta(ge=0, le=100_000)]


class Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How to read each rule that the evidence leaves open."""

    # T3, Q1: the trigger tests the prompt as edited so far, or the history as the client sends it.
    trigger_level: Literal["edited", "unedited"] = "edited"
    # T2, Q2: the trigger is tested after each user message, or after each tool result.
    stops: Literal["message", "result"] = "message"
    # T7, Q3: `clear_at_least` gates a whole pass, or results go in batches of that size.
    clear_at_least: Literal["gate", "batches"] = "gate"
    # T5, Q4: the unit in which a result of 1 to 46 is too small to count.
    tiny_result_unit: Literal["bytes", "characters"] = "bytes"
    # T4, Q5: `keep` 0 clears even the newest result.
    keep_zero_clears_newest: bool = True
    # T12, Q5: tokens that the server's placeholder takes beyond ctxsim's own.
    placeholder_extra_tokens: Annotated[int, msgspec.Meta(ge=-20, le=1000)] = 0
    # T8, Q6: tokens that a cleared input takes beyond `{}`.
    cleared_input_extra_tokens: Annotated[int, msgspec.Meta(ge=-20, le=1000)] = 0
    # T14, Q7: results of server tools are cleared like any other.
    clears_server_tools: bool = True
    # M2, Q8: the warning's size, the share of the trigger from which it is sent, and whether
    # `count_tokens` includes it. It was seen at 99% of a trigger and not at 84%.
    warning_tokens: Tokens = 78
    warning_from: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.9
    count_tokens_warns: bool = False
    # H3, Q10: an earlier turn without thinking takes one of the `keep` slots.
    every_turn_takes_a_slot: bool = False
    # H6, Q11: the tool trigger sees the size after old thinking is dropped.
    trigger_sees_thinking_cleared: bool = True
    # C7, Q12: the client goes on sending compacted messages, and clearing goes on measuring them.
    resends_compacted: bool = True
    # C1, Q14: a prompt of exactly the trigger is compacted.
    compacts_at_trigger: bool = False

    def rival(self, *settings: str) -> Rules:
        """Return these rules with each of `settings` read the other way."""
        readings = {name: getattr(self, name) for name in settings}
        others = {name: _OTHER_READING.get(now, not now) for name, now in readings.items()}
        return msgspec.structs.replace(self, **others)


_OTHER_READING = {"edited": "unedited", "unedited": "edited", "message": "result", "result": "message"}
DEFAULT_RULES = Rules()


def read_rules(source: Rules | dict[str, Any] | StrPath | None) -> Rules:
    """Return the settings in a calibration file or a dict. None gives the defaults."""
    if source is None or isinstance(source, Rules):
        return source or DEFAULT_RULES
    place, settings = "rules", source
    if isinstance(source, str | os.PathLike):
        place, stored = str(source), read_settings(source)
        if not isinstance(stored, dict) or stored.get("format") != CALIBRATION_FORMAT:
            raise ConfigError(place, "this is not a calibration file", "`ctxsim verify --live` writes one.")
        if stored.get("version") != CALIBRATION_VERSION:
            cause = f"calibration version {stored.get('version')!r} is not one that this ctxsim reads"
            raise ConfigError(place, f"{cause} (it reads version {CALIBRATION_VERSION})", "Upgrade ctxsim.")
        settings = stored.get("rules", {})
    try:
        return msgspec.convert(settings, Rules)
    except msgspec.ValidationError as error:
        raise ConfigError(place, str(error), "docs/accuracy.md lists the settings.") from None
