"""Turn a thread of messages into a trace. This is the last step that looks at text."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any

from ctxsim.config import OFF, Config
from ctxsim.config.sources import as_sent
from ctxsim.config.validate import validate
from ctxsim.errors import TranscriptError
from ctxsim.models import Family, get_model
from ctxsim.tokens import count_blocks, count_head
from ctxsim.trace.blocks import describe_blocks
from ctxsim.trace.model import Call, Counts, Setup, Trace
from ctxsim.transcripts.marks import takes_a_mark
from ctxsim.transcripts.model import Message, Request, Thread, Ttl

Body = dict[str, Any]
Known = dict[Family, dict[str, int]]  # The counts of texts that other threads have had.


def build_trace(thread: Thread, known: Known | None = None) -> Trace:
    """Describe `thread` in numbers, counted for the models that it ran on."""
    blocks, tools = describe_blocks(thread.messages)
    message_blocks = [len(message["content"]) for message in thread.messages]
    offsets = [0, *accumulate(message_blocks)]
    bodies = {id(request.body): as_sent(request.body or {}) for request in thread.requests}
    setup_of = {key: index for index, key in enumerate(bodies)}
    began = next((request.time for request in thread.requests if request.time is not None), 0.0)
    calls = [
        Call(
            request.end,
            request.start,
            request.id,
            request.model,
            None if request.time is None else round(request.time - began, 3),
            request.recorded,
            setup_of[id(request.body)],
            request.whole,
            _marks(request, thread.messages, offsets),
            request.client_cleared,
            request.billed,
        )
        for request in thread.requests
    ]
    families = {get_model(model).family for model in {call.model for call in calls}}
    numbers: dict[str, int] = {}
    count = partial(_count, thread.messages, list(bodies.values()))
    known = {} if known is None else known
    return Trace(
        thread.source,
        thread.kind,
        thread.starts_midway,
        "".join(message["role"][0] for message in thread.messages),
        message_blocks,
        blocks,
        tools,
        [_setup(body, numbers) for body in bodies.values()],
        calls,
        counts={family: count(family, known.setdefault(family, {})) for family in families},
        recount=count,
    )


def _count(
    messages: list[Message], bodies: list[Body], family: Family, known: dict[str, int] | None = None
) -> Counts:
    tools = bodies[-1].get("tools") if bodies else None
    counted = count_blocks(messages, family, tools or (), known)
    guessed = [index for index, is_guess in enumerate(counted.guessed) if is_guess]
    return Counts(counted.tokens, counted.clearable, guessed, [count_head(body, family) for body in bodies])


def _marks(request: Request, messages: list[Message], offsets: list[int]) -> tuple[tuple[int, Ttl], ...]:
    marks = {offsets[mark.message] + mark.block + 1: mark.ttl for mark in request.breakpoints}
    if request.body and isinstance(automatic := request.body.get("cache_control"), dict):
        # Cache rule 3: a top-level mark goes on the last block that can carry one.
        eligible = (
            offsets[index] + place + 1
            for index in range(request.end - 1, request.start - 1, -1)
            for place, block in reversed(list(enumerate(messages[index]["content"])))
            if takes_a_mark(block)
        )
        if position := next(eligible, None):
            marks.setdefault(position, "1h" if automatic.get("ttl") == "1h" else "5m")
    return tuple(sorted(marks.items()))


def _setup(body: Body, numbers: dict[str, int]) -> Setup:
    """Number the prefixes of `body` that the cache keys on, so that a change shows without the text."""

    def extend(prefix: int, part: Any) -> int:
        return numbers.setdefault(json.dumps([prefix, part], default=str), len(numbers))

    prefix, marked = -1, []
    for tier in ("tools", "system"):
        parts = body.get(tier) or []
        for part in [{"type": "text", "text": parts}] if not isinstance(parts, list) else parts:
            fields = part if isinstance(part, dict) else {"": part}
            content = [(key, fields[key]) for key in sorted(fields) if key != "cache_control"]
            prefix = extend(prefix, [pair for pair in content if pair[1] is not None])
            if fields.get("cache_control"):
                marked.append(prefix)
        prefix = extend(prefix, body.get("speed"))
    output = body.get("output_config")
    effort = output.get("effort") if isinstance(output, dict) else None
    settings = [body.get("tool_choice") or {"type": "auto"}, body.get("thinking"), effort or "high"]
    return Setup(extend(prefix, settings), tuple(marked), _recorded_config(body))


def _recorded_config(body: Body) -> Config:
    """The valid part of a request's config. `config_faults` has the rest."""
    return validate(body["context_management"])[0].without_text() if body.get("context_management") else OFF


def config_faults(thread: Thread) -> Iterator[str]:
    """Refuse a malformed config, unless a server answered it: then yield a warning for each fault."""
    bodies = {id(request.body): as_sent(request.body) for request in thread.requests if request.body}
    configs = (body["context_management"] for body in bodies.values() if body.get("context_management"))
    for problem in (problem for config in configs for problem in validate(config)[1]):
        place = f"{thread.source}: context_management.{problem.path}"
        if not any(request.recorded for request in thread.requests):
            raise TranscriptError(place, problem.cause, problem.fix)
        yield f"{place}: {problem.cause}, so the log's own config is replayed without it"
