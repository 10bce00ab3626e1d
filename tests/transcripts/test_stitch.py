import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import Source, limits
from ctxsim.transcripts.model import Breakpoint
from ctxsim.transcripts.stitch import Exchange, stitch
from tests.transcripts import invariants
from tests.transcripts.tides import MODEL, assistant, call, result, table, text, user, words

MARK = {"type": "ephemeral"}


def exchange(messages, reply, name=None, **body):
    sent = json.loads(json.dumps({"model": MODEL, "messages": messages, **body}))
    return Exchange(sent, {"id": name, "content": reply})


def loop(prompt, ports):
    messages, exchanges = [user(prompt)], []
    for port in ports:
        exchanges.append(exchange(messages, [call(port)], f"{prompt}/{port}"))
        messages += [assistant([call(port)]), user([result(port)])]
    return exchanges


def stitched(exchanges, source=None):
    before = copy.deepcopy(exchanges)
    threads = stitch(exchanges, source or Source("log"))
    assert exchanges == before
    for thread in threads:
        invariants.check_requests(thread)
    return threads


def spans(thread):
    return [(request.start, request.end) for request in thread.requests]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=25), st.booleans())
def test_runs_come_apart_however_they_interleave(order, same_prompt):
    runs = {
        run: loop("Go." if same_prompt else f"Task {run}.", [f"{run}-{n}" for n in range(order.count(run))])
        for run in order
    }
    pending = {run: iter(exchanges) for run, exchanges in runs.items()}
    threads = stitched([next(pending[run]) for run in order])
    billed = [request.id for thread in threads for request in thread.requests if request.billed]
    assert sorted(billed) == sorted(one.response["id"] for run in runs.values() for one in run)
    for exchanges in runs.values():
        names = [one.response["id"] for one in exchanges]
        # A run that ends with its first request cannot be told from a retry of another's.
        if len(names) > 1:
            assert names in [[r.id for r in thread.requests][-len(names) :] for thread in threads]


@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=4), min_size=1, max_size=12))
def test_each_request_is_billed_once_with_the_history_that_it_sent(paths):
    sent = {
        str(number): [(assistant if index % 2 else user)([text(word)]) for index, word in enumerate(path)]
        for number, path in enumerate(paths)
    }
    threads = stitched([exchange(messages, [], name) for name, messages in sent.items()])
    laid = [
        (r.id, thread.messages[r.start : r.end]) for thread in threads for r in thread.requests if r.billed
    ]
    assert sorted(laid, key=lambda pair: int(pair[0])) == list(sent.items())


def test_spelling_marks_and_a_new_system_prompt_do_not_split_a_thread():
    first = exchange([user([text("Go.", cache_control=MARK)])], [call("A") | {"caller": None}], system="One")
    marked = result("A", cache_control=MARK | {"ttl": "1h"})
    second = exchange(
        [user("Go."), assistant([text("Looking."), call("A")]), user([marked])], [], system="Two"
    )
    respelled = result("A", is_error=False) | {"content": [text(table("A"))]}
    earlier = [*second.body["messages"][:2], user([respelled])]
    third = exchange([*earlier, assistant("Done."), user("Thanks.")], [], system="One")
    (thread,) = stitched([first, second, third])
    one, two, three = thread.requests
    assert (one.breakpoints, two.breakpoints) == ((Breakpoint(0, 0),), (Breakpoint(2, 0, "1h"),))
    assert three.breakpoints == ()
    assert one.body is three.body
    assert two.body["system"] == "Two"


def test_a_retry_stays_in_the_thread_and_failures_and_counts_are_no_requests():
    first, second, third = loop("Go.", "ABC")
    failed = Exchange(second.body, {"type": "error", "error": {"type": "overloaded_error"}})
    counted = Exchange(second.body, {"input_tokens": 70})
    lost = Exchange(second.body, {"id": "lost", "content": [call("X")]})
    (thread,) = stitched([first, counted, failed, lost, second, second, third])
    assert [request.id for request in thread.requests] == ["Go./A", "lost", "Go./B", "Go./C"]
    assert spans(thread) == [(0, 1), (0, 3), (0, 3), (0, 5)]


def test_a_side_request_becomes_the_branch_although_it_came_first(monkeypatch):
    run = loop("Go.", "ABCD")
    side = exchange([*run[1].body["messages"], assistant([call("B")]), user("Suggest a title.")], [], "side")
    main, branch = stitched([*run[:2], side, *run[2:]])
    assert (main.kind, len(main.requests)) == ("main", 4)
    assert (branch.kind, [request.billed for request in branch.requests]) == ("branch", [False, False, True])
    monkeypatch.setattr(limits, "MAX_REPEATED_REQUESTS", 1)
    with pytest.raises(TranscriptError, match="branches repeat"):
        stitched([*run[:2], side, *run[2:]])


def test_results_that_the_client_cleared_are_restored_and_marked():
    run = loop("Go.", "ABCD")
    for late in run[2:]:
        late.body["messages"][2]["content"][0]["content"] = "[cleared]"
    source = Source("log")
    (thread,) = stitched(run, source)
    assert [request.client_cleared for request in thread.requests] == [False, False, True, False]
    assert thread.messages[2]["content"][0]["content"] == table("A")
    assert source.assumptions


COMPACTED = [{"type": "compaction", "content": "So far."}, text("On we go.")]


@pytest.mark.parametrize(
    ("history", "expected", "dropped"),
    [
        ([user("Go."), assistant(COMPACTED), user("More.")], (0, 3), False),
        ([assistant(COMPACTED), user("More.")], (2, 4), False),
        ([user("Go."), assistant("On we go."), user("More.")], (0, 3), True),
    ],
)
def test_what_follows_server_compaction(history, expected, dropped):
    source = Source("log")
    (thread,) = stitched([exchange([user("Go.")], COMPACTED), exchange(history, [])], source)
    assert spans(thread) == [(0, 1), expected]
    assert ["request 1 lacks the compaction block" in note for note in source.warnings()] == [True] * dropped


@pytest.mark.parametrize("wrapped", [False, True])
def test_client_compaction_moves_the_start(wrapped):
    run = loop("Go.", "AB")
    summary = "Two tables were read. " * 20
    reply = f"<summary>{summary}</summary>"
    asked = exchange([*run[1].body["messages"], user("Write a summary.")], [text(reply)])
    opening = text(f"This continues an earlier session: {summary}" if wrapped else reply, cache_control=MARK)
    (thread,) = stitched([*run, asked, exchange([user([opening])], [text("Done.")])])
    assert spans(thread) == [(0, 1), (0, 3), (0, 4), (5, 6)]
    assert thread.requests[-1].breakpoints == (Breakpoint(5, 0),)
    assert words(thread.messages[6]["content"]) == "Done."


def test_a_grader_that_quotes_the_answer_is_no_compaction():
    answer = "High water is at six. " * 20
    last = exchange(loop("Go.", "AB")[1].body["messages"], [text(answer)])
    assert len(stitched([last, exchange([user(f"Grade this: {answer}")], [])])) == 2


def test_a_malformed_request_is_skipped_unless_it_is_the_only_one():
    bad = Exchange({"messages": [user(7)]}, line=4)
    source = Source("log")
    assert len(stitched([bad, *loop("Go.", "A")], source)) == 1
    assert "log:4: skipped request 0 of the log: messages.0.content" in source.warnings()[0]
    with pytest.raises(TranscriptError, match=r"log:4: messages\.0\.content"):
        stitched([bad])
