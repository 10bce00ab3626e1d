"""Simulate one config in detail, or sweep many for their totals. Both run the same kernel."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ctxsim.config import Config, WhatIf
from ctxsim.engine.batch import batch_configs
from ctxsim.engine.notes import assumptions_of, warnings_of
from ctxsim.engine.prices import UNITS_PER_USD
from ctxsim.engine.replay import Replay, replay, sum_trace
from ctxsim.engine.rows import ThreadResult, list_requests
from ctxsim.engine.tables import flat_rows, for_data_frame, html_table
from ctxsim.engine.totals import FIELDS, INPUT_COST, Totals, add_sums, no_sums, to_totals
from ctxsim.trace.layout import Floats
from ctxsim.trace.model import Trace


class Result:
    """What one config does to some traces. `threads` has the detail, and is built on first use."""

    def __init__(
        self, traces: Sequence[Trace], config: Config, what_if: WhatIf, *, undo_summaries: bool = True
    ) -> None:
        self.traces, self.config, self.what_if = traces, config, what_if
        batches = batch_configs([config])
        # For each trace, one replay for each of its unbroken contexts.
        self.replays = [
            list(replay(trace, batches, what_if, undo_summaries=undo_summaries)) for trace in traces
        ]
        self.totals = _totals(run for runs in self.replays for run in runs)

    @cached_property
    def threads(self) -> list[ThreadResult]:
        """Each trace's totals and requests."""
        return [
            ThreadResult(
                trace.source, trace.kind, _totals(runs), [r for run in runs for r in list_requests(run)]
            )
            for trace, runs in zip(self.traces, self.replays, strict=True)
        ]

    @property
    def warnings(self) -> list[str]:
        """What was wrong with the input, or could not be simulated as asked."""
        return list(
            dict.fromkeys(note for runs in self.replays for run in runs for note in warnings_of(run.plan))
        )

    @property
    def assumptions(self) -> list[str]:
        """What had to be taken for granted."""
        return list(
            dict.fromkeys(note for runs in self.replays for run in runs for note in assumptions_of(run))
        )

    def rows(self) -> list[dict[str, Any]]:
        """Return one flat dict per request, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        return for_data_frame(row for n, thread in enumerate(self.threads) for row in flat_rows(thread, n))

    def __repr__(self) -> str:
        return f"<Result: {self.totals}>"

    def _repr_html_(self) -> str:
        return html_table([msgspec.structs.asdict(self.totals)])


class Sweep:
    """The totals of many configs: an array for each field of `Totals`. An unpriced cost is NaN."""

    requests: NDArray[np.int64]
    input_tokens: NDArray[np.int64]
    cache_read_input_tokens: NDArray[np.int64]
    cache_creation_input_tokens: NDArray[np.int64]
    output_tokens: NDArray[np.int64]
    peak_input_tokens: NDArray[np.int64]
    cache_breaks: NDArray[np.int64]
    compactions: NDArray[np.int64]
    overflows: NDArray[np.int64]
    input_cost_usd: Floats
    cost_usd: Floats

    def __init__(self, traces: Iterable[Trace], configs: Sequence[Config], what_if: WhatIf) -> None:
        self.configs = configs
        batches = batch_configs(configs)
        self._sums = reduce(
            add_sums, (sum_trace(trace, batches, what_if) for trace in traces), no_sums(len(configs))
        )
        for place, (name, values) in enumerate(zip(FIELDS, self._sums, strict=True)):
            setattr(self, name, values / UNITS_PER_USD if place >= INPUT_COST else values.astype(np.int64))

    def __len__(self) -> int:
        return len(self.configs)

    def totals(self, index: int) -> Totals:
        """Return the totals of one config."""
        return to_totals(self._sums[:, index])

    def rows(self) -> list[dict[str, Any]]:
        """Return one flat dict per config, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        return [self._row(index) for index in range(len(self))]

    def _row(self, index: int) -> dict[str, Any]:
        return {"config": self.configs[index].describe(), **msgspec.structs.asdict(self.totals(index))}

    def __repr__(self) -> str:
        return f"<Sweep of {len(self)} configs>"

    def _repr_html_(self) -> str:
        cheapest = np.argsort(self.cost_usd, kind="stable")[:10].tolist()
        return f"<p>The cheapest of {len(self):,} configs</p>" + html_table([self._row(i) for i in cheapest])


def _totals(runs: Iterable[Replay]) -> Totals:
    return to_totals(reduce(add_sums, (run.sums for run in runs), no_sums(1))[:, 0])
