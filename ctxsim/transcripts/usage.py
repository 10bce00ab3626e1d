"""Turn the usage that a log recorded into `Recorded`, and keep impossible figures out of it.

Readers call `recorded_in` for Anthropic's own shape and `recorded_counts` for any other. Both warn
about usage that cannot be true and return None, so that the request is counted from its text.
"""

from typing import Any

from msgspec.structs import replace

from ctxsim.models import is_claude
from ctxsim.transcripts.model import Recorded, Usage
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import spelled_number

# Twenty passes of a server-tool loop over the largest window. Output is capped far below its limit here.
MAX_INPUT_TOKENS = 20_000_000
MAX_OUTPUT_TOKENS = 2_000_000

_MISS_REASONS = ("tools_changed", "system_changed", "messages_changed")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_OWN_PASSES = ("message", "fallback_message")  # The second ends a reply that a fallback model served.
_NOTHING: dict[str, Any] = {}


class _ImpossibleUsage(ValueError):
    """Its message names the field."""


def parse_recorded(response: dict[str, Any], *, output_complete: bool = True) -> Recorded | None:
    """Read an Anthropic response or assistant message. None if usage is absent, all zero or impossible."""
    try:
        return _parse(response, output_complete)
    except _ImpossibleUsage:
        return None


def recorded_in(
    source: Source, line: int, model: str | None, response: dict[str, Any], *, output_complete: bool = True
) -> Recorded | None:
    """Do as `parse_recorded`, but only for a Claude model, and warn if the usage is impossible."""
    if not is_claude(model):
        return None
    try:
        recorded = _parse(response, output_complete)
    except _ImpossibleUsage as error:
        _warn(source, line, error)
        return None
    if recorded:
        _warn_of_unpriced(source, response["usage"])
    return recorded


def _warn_of_unpriced(source: Source, usage: dict[str, Any]) -> None:
    if usage.get("speed") == "fast":
        source.warn(None, "the price list lacks fast mode, so such requests are billed at standard rates")
    if isinstance(passes := usage.get("iterations"), list) and any(
        isinstance(one, dict) and one.get("type") not in (*_OWN_PASSES, "compaction") for one in passes
    ):
        source.warn(None, "passes by another model, such as an advisor's, are left out of every bill")


def recorded_counts(
    source: Source,
    line: int,
    model: str | None,
    *,
    input: Any,
    output: Any,
    cache_read: Any = None,
    cache_write: Any = None,
    cache_write_1h: Any = None,
    includes_cache: bool,
) -> Recorded | None:
    """Do as `recorded_in` for a framework's own counts. Pass None for those that the log lacks.

    An `input` too small to include a cache figure is taken to leave it out, whatever `includes_cache`
    says: frameworks have changed their minds on this between versions.
    """
    if not is_claude(model):
        return None
    try:
        total = _count(input, "input tokens")
        read, written = _count(cache_read, "cache reads"), _count(cache_write, "cache writes")
        included = next(part for part in (read + written, read, 0) if part <= total)
        usage = Usage(
            total - included if includes_cache else total,
            read,
            written,
            min(written, _count(cache_write_1h, "cache writes")),
            _count(output, "output tokens", MAX_OUTPUT_TOKENS),
        )
    except _ImpossibleUsage as error:
        _warn(source, line, error)
        return None
    if input is None or not usage.prompt:
        return None
    known = cache_read is not None or cache_write is not None
    return Recorded(usage, cache_known=known, output_complete=output is not None)


def _warn(source: Source, line: int, error: _ImpossibleUsage) -> None:
    source.warn(line, f"the recorded usage is impossible ({error}), so the request is counted from its text")


def _parse(response: dict[str, Any], output_complete: bool) -> Recorded | None:
    raw = response.get("usage")
    if raw is None:
        return None
    usage = _one_pass(raw)
    passes, compactions = _iterations(raw.get("iterations"))
    if not (usage.prompt or compactions):
        if usage.output:
            raise _ImpossibleUsage("it has output but no input")
        return None
    thinking = _part(raw, "output_tokens_details").get("thinking_tokens")
    reason = _part(_part(response, "diagnostics"), "cache_miss_reason").get("type")
    searches = _count(_part(raw, "server_tool_use").get("web_search_requests"), "web_search_requests", 1000)
    recorded = Recorded(
        passes[0] if len(passes) > 1 else usage,
        summed=not passes and (searches > 0 or ran_server_tools(response.get("content"))),
        later_passes=passes[1:],
        compactions=compactions,
        cache_known="cache_read_input_tokens" in raw or "cache_creation_input_tokens" in raw,
        output_complete=output_complete and raw.get("output_tokens") is not None,
        thinking_tokens=None if thinking is None else _count(thinking, "thinking_tokens", MAX_OUTPUT_TOKENS),
        web_searches=searches,
        batch=raw.get("service_tier") == "batch",
        us_only=raw.get("inference_geo") == "us",
        miss_reason=reason if reason in _MISS_REASONS else None,
    )
    edits = _part(response, "context_management").get("applied_edits")
    return _with_edits(recorded, edits) if edits and isinstance(edits, list) else recorded


def _one_pass(raw: Any) -> Usage:
    if not isinstance(raw, dict):
        raise _ImpossibleUsage("it is not an object")
    split = _part(raw, "cache_creation")
    hour = _count(split.get("ephemeral_1h_input_tokens"), "ephemeral_1h_input_tokens")
    written = raw.get("cache_creation_input_tokens")
    if written is None:
        written = hour + _count(split.get("ephemeral_5m_input_tokens"), "ephemeral_5m_input_tokens")
    written = _count(written, "cache_creation_input_tokens")
    return Usage(
        _count(raw.get("input_tokens"), "input_tokens"),
        _count(raw.get("cache_read_input_tokens"), "cache_read_input_tokens"),
        written,
        min(hour, written),
        _count(raw.get("output_tokens"), "output_tokens", MAX_OUTPUT_TOKENS),
    )


def _iterations(raw: Any) -> tuple[tuple[Usage, ...], tuple[Usage, ...]]:
    """Return the `message` and the `compaction` passes. An advisor's passes are another model's."""
    if not raw or not isinstance(raw, list):
        return (), ()
    entries = [entry for entry in raw if isinstance(entry, dict)]
    return (
        tuple(_one_pass(entry) for entry in entries if entry.get("type") in _OWN_PASSES),
        tuple(_one_pass(entry) for entry in entries if entry.get("type") == "compaction"),
    )


def _with_edits(recorded: Recorded, edits: list[Any]) -> Recorded:
    fields = ("cleared_tool_uses", "cleared_thinking_turns", "cleared_input_tokens")
    entries = [edit for edit in edits if isinstance(edit, dict)]
    return replace(recorded, **{key: sum(_count(edit.get(key), key) for edit in entries) for key in fields})


def ran_server_tools(content: Any) -> bool:
    """Say whether a reply took several passes, which a plain total adds up."""
    return isinstance(content, list) and any(
        isinstance(block, dict) and block.get("type") in _SERVER_CALLS for block in content
    )


def _part(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    return value if isinstance(value, dict) else _NOTHING


def _count(value: Any, name: str, limit: int = MAX_INPUT_TOKENS) -> int:
    if value is None:
        return 0
    value = spelled_number(value)
    if type(value) in (int, float) and 0 <= value <= limit and value == int(value):
        return int(value)
    raise _ImpossibleUsage(f"{name} is not a whole number from 0 to {limit:,}")
