"""Find OpenTelemetry spans and log records in any envelope: OTLP JSON, Tempo, Jaeger, Zipkin, a list."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ctxsim.transcripts.source import Source
from ctxsim.transcripts.values import as_text, decoded, dig, find, first, logged_time, mapping, objects

_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_START = (
    "startTimeUnixNano",
    "start_time_unix_nano",
    "start_time",
    "startTime",
    "start_timestamp",
    "timestamp",
)
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time")
_LOGGED = (
    *("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano"),
    *("timestamp", "observed_timestamp"),
)
_OF_A_LOG_RECORD = frozenset({*_LOGGED, "severity_number", "severityNumber"} - {"timestamp"})

SpanId = tuple[str, str]  # Of the trace and of the span.


class Span(NamedTuple):
    """Attributes are flat, with dotted names and plain values."""

    line: int
    id: SpanId
    parent: SpanId
    time: float | None
    end: float | None
    failed: bool
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]]


def spans_in(source: Source) -> Iterator[Span]:
    """Yield the spans in file order."""
    for line, value in source.records:
        for raw in find(value, _is_span):
            yield _span(line, raw)


def log_records_in(source: Source) -> Iterator[Span]:
    """Yield each GenAI log record, once, as a span with one event. Its parent is the span that it names."""
    seen = set()
    for line, value in source.records:
        for raw in find(value, _is_log_record):
            record = _span(line, raw)
            name = as_text(first(raw, "eventName", "event_name") or record.attributes.get("event.name"))
            if not name.startswith("gen_ai.") or (spelled := as_text(raw)) in seen:
                continue
            seen.add(spelled)  # An exporter sends a batch again if it gets no answer.
            body = raw.get("body")
            body = _plain(body) if first(body, "kvlistValue", "kvlist_value", "stringValue") else body
            yield record._replace(
                id=(record.id[0], f"record {len(seen)}"),
                parent=record.id if first(raw, *_SPAN_ID) else ("", ""),
                time=next(filter(None, (logged_time(raw.get(key)) for key in _LOGGED)), None),
                events=[(name, record.attributes | mapping(decoded(body)))],
            )


def _is_log_record(value: dict[str, Any]) -> bool:
    return "name" not in value and not _OF_A_LOG_RECORD.isdisjoint(value)


def _is_span(value: dict[str, Any]) -> bool:
    if not isinstance(first(value, "attributes", "tags"), dict | list | str) or _is_log_record(value):
        return False
    identified = first(value, *_SPAN_ID) or dig(value, "context", "span_id")
    return bool(identified or ("name" in value and first(value, *_START)))


def _span(line: int, raw: dict[str, Any]) -> Span:
    attributes = _flat(first(raw, "attributes", "tags"))
    ids = raw | (raw["context"] if isinstance(raw.get("context"), dict) else {})
    trace = as_text(first(ids, "traceId", "trace_id", "traceID"))
    parent = first(raw, "parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanID")
    parent = parent or next((link.get("spanID") for link in objects(raw.get("references"))), None)
    status = first(raw.get("status"), "code", "status_code") or attributes.get("otel.status_code")
    events = []
    for event in objects(first(raw, "events", "span_events", "logs")):
        fields = _flat(first(event, "attributes", "fields"))
        events.append((as_text(first(event, "name", "event_name") or fields.get("event")), fields))
    return Span(
        line,
        (trace, as_text(first(ids, *_SPAN_ID, "id")) or f"unnamed {id(raw)}"),
        (trace, as_text(parent)),
        logged_time(first(raw, *_START)),
        logged_time(first(raw, *_END)),
        status in (2, "ERROR", "STATUS_CODE_ERROR") or attributes.get("error") is True,
        attributes,
        events,
    )


def _flat(attributes: Any, prefix: str = "") -> dict[str, Any]:
    attributes = decoded(attributes)
    if not isinstance(attributes, dict):
        return {as_text(pair.get("key")): _plain(pair.get("value")) for pair in objects(attributes)}
    flat: dict[str, Any] = {}
    for key, value in attributes.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _plain(value: Any) -> Any:
    """Unwrap OTLP's `AnyValue`, in camel or snake case."""
    if not isinstance(value, dict):
        return value
    for key, inner in value.items():
        if key.startswith("array"):
            return [_plain(item) for item in objects(dig(inner, "values"))]
        if key.startswith("kvlist"):
            return _flat(dig(inner, "values"))
        return inner
    return None
