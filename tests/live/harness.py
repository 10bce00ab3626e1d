"""Search for a request on which a `count_tokens` server and ctxsim disagree, shrink it and save it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from hypothesis import given, settings

from ctxsim.files import write_atomic
from ctxsim.live import LiveError, Sizes, compare, judge
from ctxsim.live.counter import thinking_on
from tests.live.shrinking import shrink
from tests.proof import strategies
from tests.proof.reference import COMPACT

CASE_FORMAT, CASE_VERSION = "ctxsim-live-case", 1


@dataclass
class Search:
    """How a search ended. With no failure and no error, the server agreed on all that it counted."""

    compared: int = 0
    failure: tuple | None = None  # The smallest body so far, and its comparison.
    refusals: list = field(default_factory=list)
    error: LiveError | None = None


class _Stop(BaseException):
    """Ends the run at once. Hypothesis would take an `Exception` for a failure, and run it again."""


def accepted_features(counter, model):
    """Return the kinds of server-made block for which this server takes a made-up one."""
    samples = {
        "thinking": ([strategies.thought(20)], {"thinking": thinking_on(model)}),
        "server tools": (
            strategies.search("srvtoolu_0", 600),
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        ),
        "compaction": (
            [{"type": "compaction", "content": "So far, so good."}],
            {"context_management": {"edits": [{"type": COMPACT}]}},
        ),
    }
    accepted = set()
    for name, (blocks, more) in samples.items():
        asked = {"role": "user", "content": "Go."}
        said = {"role": "assistant", "content": [*blocks, strategies.text("Done.")]}
        try:
            counter.count({"model": model, "messages": [asked, said, asked], **more})
            accepted.add(name)
        except LiveError as error:
            if error.outcome != "rejected":
                raise
    return accepted


def search(counter, model, examples, rules=None, features=strategies.SEALED):
    """Compare up to `examples` requests. What is left of the counter's budget goes on shrinking."""
    found = Search()

    def fails(body):
        try:
            comparison = compare(counter, body, rules)
        except LiveError as error:
            if error.outcome == "rejected":  # One shape that the server dislikes should not end the search.
                found.refusals.append(error)
                return False
            found.error = error
            raise _Stop from None
        found.compared += 1
        if comparison.problems:
            found.failure = body, comparison
        return bool(comparison.problems)

    @settings(max_examples=examples)
    @given(strategies.requests(rules, models=[model], features=features))
    def agrees(body):
        if fails(body):
            shrink(body, fails)
            raise _Stop

    with suppress(_Stop):
        agrees()
    if len(found.refusals) > found.compared // 10:
        found.error = found.error or found.refusals[0]
    return found


def save_case(folder, body, comparison, host):
    case = {
        "format": CASE_FORMAT,
        "version": CASE_VERSION,
        "host": host,
        "counted": msgspec.to_builtins(comparison.counted),
        "request": body,
    }
    text = json.dumps(case, indent=1) + "\n"
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.json"
    write_atomic(path, text)
    return path


def replay_case(path, rules=None):
    """Return the ways in which ctxsim disagrees with a saved case, with no network."""
    case = json.loads(path.read_bytes())
    if (case["format"], case["version"]) != (CASE_FORMAT, CASE_VERSION):
        raise ValueError(f"{path} is {case['format']} version {case['version']}, not version {CASE_VERSION}")
    return judge(case["request"], Sizes(**case["counted"]), rules).problems


def prove(counter, model, folder, rules=None):
    """Return why the live check fails, or None if it passes. A third of the budget is kept for shrinking."""
    try:
        features = accepted_features(counter, model)
    except LiveError as error:
        return f"Nothing was checked ({error.outcome}). {error}"
    found = search(counter, model, max(1, counter.budget // 3), rules, features)
    if found.failure:
        body, comparison = found.failure
        path = save_case(folder, body, comparison, counter.host)
        return f"The server disagrees: {'; '.join(comparison.problems)}. The request is saved as {path}"
    if found.error:
        return f"The check stopped after {found.compared} requests ({found.error.outcome}). {found.error}"
    left_out = ", ".join(sorted(strategies.SEALED - features)) or "nothing"
    print(
        f"{found.compared} requests agree, in {counter.sent} calls to {counter.host}. Left out: {left_out}."
    )
    if found.refusals:
        print(f"{len(found.refusals)} more were refused. The first: {found.refusals[0]}")
    return None
