"""Smaller versions of a request, boldest first.

Each try costs calls to the server, and Hypothesis's own shrinker takes hundreds where this takes dozens.
"""

import json

from tests.proof.reference import TOOLS, Prompt, edit_of
from tests.proof.strategies import amount, configured


def complexity(body):
    text = json.dumps(body)
    return len(text), text


def without(fields, key):
    return {name: value for name, value in fields.items() if name != key}


def shorter(body):
    """Leave out one turn, or one call with its result, or one other block."""
    messages = body["messages"]
    for m in reversed(range(1, len(messages), 2)):
        yield {**body, "messages": messages[:m] + messages[m + 2 :]}
    for m in range(1, len(messages), 2):
        for gone in messages[m]["content"]:
            turn = [
                {**message, "content": [block for block in message["content"] if not belongs_to(block, gone)]}
                for message in messages[m : m + 2]
            ]
            if "tool_use_id" not in gone and all(message["content"] for message in turn):
                yield {**body, "messages": messages[:m] + turn + messages[m + 2 :]}


def belongs_to(block, other):
    return block is other or ("id" in other and block.get("tool_use_id") == other["id"])


def with_edit(body, changed):
    edits = body["context_management"]["edits"]
    return configured(body, *(changed if edit["type"] == TOOLS else edit for edit in edits))


def retuned(body):
    """A shorter request has its edges elsewhere: put the trigger on each of them."""
    edit = edit_of(body, TOOLS)
    unit = edit["trigger"]["type"]
    for level in Prompt(with_edit(body, edit | {"trigger": amount(unit, 10**6)})).levels[1:]:
        yield with_edit(body, edit | {"trigger": amount(unit, max(level, 1))})


def smaller(body):
    yield without(body, "system")
    edit = edit_of(body, TOOLS)
    if edit:
        yield with_edit(body, edit | {"trigger": amount("input_tokens", 1)})
        yield from (with_edit(body, edit | {"keep": amount("tool_uses", keep)}) for keep in (0, 1))
        yield from (
            with_edit(body, without(edit, key)) for key in edit if key not in ("type", "trigger", "keep")
        )
    yield from shorter(body)
    if edit:
        for candidate in (without(body, "system"), *shorter(body)):
            yield from retuned(candidate)


def shrink(body, fails):
    """Go on to the first smaller request that `fails`, until there is none."""
    while body:
        limit = complexity(body)
        body = next((one for one in smaller(body) if complexity(one) < limit and fails(one)), None)
