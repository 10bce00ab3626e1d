"""Read usage under the names that frameworks give it, knowing whose input count includes the cache."""

from typing import Any

from msgspec.structs import replace

from ctxsim.transcripts.messages import Block
from ctxsim.transcripts.model import Recorded
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.usage import ran_server_tools, recorded_counts, recorded_in
from ctxsim.transcripts.values import first, spelled_number

_INPUT = ("prompt_tokens", "promptTokens", "input_tokens", "request_tokens", "inputTokens", "input")
_OUTPUT = (
    "completion_tokens",
    "completionTokens",
    "output_tokens",
    "response_tokens",
    "outputTokens",
    "output",
)
_TOTAL = ("total_tokens", "totalTokens", "total")
_READ = (
    *("cache_read_input_tokens", "cache_read_tokens", "cached_tokens", "cache_read", "input_cache_read"),
    *("input_tokens_cache_read", "input_cached_tokens", "cacheReadInputTokens", "cachedInputTokens"),
    *("cached_input_tokens", "cacheReadTokens"),
)
_WRITE = (
    *("cache_creation_input_tokens", "cache_write_tokens", "cache_creation_tokens", "cache_creation"),
    *("input_cache_creation", "input_tokens_cache_write", "cache_write_input_tokens", "cache_write"),
    *("cacheWriteInputTokens", "cacheCreationInputTokens", "cacheWriteTokens"),
)
_WRITE_5M = ("ephemeral_5m_input_tokens", "input_ephemeral_5m_input_tokens", "input_cache_creation_5m")
_WRITE_1H = ("ephemeral_1h_input_tokens", "input_ephemeral_1h_input_tokens", "input_cache_creation_1h")
# Fields that show an input count with the cache in it: OpenAI and LiteLLM, LangChain, pydantic-ai, Codex,
# the Vercel AI SDK.
_INCLUSIVE = {
    *("prompt_tokens", "input_tokens_details", "input_token_details", "cache_read_tokens", "request_tokens"),
    *("cached_input_tokens", "inputTokenDetails"),
}
_NOT_ANTHROPIC = {*_INCLUSIVE, *_TOTAL, "input_tokens_cache_read", "input_tokens_cache_write"}


def recorded_any(
    source: Source, line: int, model: str | None, usage: Any, reply: list[Block], *, inclusive: bool = False
) -> Recorded | None:
    """Read one reply's usage. `inclusive` is for a format whose input count has the cache in it."""
    if usage is None:
        return None
    if not isinstance(usage, dict) or not (inclusive or is_foreign_usage(usage)):
        return recorded_in(source, line, model, {"usage": usage, "content": reply})
    counts = _leaves(usage)
    given, output = first(counts, *_INPUT), first(counts, *_OUTPUT)
    read, hour = first(counts, *_READ), first(counts, *_WRITE_1H)
    written = first(counts, *_WRITE)
    if not written:  # LangChain zeroes it when it gives the split by TTL.
        written = _sum(first(counts, *_WRITE_5M), hour) or written
    inclusive = inclusive or not _INCLUSIVE.isdisjoint(usage)
    if total := first(counts, *_TOTAL):  # Where there is a total, it settles the matter.
        inclusive = total == _sum(given, output) or (
            inclusive and total != _sum(given, output, read, written)
        )
    recorded = recorded_counts(
        source,
        line,
        model,
        input=given,
        output=output,
        cache_read=read,
        cache_write=written,
        cache_write_1h=hour,
        includes_cache=inclusive,
    )
    return replace(recorded, summed=True) if recorded and ran_server_tools(reply) else recorded


def is_foreign_usage(usage: dict[str, Any]) -> bool:
    """Say whether `usage` is in some other shape than Anthropic's."""
    return "input_tokens" not in usage or not _NOT_ANTHROPIC.isdisjoint(usage)


def _leaves(usage: dict[str, Any]) -> dict[str, Any]:
    """Flatten nested details. Of two fields with one name, the outer counts."""
    leaves: dict[str, Any] = {}
    for value in usage.values():
        if isinstance(value, dict):
            leaves |= _leaves(value)
    own = ((key, value) for key, value in usage.items() if not isinstance(value, dict | None))
    return leaves | {key: spelled_number(value) for key, value in own}


def _sum(*counts: Any) -> int:
    return sum(count for count in counts if isinstance(count, int))
