"""The `count_tokens` client, and the comparison of a transcript's own requests."""

import itertools

import pytest
from anthropic.types import TextBlock

from ctxsim.config import Rules, parse_config
from ctxsim.errors import InputError
from ctxsim.live import Counter, LiveError, compare, plan
from ctxsim.live.lab import clearing, pages
from ctxsim.transcripts.model import UNSEEN, Request, Thread
from tests.live.loopback import KEY
from tests.live.wrong_servers import WRONG_SERVERS
from tests.proof.reference import THINKING

BODY = {"model": "claude-opus-5-5", "max_tokens": 5, "stream": True, "messages": pages(1)}
CONFIG = parse_config({"edits": [clearing(trigger=7000)]})


def outcome(counter, body=BODY):
    with pytest.raises(LiveError) as raised:
        counter.count(body)
    assert KEY not in str(raised.value)
    return raised.value.outcome


@pytest.fixture
def from_environment(api, monkeypatch, tmp_path):
    """Point the SDK's own variables at the loopback server, and away from any stored profile."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    for name in ("HOME", "XDG_CONFIG_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    return monkeypatch


def test_passing_faults_are_retried_by_the_sdk(api, from_environment):
    from_environment.setenv("ANTHROPIC_API_KEY", KEY)
    api.faults = iter([429, 529, 429])
    counter = Counter()
    assert counter.count(BODY).input_tokens > 1000
    assert (counter.sent, len(api.seen)) == (1, 4)


def test_a_missing_or_wrong_key_is_named(api, from_environment):
    assert outcome(Counter()) == "no-key"
    assert api.seen == []
    assert outcome(Counter(api.client(api_key="another"))) == "unauthorized"


@pytest.mark.parametrize(("fault", "expected"), [(404, "not-found"), (500, "failed"), ("page", "failed")])
def test_other_faults_are_named(api, fault, expected):
    api.faults = iter([fault])
    assert outcome(Counter(api.client())) == expected


def test_the_budget_holds_and_a_repeat_is_free(api):
    counter = Counter(api.client(), budget=1)
    assert counter.count(BODY) == counter.count(BODY)
    assert outcome(counter, {**BODY, "messages": pages(2)}) == "budget"
    assert len(api.seen) == 1


def test_a_request_may_hold_sdk_objects_and_a_malformed_one_is_not_sent(api):
    counter = Counter(api.client())
    with pytest.raises(InputError, match="messages"):
        compare(counter, {"model": BODY["model"]})
    assert api.seen == []
    asked = {"role": "user", "content": [TextBlock(type="text", text="Go.")]}
    assert compare(counter, {"messages": [asked]}).problems == ()


def logged(model="us.anthropic.claude-opus-4-6-v1:0"):
    """A thread as a log without request bodies gives it."""
    messages = pages(8)
    messages[2] = {"role": "user", "content": [*messages[2]["content"], {"type": UNSEEN, "tokens": 40}]}
    return Thread("a.jsonl", messages, [Request(end, model=model) for end in range(1, 18, 2)])


def test_a_plan_says_what_it_sends_and_sends_no_more(api):
    counter = Counter(api.client())
    planned = plan([logged()], CONFIG, sample=3)
    assert (
        f"3 of 9 requests from 1 file to count_tokens at 127.0.0.1:{api.server_port}, in at most 6 calls"
        in (planned.describe(counter.host))
    )
    assert api.seen == []
    checked = list(planned.run(counter))
    assert [(one.planned.index, one.agrees) for one in checked] == [(2, True), (5, True), (8, True)]
    assert checked[-1].comparison.counted.drop_tokens > 5000
    assert [body["model"] for _, body in api.seen] == ["claude-opus-4-6"] * 6


def test_a_transcript_shows_up_a_rival_reading_until_it_is_calibrated(api):
    api.prompt = WRONG_SERVERS["the trigger tests the unedited size"]
    counter, planned = Counter(api.client()), plan([logged()], CONFIG)
    assert not all(one.agrees for one in planned.run(counter))
    assert all(one.agrees for one in planned.run(counter, Rules(trigger_level="unedited")))


def test_a_thinking_edit_is_sent_with_thinking_on(api):
    planned = plan([logged("claude-sonnet-4-5")], parse_config({"edits": [{"type": THINKING}]}), sample=1)
    assert [one.agrees for one in planned.run(Counter(api.client()))] == [True]


def test_a_refused_request_is_no_pass_and_only_a_wider_fault_ends_the_run(api):
    api.faults = itertools.chain([400, None], itertools.repeat(529))
    run = plan([logged()]).run(Counter(api.client()))
    refused, counted = next(run), next(run)
    assert (refused.agrees, counted.agrees) == (False, True)
    assert "HTTP 400" in refused.refusal
    with pytest.raises(LiveError, match="overloaded"):
        next(run)
