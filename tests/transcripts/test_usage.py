import re

import pytest

from ctxsim.transcripts import Source, read_source
from ctxsim.transcripts.counts import recorded_any
from ctxsim.transcripts.model import Usage
from ctxsim.transcripts.usage import parse_recorded, recorded_in
from tests.transcripts.tides import MODEL, response


def counts(given, output, **more):
    return {"input_tokens": given, "output_tokens": output, **more}


def test_iterations_are_kept_apart_and_an_advisor_is_left_out():
    passes = [
        counts(100, 9, type="compaction", cache_creation_input_tokens=50_000),
        counts(200, 5, type="message"),
        counts(999, 9, type="advisor_message"),
        counts(300, 6, type="message"),
    ]
    recorded = parse_recorded({"usage": counts(500, 11, iterations=passes)})
    assert recorded.usage == Usage(200, output=5)
    assert recorded.later_passes == (Usage(300, output=6),)
    assert recorded.compactions == (Usage(100, 0, 50_000, output=9),)
    assert not recorded.summed


def test_a_pause_after_compaction_has_usage_although_its_top_level_is_zero():
    recorded = parse_recorded({"usage": counts(0, 0, iterations=[counts(60_000, 500, type="compaction")])})
    assert (recorded.usage, recorded.compactions) == (Usage(), (Usage(60_000, output=500),))
    assert parse_recorded({"usage": counts(0, 0)}) is None


def test_what_else_the_server_said_is_kept():
    usage = counts(1, 2, service_tier="batch", inference_geo="us", server_tool_use={"web_search_requests": 2})
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 30}
    edits = [
        {"cleared_thinking_turns": 5, "cleared_input_tokens": 100},
        {"cleared_tool_uses": 6, "cleared_input_tokens": 4000},
    ]
    recorded = parse_recorded(
        {
            "usage": usage,
            "context_management": {"applied_edits": edits},
            "diagnostics": {"cache_miss_reason": {"type": "tools_changed"}},
        }
    )
    assert recorded.usage == Usage(1, 0, 40, 30, 2)
    assert (recorded.batch, recorded.us_only, recorded.summed, recorded.web_searches) == (True, True, True, 2)
    assert (recorded.cleared_thinking_turns, recorded.cleared_tool_uses) == (5, 6)
    assert (recorded.cleared_input_tokens, recorded.miss_reason) == (4100, "tools_changed")


@pytest.mark.parametrize("bad", [-1, 1.5, "-12", "1,2", True, 10**12, float("nan"), float("inf"), [3]])
@pytest.mark.parametrize("field", ["input_tokens", "prompt_tokens"])
def test_impossible_usage_gives_a_warning_and_no_figure(field, bad):
    source = Source("log")
    assert recorded_any(source, 7, MODEL, {field: bad, "output_tokens": 3}, []) is None
    (warning,) = source.warnings()
    assert warning.startswith("log:7: the recorded usage is impossible")


def test_another_vendors_usage_is_never_used():
    assert recorded_in(Source("log"), 1, "gpt-4o", response(1)) is None
    assert recorded_any(Source("log"), 1, "gemini-3-pro", {"prompt_tokens": 9}, []) is None


@pytest.mark.parametrize(
    "usage",
    [
        counts(6, 30, cache_read_input_tokens=1200, cache_creation_input_tokens=300),
        counts(6, 30, input_tokens_cache_read=1200, input_tokens_cache_write=300, total_tokens=1536),
        counts(1506, 30, input_token_details={"cache_read": 1200, "cache_creation": 300}),
        counts(1506, 30, input_token_details={"cache_read": 1200, "ephemeral_5m_input_tokens": 300}),
        counts(1506, 30, cache_read_tokens=1200, cache_write_tokens=300),
        {"inputTokens": 6, "outputTokens": 30, "cacheReadInputTokens": 1200, "cacheWriteInputTokens": 300},
        {"input": 6, "output": 30, "input_cache_read": 1200, "input_cache_creation": 300, "total": 1536},
        {"input": 1506, "output": 30, "input_cache_read": 1200, "input_cache_creation": 300, "total": 1536},
        *(
            {"prompt_tokens": given, "completion_tokens": 30, "cache_creation_input_tokens": 300}
            | {"prompt_tokens_details": {"cached_tokens": 1200}}
            for given in (1506, 1206, 6)
        ),
    ],
)
def test_every_way_to_count_the_cache_gives_the_same_usage(usage):
    recorded = recorded_any(Source("log"), 1, MODEL, usage, [])
    assert (recorded.usage, recorded.cache_known) == (Usage(6, 1200, 300, output=30), True)


@pytest.mark.parametrize("usage", [counts(90, 3), {"prompt_tokens": 90, "completion_tokens": 3}])
def test_a_bare_total_says_nothing_of_the_cache(usage):
    recorded = recorded_any(Source("log"), 1, MODEL, usage, [])
    assert (recorded.usage.prompt, recorded.cache_known) == (90, False)


@pytest.mark.parametrize(
    "name", ["claude-code.jsonl", "stream-json.jsonl", "pi.jsonl", "opencode.json", "pydantic-ai.json"]
)
def test_counts_in_quotes_read_as_the_numbers_do(fixtures, name):
    plain = (fixtures / "formats" / name).read_bytes()
    quoted = re.sub(
        rb'("(?:\w*[tT]okens|input|output|total|reasoning|\w*[rR]ead|\w*[wW]rite)": ?)(\d+)\b(?!\.)',
        rb'\1"\2"',
        plain,
    )
    assert quoted != plain
    assert read_source(Source("log", quoted)) == read_source(Source("log", plain))
