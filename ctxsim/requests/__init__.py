"""The engine's decisions put back on one request: `count_tokens` and `apply`."""

from ctxsim.requests.count import TokenCount, count_tokens
from ctxsim.requests.edit import Edited, apply

__all__ = ["Edited", "TokenCount", "apply", "count_tokens"]
