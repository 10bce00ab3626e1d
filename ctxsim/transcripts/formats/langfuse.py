"""Langfuse's exports and API replies. Each observation of type GENERATION is a request."""

from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.calls import Calls, request_of
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.stitch import Exchange, stitch
from ctxsim.transcripts.values import as_text, decoded, dig, find, first, logged_time, mapping

NAME = "langfuse"
PRIORITY = 20


def detect(source: Source) -> bool:
    return any(_observations(source))


def read(source: Source) -> list[Thread]:
    found = {as_text(one.get("id")) or id(one): (line, one) for line, one in _observations(source)}
    generations = [
        (line, one)
        for line, one in found.values()
        if one["type"] in ("GENERATION", "generation") and one.get("level") != "ERROR"
    ]
    # A framework's generation around the SDK's own is the same call. The inner one may have no content.
    filled = {as_text(one.get("id")): _parent(one) for _, one in generations if one["input"]}
    wrappers = set(filled.values())
    generations = [
        (line, one)
        for line, one in generations
        if as_text(one.get("id")) not in wrappers and (one["input"] or _parent(one) not in filled)
    ]
    generations.sort(key=lambda pair: _time(pair[1]) or 0)
    return stitch(_exchanges(source, generations), source)


def _observations(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    return ((line, one) for line, value in source.records for one in find(value, _is_observation))


def _is_observation(value: dict[str, Any]) -> bool:
    kind = value.get("type") in ("GENERATION", "generation", "SPAN", "CHAIN", "AGENT", "TOOL")
    return kind and first(value, "traceId", "trace_id") is not None and "input" in value


def _parent(observation: dict[str, Any]) -> str | None:
    return as_text(first(observation, "parentObservationId", "parent_observation_id")) or None


def _time(observation: dict[str, Any]) -> float | None:
    return logged_time(first(observation, "startTime", "start_time"))


def _exchanges(source: Source, generations: list[tuple[int, dict[str, Any]]]) -> Iterator[Exchange]:
    calls = Calls(source)
    for line, one in generations:
        request = mapping(decoded(first(one, "modelParameters", "model_parameters"))) | request_of(
            one["input"]
        )
        if not request["messages"]:
            source.skip(line, "a generation whose input was not recorded")
            continue
        # The LangChain handler lists tool definitions as messages.
        definitions = [message["content"] for message in request["messages"] if _is_definition(message)]
        request["messages"] = [message for message in request["messages"] if not _is_definition(message)]
        request["tools"] = definitions or request.get("tools")
        request["model"] = first(one, "model", "providedModelName", "provided_model_name") or request.get(
            "model"
        )
        usage = decoded(first(one, "usageDetails", "usage_details")) or one.get("usage")
        yield calls.traced(line, request, one.get("output"), _time(one), usage=usage)


def _is_definition(message: Any) -> bool:
    content = dig(message, "content")
    is_tool = dig(message, "role") == "tool" and not message.get("tool_call_id")
    return is_tool and first(content, "function", "input_schema", "name") is not None
