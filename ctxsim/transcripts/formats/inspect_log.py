"""Inspect's eval logs, as one `.json` document or an `.eval` archive. Each model event is a request."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from ctxsim.transcripts.calls import Calls
from ctxsim.transcripts.chat import turns_of
from ctxsim.transcripts.histories import thread_of_turns
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.stitch import Exchange, stitch
from ctxsim.transcripts.values import dig, logged_time, mapping, objects

NAME = "inspect"
PRIORITY = 10

_ATTACHMENT = "attachment://"


def detect(source: Source) -> bool:
    if source.is_zip:
        return any(_is_header(value) or _is_sample(value) for _, value in source.members())
    return any(_is_header(entry) or _is_sample(entry) for entry in source.head())


def read(source: Source) -> list[Thread]:
    documents = (value for _, value in (source.members() if source.is_zip else source.entries))
    threads: list[Thread] = []
    model = None
    for document in documents:
        model = dig(document, "eval", "model") or model
        for sample in [document] if _is_sample(document) else objects(dig(document, "samples")):
            threads += _threads(source, sample, model)
    return threads


def _is_header(value: Any) -> bool:
    return dig(value, "eval", "task") is not None and "version" in value


def _is_sample(value: Any) -> bool:
    return isinstance(value, dict) and {"epoch", "messages", "target"} <= value.keys()


def _threads(source: Source, sample: dict[str, Any], model: Any) -> list[Thread]:
    transcript = mapping(sample.get("transcript"))  # Where the first versions keep events and attachments.
    attachments = mapping(sample.get("attachments") or transcript.get("content"))
    events = list(_flattened(sample.get("events") or transcript.get("events")))
    if not any(event.get("event") == "model" for event in events):
        messages = objects(_resolved(sample.get("messages"), attachments))
        return [thread_of_turns(source, turns_of(source, ((0, raw) for raw in messages)), {"model": model})]
    pools = mapping(_resolved(sample.get("events_data"), attachments))
    solving = list(takewhile(lambda event: event.get("type") not in ("scorer", "scorers"), events))
    threads = stitch(_exchanges(source, solving, attachments, pools), source)
    for thread in stitch(_exchanges(source, events[len(solving) :], attachments, pools), source):
        source.assume("The calls of Inspect's model graders are counted too, each as a sub-agent.")
        thread.kind = "subagent"
        threads.append(thread)
    return threads


def _flattened(events: Any) -> Iterator[dict[str, Any]]:
    """Older logs nest a tool's or subtask's events inside its own."""
    for event in objects(events):
        yield event
        yield from _flattened(event.get("events"))


def _exchanges(
    source: Source, events: list[dict[str, Any]], attachments: dict[str, Any], pools: dict[str, Any]
) -> Iterator[Exchange]:
    sampled = [event for event in events if _was_sampled(event)]
    # Inspect may keep only the first few raw calls, and a thread cannot be stitched from both forms.
    raw = all(dig(event, "call", "response", "type") == "message" for event in sampled)
    calls = Calls(source)
    for event in sampled:
        time = logged_time(event.get("timestamp"))
        if raw:
            call = _resolved(event["call"], attachments)
            request = mapping(call.get("request"))
            request = request | mapping(request.get("extra_body"))
            request["messages"] = _pooled(call.get("call_refs"), pools.get("calls")) or request.get(
                "messages"
            )
            request.pop("extra_headers", None)  # It holds an id that is new for each call.
            yield Exchange({"model": event.get("model")} | request, call["response"], time)
        else:
            given, tools, output = (
                _resolved(event.get(key), attachments) for key in ("input", "tools", "output")
            )
            messages = _pooled(event.get("input_refs"), pools.get("messages")) or given
            yield calls.traced(
                0, {"model": event.get("model"), "messages": messages, "tools": tools}, output, time
            )


def _was_sampled(event: dict[str, Any]) -> bool:
    """Rule out failed and unfinished calls, and those that Inspect answered from its own cache."""
    unbilled = event.get("error") or event.get("pending") or event.get("cache") == "read"
    return event.get("event") == "model" and not unbilled


def _pooled(ranges: Any, pool: Any) -> list[Any]:
    """Expand the ranges by which recent logs refer to the messages of a sample."""
    return [message for start, end in ranges or () for message in pool[start:end]]


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """Put back the long strings that the log stores once."""
    if isinstance(value, str):
        return (
            attachments.get(value.removeprefix(_ATTACHMENT), value)
            if value.startswith(_ATTACHMENT)
            else value
        )
    if attachments and isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if attachments and isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value
