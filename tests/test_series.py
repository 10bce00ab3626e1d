"""Runs in which the real server cleared or compacted, replayed request by request."""

import pytest

from tests.series import read_series, replay_series

# Cleared sizes are the server's own estimates (T11), and a placeholder's size is known to 5 tokens (T12).
TOLERANCES = {
    "cleared_tool_uses": {"abs": 0},
    "summary_tokens": {"abs": 0},
    "input_tokens": {"rel": 0.001},
    "cache_read_input_tokens": {"abs": 0},
    "cache_creation_input_tokens": {"abs": 0},
    "cleared_input_tokens": {"rel": 0.09},
}


def test_every_recorded_series_is_reproduced(shared):
    every = read_series(shared)
    assert every
    for series in every:
        for key, predicted in replay_series(series).items():
            assert predicted == pytest.approx(series["recorded"][key], **TOLERANCES[key]), (
                series["name"],
                key,
            )


def test_the_rival_trigger_reading_fails_the_series_that_tell_the_two_apart(shared):
    failing = [
        series["name"]
        for series in read_series(shared)
        if replay_series(series, trigger_level="unedited")["cleared_tool_uses"]
        != series["recorded"]["cleared_tool_uses"]
    ]
    assert failing == ["officina-tool-uses-trigger", "cookbook-all-three"]
