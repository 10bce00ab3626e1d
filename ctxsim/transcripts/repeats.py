"""Settle what a response id means when one file has it twice: a copy, or an id that was used again."""

from ctxsim.transcripts.model import Request, Thread
from ctxsim.transcripts.source import Source


def bill_copies_once(source: Source, threads: list[Thread]) -> None:
    """Stop billing exact copies. Mocks and gateways reuse ids, so other repeats only get a warning."""
    first: dict[str, tuple[Thread, Request]] = {}
    reused: list[str] = []
    for thread in threads:
        for request in thread.requests:
            if not (request.billed and request.id):
                continue
            if request.id not in first:
                first[request.id] = (thread, request)
            elif _marks(*first[request.id]) == _marks(thread, request):
                request.billed = False
            else:
                reused.append(request.id)
    if reused:
        source.warn(
            None,
            f"requests that differ from an earlier one with the same id, such as {reused[0][:80]!r}, "
            f"are all counted ({len(reused):,} of them)",
        )


def _marks(thread: Thread, request: Request) -> tuple[object, ...]:
    last_exchange = thread.messages[max(request.end - 1, 0) : request.end + 1]
    return request.model, request.time, request.recorded, request.end - request.start, last_exchange
