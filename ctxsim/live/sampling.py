"""Choose which of a transcript's requests to send to `count_tokens`, say so, and then send them."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ctxsim.config import Config, Rules, parse_config
from ctxsim.live.comparison import Comparison, compare
from ctxsim.live.counter import Counter, LiveError, thinking_on
from ctxsim.models import DEFAULT_MODEL, get_model, is_claude
from ctxsim.transcripts.marks import unmarked
from ctxsim.transcripts.model import UNSEEN, Request, Thread

DEFAULT_SAMPLE = 20


class Planned(msgspec.Struct, frozen=True):
    """A request that will be sent: `index` is its place among the requests of `threads[thread]`."""

    source: str
    thread: int
    index: int
    body: dict[str, Any]


class Checked(msgspec.Struct, frozen=True):
    """What came of one planned request: a comparison, or the server's reason for refusing it."""

    planned: Planned
    comparison: Comparison | None = None
    refusal: str | None = None

    @property
    def agrees(self) -> bool:
        """Whether it was counted, and as predicted."""
        return self.comparison is not None and not self.comparison.problems


class Plan(msgspec.Struct, frozen=True):
    """The requests to send, out of `available`. Making a plan sends nothing."""

    requests: list[Planned]
    available: int

    @property
    def calls(self) -> int:
        """The most calls that it takes, which is the budget that it needs."""
        return sum(2 if planned.body.get("context_management") else 1 for planned in self.requests)

    def describe(self, host: str) -> str:
        """Say what will leave the machine, and for where."""
        megabytes = sum(len(repr(planned.body)) for planned in self.requests) / 1e6
        files = len({planned.source for planned in self.requests})
        return (
            f"Sending {len(self.requests)} of {self.available} requests from {files} "
            f"file{'s' * (files != 1)} to count_tokens at {host}, in at most {self.calls} calls. "
            "They hold the transcripts' full text "
            f"(about {megabytes:.1f} MB): prompts, tool calls and results. The endpoint is not billed."
        )

    def run(self, counter: Counter, rules: Rules | None = None) -> Iterator[Checked]:
        """Send each request. A `LiveError` that is not about one request ends the run."""
        for planned in self.requests:
            try:
                yield Checked(planned, compare(counter, planned.body, rules))
            except LiveError as error:
                if error.outcome != "rejected":
                    raise
                yield Checked(planned, refusal=error.cause)


def plan(
    threads: Sequence[Thread],
    config: Config | None = None,
    model: str | None = None,
    sample: int = DEFAULT_SAMPLE,
) -> Plan:
    """Pick `sample` requests, evenly spaced up to the last, under `config` or else their own."""
    places = [
        (t, index)
        for t, thread in enumerate(threads)
        for index, request in enumerate(thread.requests)
        if request.billed and request.end > request.start
    ]
    count = min(sample, len(places))
    chosen = [places[(step + 1) * len(places) // count - 1] for step in range(count)]
    requests = [
        Planned(threads[t].source, t, index, _body(threads[t], threads[t].requests[index], config, model))
        for t, index in chosen
    ]
    return Plan(requests, len(places))


def _body(thread: Thread, request: Request, config: Config | None, model: str | None) -> dict[str, Any]:
    """Rebuild a request from what the log shows of it. Both sides count this, so nothing unseen matters."""
    body = dict(request.body or {})
    body["model"] = model or _api_name(request.model)
    messages = (
        {
            "role": message["role"],
            "content": [unmarked(b) for b in message["content"] if b["type"] != UNSEEN],
        }
        for message in thread.messages[request.start : request.end]
    )
    body["messages"] = [message for message in messages if message["content"]]
    if config is not None:
        own = parse_config(body.get("context_management"))
        compact = own.compact or config.compact  # V7: its compaction blocks need the edit.
        config = msgspec.structs.replace(
            config, compact=compact if get_model(body["model"]).compacts else None
        )
        body["context_management"] = config.to_api()
        if config.thinking and not body.get("thinking"):  # V2: most logs do not show this setting.
            body["thinking"] = thinking_on(body["model"])
    return body


def _api_name(logged: str | None) -> str:
    """Turn a gateway's spelling into the API's, and another vendor's model into the default."""
    if not logged or not is_claude(logged):
        return DEFAULT_MODEL
    return (
        logged if logged.startswith("claude-") and logged.replace("-", "").isalnum() else get_model(logged).id
    )
