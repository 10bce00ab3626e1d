"""Token counts of texts, blocks and requests, made offline."""

from ctxsim.tokens.blocks import PLACEHOLDER, BlockCounts, count_blocks
from ctxsim.tokens.head import (
    Head,
    HeadTokens,
    compaction_costs,
    count_head,
    head_marks,
    head_tokens,
    memory_tool_tokens,
    tail_tokens,
)
from ctxsim.tokens.request import count_request
from ctxsim.tokens.text import count_text

__all__ = [
    "PLACEHOLDER",
    "BlockCounts",
    "Head",
    "HeadTokens",
    "compaction_costs",
    "count_blocks",
    "count_head",
    "count_request",
    "count_text",
    "head_marks",
    "head_tokens",
    "memory_tool_tokens",
    "tail_tokens",
]
