"""Put each open question about the server's rules to `count_tokens`, and read the answer as a setting.

Each probe is built to give the right answer whatever the other settings are. Question and rule ids are
those of docs/accuracy.md.
"""

import base64
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from ctxsim.config import DEFAULT_RULES
from ctxsim.config.schema import CLEAR_THINKING, COMPACT
from ctxsim.live.counter import Counter, LiveError, thinking_on
from ctxsim.live.lab import FILLER, PROMPT, Lab, clearing, first_true, pages, reading, say, turn
from ctxsim.models import DEFAULT_MODEL
from ctxsim.tokens import PLACEHOLDER
from ctxsim.transcripts.model import Message

PROBE_BUDGET = 150  # Enough for every bisection to run to its end.

# "differs": the server takes another reading, which a calibration file sets. "unexplained": it fits none.
Status = Literal["confirmed", "differs", "unexplained", "unanswered"]


class Finding(msgspec.Struct, frozen=True):
    """What one probe measured. `settings` are fields of `Rules`."""

    question: str
    asks: str
    status: Status
    answer: str
    settings: dict[str, Any]


class _Answer(NamedTuple):
    status: Status
    text: str
    settings: Mapping[str, Any] = {}


def _set(text: str, **settings: Any) -> _Answer:
    if any(_out_of_range(name, value) for name, value in settings.items()):
        return _Answer("unexplained", text)
    same = all(getattr(DEFAULT_RULES, name) == value for name, value in settings.items())
    return _Answer("confirmed" if same else "differs", text, settings)


def _out_of_range(name: str, value: Any) -> bool:
    try:
        msgspec.convert({name: value}, type(DEFAULT_RULES))
    except msgspec.ValidationError:
        return True
    return False


def _choose(setting: str, cleared: int, readings: dict[int, Any]) -> _Answer:
    if cleared not in readings:
        return _Answer("unexplained", f"{cleared} cleared, not {' or '.join(map(str, readings))}")
    return _set(f"{cleared} cleared: {setting} is {readings[cleared]}", **{setting: readings[cleared]})


def _expect(found: Any, expected: Any, text: str) -> _Answer:
    return _Answer("confirmed" if found == expected else "unexplained", text)


def _level(lab: Lab) -> _Answer:
    return _choose(
        "trigger_level", lab.cleared(pages(5), clearing(lab.between(3))), {3: "edited", 4: "unedited"}
    )


def _gate(lab: Lab) -> _Answer:
    edit = clearing(lab.between(3), at_least=lab.page_tokens * 3 // 2)
    return _choose("clear_at_least", lab.cleared(pages(4), edit), {3: "gate", 2: "batches"})


def _stops(lab: Lab) -> _Answer:
    if lab.settings.get("trigger_level") == "edited":
        edit = clearing(lab.between(2))
    elif lab.settings.get("clear_at_least") == "gate":
        edit = clearing(at_least=lab.page_tokens * 3 // 2)
    else:
        return _Answer("unanswered", "given the answers above, the stops make no difference that shows")
    return _choose("stops", lab.cleared([PROMPT, *turn(0, *[FILLER] * 4)], edit), {3: "message", 2: "result"})


def _takes_a_slot(lab: Lab, result: str) -> int:
    return lab.cleared([PROMPT, *reading(FILLER, result)], clearing())


def _tiny_unit(lab: Lab) -> _Answer:
    return _choose("tiny_result_unit", _takes_a_slot(lab, "語" * 16), {1: "bytes", 0: "characters"})


def _tiny_limit(lab: Lab) -> _Answer:
    limit = first_true(lambda length: _takes_a_slot(lab, "x" * length) > 0, 0, 256, guess=47)
    return _expect(limit, 47, f"a result counts from {limit} bytes")


def _exclusions(lab: Lab) -> _Answer:
    messages = [*pages(2), *turn(2, FILLER, tool="note")]
    cleared = lab.cleared(messages, clearing(exclude_tools=["note"]))
    return _expect(cleared, 1, f"{cleared} of 2 cleared, with keep 1 and an excluded result after them")


def _keep_zero(lab: Lab) -> _Answer:
    return _choose("keep_zero_clears_newest", lab.cleared(pages(1), clearing(keep=0)), {1: True, 0: False})


def _placeholder(lab: Lab) -> _Answer:
    extra = lab.size(pages(2), clearing()) - lab.size([PROMPT, *reading(PLACEHOLDER, FILLER)])
    return _set(f"{extra:+} tokens beside ctxsim's", placeholder_extra_tokens=extra)


def _cleared_input(lab: Lab) -> _Answer:
    messages = [PROMPT, *turn(0, FILLER, arguments={"query": FILLER}), *turn(1, FILLER)]
    extra = lab.size(messages, clearing(clear_tool_inputs=True)) - lab.size(pages(2), clearing())
    return _set(f"{extra:+} tokens beside an empty input", cleared_input_extra_tokens=extra)


def _sealed(text: str) -> str:
    """Stand in for a field that only the server can make. It may well refuse this one."""
    return base64.b64encode(text.encode()).decode()


def _server_tools(lab: Lab) -> _Answer:
    page = {"type": "web_search_result", "url": "https://example.com/", "title": "Ledger"}
    searches: list[dict[str, Any]] = []
    for name in ("srvtoolu_probe_0", "srvtoolu_probe_1"):
        found = [page | {"encrypted_content": _sealed(FILLER)}]
        searches.append(
            {"type": "server_tool_use", "id": name, "name": "web_search", "input": {"query": "ledger"}}
        )
        searches.append({"type": "web_search_tool_result", "tool_use_id": name, "content": found})
    messages = [PROMPT, say("assistant", "Found.", *searches), say("user", "Go on.")]
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    drop = lab.size(messages, tools=tools) - lab.size(messages, clearing(), tools=tools)
    return _set(f"{drop} tokens cleared", clears_server_tools=drop != 0)


def _warning(lab: Lab) -> _Answer:
    def extra(count: int, trigger: int) -> int:
        return lab.size(pages(count), clearing(trigger)) - lab.size(pages(count))

    def onset(count: int) -> float:
        size = lab.size(pages(count))
        guess = int(size / DEFAULT_RULES.warning_from) + 1
        return round(
            size / first_true(lambda trigger: extra(count, trigger) <= 0, size + 2, 16 * size, guess), 2
        )

    tokens = extra(2, lab.size(pages(2)) + 2)
    if tokens <= 0:
        return _set("count_tokens adds no warning, so it cannot show the onset", count_tokens_warns=False)
    small, large = onset(2), onset(6)
    text = f"{tokens} tokens, from {small:.0%} of a small trigger and {large:.0%} of a larger one"
    if abs(small - large) > 0.011:
        return _Answer("unexplained", text)
    return _set(text, count_tokens_warns=True, warning_tokens=tokens, warning_from=large)


def _flip(lab: Lab, expected: int, flipped: Callable[[int], bool]) -> _Answer:
    reach = lab.page_tokens // 2
    offset = first_true(flipped, expected - reach, expected + reach, guess=expected) - expected
    return _expect(offset, 0, f"it flips {offset:+} tokens from the true count")


def _own_stop(lab: Lab) -> _Answer:
    return _flip(lab, lab.size(pages(2)), lambda trigger: lab.cleared(pages(2), clearing(trigger)) == 0)


def _earlier_stop(lab: Lab) -> _Answer:
    if lab.settings.get("trigger_level") != "edited":
        return _Answer("unanswered", "this shows only if the trigger tests the edited size")
    return _flip(lab, lab.size(pages(4)), lambda trigger: lab.cleared(pages(5), clearing(trigger)) == 4)


def _gate_edge(lab: Lab) -> _Answer:
    freed = lab.size(pages(2)) - lab.size(pages(2), clearing())
    return _flip(lab, freed + 1, lambda least: lab.cleared(pages(2), clearing(at_least=least)) == 0)


def _thought(*later: Message) -> list[Message]:
    block = {"type": "thinking", "thinking": FILLER, "signature": _sealed(FILLER)}
    return [PROMPT, say("assistant", "Done.", block), say("user", "Go on."), *later]


def _size_thinking(lab: Lab, messages: list[Message], keep: int | str | None, *edits: dict[str, Any]) -> int:
    edit: dict[str, Any] = {"type": CLEAR_THINKING}
    if keep:
        edit["keep"] = keep if keep == "all" else {"type": "thinking_turns", "value": keep}
    return lab.size(messages, edit, *edits, thinking=thinking_on(lab.name))


def _drops_thinking(lab: Lab, messages: list[Message], keep: int | None) -> bool:
    return _size_thinking(lab, messages, keep) < _size_thinking(lab, messages, "all")


def _with_thinking(probe: Callable[[Lab], _Answer]) -> Callable[[Lab], _Answer]:
    """A server that ignores the made-up thinking would seem to keep all of it."""
    ignored = _Answer("unanswered", "the server does not count a thinking block that it did not sign")
    return lambda lab: probe(lab) if _drops_thinking(lab, _thought(), 1) else ignored


def _thinking_slots(lab: Lab) -> _Answer:
    dropped = _drops_thinking(lab, _thought(say("assistant", "Done."), say("user", "Again.")), 2)
    return _set("yes" if dropped else "no", every_turn_takes_a_slot=dropped)


def _thinking_default(lab: Lab) -> _Answer:
    keeps = not _drops_thinking(lab, _thought(), None)
    return _expect(keeps, lab.model.keeps_thinking, "all turns" if keeps else "the turn in progress only")


def _thinking_first(lab: Lab) -> _Answer:
    if not lab.model.keeps_thinking:
        return _Answer("unanswered", "this model drops old thinking anyway")
    messages = _thought(*reading(FILLER, FILLER))
    without = _size_thinking(lab, messages, 1)
    trigger = (without + _size_thinking(lab, messages, "all")) // 2
    cleared = lab.pages_in(without - _size_thinking(lab, messages, 1, clearing(trigger)))
    return _choose("trigger_sees_thinking_cleared", cleared, {0: True, 1: False})


def _behind_a_block(lab: Lab) -> _Answer:
    if not lab.model.compacts:
        return _Answer("unanswered", "this model has no compaction")
    summary = say("assistant", "Resuming.", {"type": "compaction", "content": "Three pages were read."})
    messages = [*pages(3), summary, say("user", "Go on."), *reading(FILLER, FILLER, first=3)]
    compact = {"type": COMPACT}
    drop = lab.size(messages, compact) - lab.size(messages, clearing(lab.between(4)), compact)
    return _choose("resends_compacted", lab.pages_in(drop), {1: True, 0: False})


def _refuses(*edits: dict[str, Any]) -> Callable[[Lab], _Answer]:
    def probe(lab: Lab) -> _Answer:
        try:
            lab.size(pages(1), *edits)
        except LiveError as error:
            if error.outcome != "rejected":
                raise
            return _Answer("confirmed", error.cause)
        return _Answer("unexplained", "the server accepts it, and ctxsim does not")

    return probe


# In the order in which they run: `_stops` and `_earlier_stop` use earlier answers.
_PROBES: tuple[tuple[str, str, Callable[[Lab], _Answer]], ...] = (
    ("Q1", "Does the trigger test the edited size?", _level),
    ("Q3", "Is clear_at_least a gate?", _gate),
    ("Q2", "Is the trigger tested after each message, or each result?", _stops),
    ("Q4", "Is a tiny result measured in bytes?", _tiny_unit),
    ("T5", "From what length does a result count?", _tiny_limit),
    ("T6", "Do excluded results leave the keep slots free?", _exclusions),
    ("Q5", "Does keep 0 clear the newest result?", _keep_zero),
    ("Q5", "How large is the placeholder?", _placeholder),
    ("Q6", "How large is a cleared input?", _cleared_input),
    ("Q7", "Are server tool results cleared?", _server_tools),
    ("Q8", "Where does the warning start?", _warning),
    ("Q9", "Does the trigger fire just above its value?", _own_stop),
    ("Q9", "Are earlier stops measured exactly?", _earlier_stop),
    ("Q9", "Is clear_at_least measured exactly?", _gate_edge),
    ("Q10", "Does a turn without thinking take a slot?", _with_thinking(_thinking_slots)),
    ("Q10", "What does the thinking edit keep by default?", _with_thinking(_thinking_default)),
    ("Q11", "Does the trigger see the size after thinking is cleared?", _with_thinking(_thinking_first)),
    ("Q12", "Does clearing count what a compaction block hides?", _behind_a_block),
    ("Q13", "Is a repeated edit refused?", _refuses(clearing(), clearing())),
    ("Q13", "Is a trigger of 0 refused?", _refuses(clearing(trigger=0))),
)


def describe_probes(host: str, model: str = DEFAULT_MODEL) -> str:
    """Say what `run_probes` will send, and where."""
    return (
        f"Sending at most {PROBE_BUDGET} made-up requests for {model} to count_tokens at {host}. "
        "They hold none of your data, and the endpoint is not billed."
    )


def run_probes(counter: Counter, model: str = DEFAULT_MODEL) -> Iterator[Finding]:
    """Yield each probe's finding. A `LiveError` that is not about one probe's request ends the run."""
    lab = Lab(counter, model)
    lab.size(pages(2), clearing())  # If the plainest request is refused, no refusal below means anything.
    for question, asks, probe in _PROBES:
        try:
            answer = probe(lab)
        except LiveError as error:
            if error.outcome != "rejected":
                raise
            answer = _Answer("unanswered", error.cause)
        lab.settings |= answer.settings
        yield Finding(question, asks, answer.status, answer.text, dict(answer.settings))
