"""OpenTelemetry spans of model calls, under the GenAI conventions old and new, and their close kin."""

from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.calls import Calls, request_of
from ctxsim.transcripts.logrecords import with_log_records
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.spans import Span, log_records_in, spans_in
from ctxsim.transcripts.stitch import Exchange, stitch
from ctxsim.transcripts.values import as_text, decoded, dig, first, mapping, objects

NAME = "otel"
PRIORITY = 20

_NAMESPACES = ("gen_ai.", "llm.", "ai.")
_OPERATIONS = ("chat", "text_completion", "completion", "generate_content")
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
_USAGE = ("gen_ai.usage.", "llm.usage.", "llm.token_count.", "ai.usage.")
_USAGE_NAMES = {
    "cache_read.input_tokens": "cache_read_input_tokens",
    "cache_creation.input_tokens": "cache_creation_input_tokens",
    "cache_write.input_tokens": "cache_creation_input_tokens",
    "input_tokens.cached": "cache_read_input_tokens",
    "input_tokens.cache_write": "cache_creation_input_tokens",
    "prompt": "prompt_tokens",
    "completion": "completion_tokens",
}


def detect(source: Source) -> bool:
    if any(key.startswith(_NAMESPACES) for span in spans_in(source) for key in span.attributes):
        return True
    return b'"gen_ai.' in source.data and any(log_records_in(source))


def read(source: Source) -> list[Thread]:
    asked = {span.id: span for span in spans_in(source) if _is_model_call(span)}
    strays = list(with_log_records(source, asked)) if b'"gen_ai.' in source.data else []
    whole = {record.id: record for record in strays if _is_model_call(record)}  # One record for one call.
    asked |= whole
    if len(strays) > len(whole):
        source.skip(
            None,
            f"{len(strays) - len(whole):,} log records whose model spans are not in this file. "
            "Join the spans and the logs in one file, as `cat` does",
        )
    requests = {key: request for key, span in asked.items() if (request := _request(span))["messages"]}
    # Where two instrumentations trace one call, the inner span is nearer to what was sent.
    wrappers = {asked[key].parent for key in requests if asked[key].parent != key}
    traced = [asked[key] for key in requests if key not in wrappers and not asked[key].failed]
    covered = requests.keys() | wrappers
    if blank := [
        key for key, span in asked.items() if not (key in covered or span.parent in requests or span.failed)
    ]:
        source.skip(
            None,
            f"{len(blank):,} model spans that hold no messages. Turn on the capture of message "
            "content, raise any limit on the length of attributes, and add any log records to this file",
        )
    calls = Calls(source)
    traced.sort(key=lambda span: span.time or 0)
    return stitch((_exchange(calls, span, requests[span.id]) for span in traced), source)


def _is_model_call(span: Span) -> bool:
    attributes = span.attributes
    if kind := attributes.get("openinference.span.kind"):
        return bool(kind == "LLM")
    if operation := first(attributes, "gen_ai.operation.name", "llm.request.type"):
        return operation in _OPERATIONS
    return "ai.prompt.messages" in attributes or first(attributes, *_MODEL[:2]) is not None


def _request(span: Span) -> dict[str, Any]:
    attributes = _with_details(span)
    given = first(attributes, "gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")
    cut_off = isinstance(given, str) and given.startswith("[{") and decoded(given) is given
    events = [message for name, message in _event_messages(span) if name != "gen_ai.choice"]
    # OpenLLMetry sends the tool definitions as one more message.
    defined = dig(events[-1], "content", "tools") if events else None
    messages = (
        request_of(None if cut_off else given)["messages"]
        or [_message(entry) for entry in _indexed(attributes, "gen_ai.prompt.", "llm.input_messages.")]
        or (events[:-1] if defined else events)
    )
    tools = first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools") or [
        dig(tool, "tool", "json_schema") or tool
        for tool in _indexed(attributes, "llm.request.functions.", "llm.tools.")
    ]
    tools = tools or defined
    system = decoded(attributes.get("gen_ai.system_instructions"))
    return {"model": first(attributes, *_MODEL), "messages": messages, "system": system, "tools": tools}


def _exchange(calls: Calls, span: Span, request: dict[str, Any]) -> Exchange:
    attributes = _with_details(span)
    output = (
        first(attributes, "gen_ai.output.messages", "gen_ai.completion")
        or [
            _message(entry, "assistant")
            for entry in _indexed(attributes, "gen_ai.completion.", "llm.output_messages.")
        ]
        or [message for name, message in _event_messages(span) if name == "gen_ai.choice"]
        or {
            "content": attributes.get("ai.response.text") or "",
            "tool_calls": decoded(attributes.get("ai.response.toolCalls")),
        }
    )
    usage = dict(_counts(attributes))
    response_id = attributes.get("gen_ai.response.id")
    return calls.traced(span.line, request, output, span.time, usage=usage, id=response_id, inclusive=True)


def _with_details(span: Span) -> dict[str, Any]:
    """Return the attributes, with those that some versions of the conventions put in an event."""
    attributes = span.attributes
    for name, fields in span.events:
        if name.startswith(("gen_ai.client.", "gen_ai.content.")):
            attributes = fields | attributes
    return attributes


def _counts(attributes: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for prefix in reversed(_USAGE):
        for key, value in attributes.items():
            name = key.removeprefix(prefix)
            if name != key and name not in ("details.input_tokens", "details.output_tokens"):
                yield _USAGE_NAMES.get(name) or name.rpartition(".")[2], value


def _indexed(attributes: dict[str, Any], *prefixes: str) -> list[dict[str, Any]]:
    """Rebuild the list that attributes such as `gen_ai.prompt.0.tool_calls.1.id` spell out."""
    for prefix in prefixes:
        tree: dict[str, Any] = {}
        for key, value in attributes.items():
            if key.startswith(prefix):
                *path, leaf = key.removeprefix(prefix).split(".", 12)
                node = tree
                for step in path:
                    if not isinstance(node.get(step), dict):
                        node[step] = {}
                    node = node[step]
                node[leaf] = value
        if entries := _listed(tree) or objects(attributes.get(prefix[:-1])):
            return entries
    return []


def _listed(numbered: Any) -> list[dict[str, Any]]:
    if not isinstance(numbered, dict):
        return objects(decoded(numbered))
    numbers = sorted(filter(str.isdecimal, numbered), key=lambda digits: (len(digits), digits))
    return objects([numbered[number] for number in numbers])


def _message(entry: dict[str, Any], role: str = "user") -> dict[str, Any]:
    """Make a chat message of an indexed entry or an event. OpenInference wraps each level once more."""
    if inner := mapping(entry.get("message")):
        entry = {"tool_calls": entry.get("tool_calls")} | inner  # OpenLLMetry puts them beside it.
    content = first(entry, "content", "message")
    parts = decoded(content)
    if parts and isinstance(parts, list) and all(map(_is_part, parts)):
        content = parts
    # OpenInference marks the place of each call among the contents, and lists the calls apart as well.
    listed = (part.get("message_content") for part in _listed(entry.get("contents")))
    content = content or [part for part in listed if part != {"type": "tool_use"}]
    calls = [call.get("tool_call") or call for call in _listed(entry.get("tool_calls"))]
    role = entry.get("role") or role
    if role == "thinking":  # OpenLLMetry lists it as a completion of its own.
        role, content = "assistant", [{"type": "reasoning", "text": content}]
    call_id = first(entry, "tool_call_id", "id")
    return {"role": role, "content": content, "tool_calls": calls, "tool_call_id": call_id}


def _is_part(value: Any) -> bool:
    return (
        first(
            value,
            "type",
            "text",
            "toolUse",
            "toolResult",
            "reasoningContent",
            "cachePoint",
            "image",
            "document",
        )
        is not None
    )


def _event_messages(span: Span) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the messages of the convention that had an event for each, such as `gen_ai.user.message`."""
    inline = objects(decoded(span.attributes.get("events")))  # Where Logfire keeps them.
    for name, fields in [*span.events, *((as_text(event.get("event.name")), event) for event in inline)]:
        if name == "gen_ai.choice":
            yield name, _message(fields, "assistant")
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            yield name, _message(fields, name.split(".")[1])
