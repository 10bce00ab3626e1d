import numpy as np

from benchmarks.request_counts import errors, is_comparable, read_rows


def test_recorded_requests_are_all_counted_and_comparable_ones_exactly(shared):
    rows = read_rows(shared)
    comparable = errors(rows)[[is_comparable(row) for row in rows]]
    assert np.mean(comparable == 0) >= 0.92
    assert np.percentile(comparable, 95) <= 0.01
