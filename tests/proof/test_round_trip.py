"""A run that the reference served becomes a log with usage, and is replayed as the reference would."""

from dataclasses import astuple, replace

import msgspec
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

import ctxsim
from ctxsim.config import Rules
from ctxsim.live.lab import PROMPT, clearing, pages, reading, say
from ctxsim.models import get_model
from ctxsim.trace import build_trace
from ctxsim.transcripts.model import Breakpoint, Recorded, Request, Thread, Usage
from tests.proof.reference import THINKING
from tests.proof.runs import Run, breakpoints, runs
from tests.proof.strategies import amount, configured, edit_lists, words

SLACK_TOKENS = 80  # The fixed cost of compaction (C4) has no known place among the cached tokens.
# Without a breakpoint on the last block, usage does not show whether a request was warned (M2).
unwarned_runs = runs().map(lambda run: replace(run, rules=Rules(warning_tokens=0)))


def logged(run, shows_config=True):
    requests = []
    for request, served in zip(run.requests, run.served(), strict=True):
        counts = {key: value for edit in served.applied_edits for key, value in edit.items() if key != "type"}
        size, *cached = astuple(served)[:4]
        recorded = Recorded(Usage(size - served.read - served.written, *cached), **counts)
        recorded = msgspec.structs.replace(recorded, output_complete=False)
        body = configured(request.body, *run.edits) if shows_config else request.body
        requests.append(msgspec.structs.replace(request, recorded=recorded, body=body))
    return [build_trace(Thread("run", run.messages, requests))]


def replayed(traces, run):
    return ctxsim.simulate(traces, run.config(), rules=run.rules).threads[0].requests


@given(unwarned_runs)
def test_an_edited_log_is_reproduced_by_its_own_config(run):
    for row, served in zip(replayed(logged(run), run), run.served(), strict=True):
        cache = row.cache_read_input_tokens, row.cache_creation_input_tokens
        assert row.input_tokens == served.size
        assert cache == approx((served.read, served.written), abs=SLACK_TOKENS)


@given(unwarned_runs, st.data())
def test_an_edited_log_has_the_references_sizes_under_any_other_config(run, data):
    traces = logged(run)
    for edits in ([], data.draw(edit_lists({**run.requests[-1].body, "messages": run.messages}))):
        other = replace(run, edits=edits)
        assert [row.input_tokens for row in replayed(traces, other)] == [one.size for one in other.served()]


def test_a_read_of_an_earlier_breakpoint_that_was_written_after_a_clear_is_reproduced():
    head, messages = {"model": "claude-opus-5-5", "system": words(2500)}, reading(*[words(150)] * 5)
    messages = [PROMPT, *messages[:6], say("assistant", "Done."), say("user", "Go on."), *messages[6:8]]
    sent = [
        Request(end, model=head["model"], body=head, whole=True, breakpoints=marks)
        for end in range(1, len(messages) + 1, 2)
        for marks in [breakpoints("last two", messages, end, "5m", "5m")]
    ]
    off = Run(messages, sent, [], Rules(warning_tokens=0))
    run = replace(off, edits=[clearing(off.served()[2].size)])
    reads = [row.cache_read_input_tokens for row in replayed(logged(run), run)]
    assert reads == approx([one.read for one in run.served()], abs=2)


def test_a_warning_goes_with_its_config_though_no_breakpoint_shows_it():
    head, messages = {"model": "claude-opus-5-5"}, pages(6)
    sent = Request(13, model=head["model"], body=head, whole=True, breakpoints=(Breakpoint(8, 0),))
    off = Run(messages, [sent], [], Rules())
    (plain,) = off.served()
    warned = replace(off, edits=[clearing(plain.size + 200)])
    assert (plain.written > 0, warned.served()[0].size) == (True, plain.size + 78)
    assert replayed(logged(warned), off)[0].input_tokens == plain.size


@given(unwarned_runs)
def test_thinking_that_a_log_reports_as_cleared_comes_back_though_its_config_is_hidden(run):
    assume(get_model(run.requests[0].model).keeps_thinking)
    run = replace(run, edits=[{"type": THINKING, "keep": amount("thinking_turns", 1)}])
    off = replace(run, edits=[])
    sizes = [row.input_tokens for row in replayed(logged(run, shows_config=False), off)]
    assert sizes == [served.size for served in off.served()]
