"""Give OpenTelemetry spans the messages that their instrumentation sent apart, as log records."""

from collections import deque
from collections.abc import Iterator

from ctxsim.transcripts.source import Source
from ctxsim.transcripts.spans import Span, SpanId, log_records_in


def with_log_records(source: Source, spans: dict[SpanId, Span]) -> Iterator[Span]:
    """Add each record to its span's events, and yield those that have no span among `spans`.

    OpenLLMetry's records name no span (fixtures/formats/otel-log-records.jsonl), so they go to the one that
    was open at their time. Spans that were open together get none of them.
    """
    wrappers = {span.parent for span in spans.values()}
    timed = (span for span in spans.values() if span.time and span.end and span.id not in wrappers)
    waiting = deque(sorted(timed, key=lambda span: span.time or 0))
    opened: list[Span] = []
    guessed: list[tuple[Span, Span]] = []
    unclear: set[SpanId] = set()
    for record in sorted(log_records_in(source), key=lambda record: record.time or 0):
        if record.parent in spans:
            spans[record.parent].events.extend(record.events)
            continue
        time = record.time or 0
        while waiting and (waiting[0].time or 0) <= time:
            opened.append(waiting.popleft())
        opened = [span for span in opened if time <= (span.end or 0)]
        if not opened or record.parent[1].strip("0x"):  # It names a span that is not here.
            yield record
        elif len(opened) == 1:
            guessed.append((opened[0], record))
        else:
            unclear.update(span.id for span in opened)
    for span, record in guessed:
        if span.id not in unclear:
            span.events.extend(record.events)
    if unclear:
        source.warn(
            None, f"log records that name no span could belong to any of {len(unclear):,} calls at once"
        )
