"""Count a whole request as it stands. Editing and its costs belong to `ctxsim.requests`."""

from collections.abc import Mapping
from typing import Any

from ctxsim.models import get_model
from ctxsim.tokens.blocks import count_blocks
from ctxsim.tokens.head import count_head, head_tokens
from ctxsim.tokens.shapes import as_list, as_text


def count_request(body: Mapping[str, Any], model: str | None = None) -> int:
    """Count the head and every block, on `model` or else on the body's own."""
    facts = get_model(model or as_text(body.get("model")))
    blocks = count_blocks(as_list(body.get("messages")), facts.family, as_list(body.get("tools")))
    return sum(head_tokens(count_head(body, facts.family), facts)) + sum(blocks.tokens)
