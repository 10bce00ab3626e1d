"""A check's transcripts under one config, with each request at hand under its place."""

from collections.abc import Iterator, Sequence

from ctxsim.analysis.check.corpus import Transcript
from ctxsim.analysis.check.outcome import Place
from ctxsim.config import Config, WhatIf
from ctxsim.engine import RequestResult, Result
from ctxsim.engine.totals import add_totals


class Replayed:
    """One result for each transcript, by name."""

    def __init__(self, transcripts: Sequence[Transcript], config: Config, what_if: WhatIf) -> None:
        self.config, self.what_if = config, what_if
        self.results = {one.name: Result(one.traces, config, what_if) for one in transcripts}
        self.totals = add_totals(result.totals for result in self.results.values())

    def requests(self, name: str | None = None) -> Iterator[tuple[Place, RequestResult]]:
        """Yield the requests of one transcript, or of all, in order."""
        for transcript in [name] if name else self.results:
            for number, thread in enumerate(self.results[transcript].threads):
                for request in thread.requests:
                    yield Place(transcript, number, request.index), request
