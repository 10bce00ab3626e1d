"""Mutate every fixture, and a config. The only outcomes allowed are a sound result and an `InputError`.

For a longer, unseeded run: pytest tests/transcripts/test_fuzz.py --hypothesis-profile long
"""

import contextlib
import io
import json
import math
import zipfile
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsim
from ctxsim.analysis.check import read_checks
from ctxsim.config import parse_config
from ctxsim.errors import ConfigError, InputError
from ctxsim.transcripts import open_source, read_source
from tests.conftest import ROOT
from tests.transcripts import invariants

FIXTURES = sorted(
    path for path in (ROOT / "fixtures/formats").iterdir() if path.is_file() and path.suffix != ".py"
)
FIXTURES.append(ROOT / "fixtures/stored/recording-v1.jsonl")
A_QUARTER = settings(max_examples=settings().max_examples // 4)

CONFIG = {
    "edits": [
        {"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 1}},
        {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "input_tokens", "value": 1},
            "keep": {"type": "tool_uses", "value": 1},
            "clear_at_least": {"type": "input_tokens", "value": 1},
            "exclude_tools": ["memory"],
            "clear_tool_inputs": ["Read"],
        },
        {
            "type": "compact_20260112",
            "trigger": {"type": "input_tokens", "value": 50_000},
            "pause_after_compaction": False,
            "instructions": "Keep the file names.",
        },
    ]
}
JUNK = [None, True, 0, -1, 1, 0.5, 900_000, 2**63, 10**400, 1e308, math.nan, math.inf]
JUNK += ["", "x", "\ud800", "\x1b[2J", "{", '{"a": "\\ud800"}', "[1]", "user", "assistant", "tool", "system"]
JUNK += [[], [None], [[]], ["x"], [{}], {}, {"type": "x"}, {"type": "text"}, {"role": "user"}]

positions = st.integers(0, 2**24).map(lambda n: n * 2654435761 % 2**32)  # Spread evenly, not near the start.
changes = st.tuples(st.sampled_from(["junk", "drop", "repeat", "borrow", "swap"]), positions, positions)
splices = st.tuples(
    positions, st.sampled_from([0, 1, 9, 200, 2**30]), st.sampled_from(b'\n\0\xff"\\{[],:-9 ')
)


def places(value):
    """Every container and key in `value`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def change(root, kind, where, which):
    spots = list(places(root))
    if not spots:
        return
    parent, key = spots[where % len(spots)]
    value = parent[key]
    if isinstance(value, str) and value.startswith(("{", "[")) and which % 4:
        with contextlib.suppress(ValueError):  # Many formats hold JSON inside strings.
            inner = json.loads(value)
            change(inner, kind, where // len(spots), which)
            parent[key] = json.dumps(inner)
            return
    # A value from the same field elsewhere makes duplicate ids, loops, orphans and backward clocks.
    kin = [(other, name) for other, name in spots if name == key] if which % 3 else spots
    other, name = kin[which // 3 % len(kin)]
    if kind == "drop":
        del parent[key]
    elif kind == "junk":
        parent[key] = copy(JUNK[which % len(JUNK)])
    elif kind == "repeat" and isinstance(parent, list):
        parent.insert(which % len(parent), copy(value))
    elif kind == "swap":
        parent[key], other[name] = copy(other[name]), copy(value)
    else:
        parent[key] = copy(other[name])


def copy(value):
    return json.loads(json.dumps(value, default=lambda data: data.decode("latin-1")))


def spliced(data, edits):
    for where, length, byte in edits:
        at = where % (len(data) + 1)
        data = data[:at] + bytes([byte]) + data[at + length :]
    return data


@cache
def contents(path):
    """An archive's members by name, or else a list of the file's records."""
    source = open_source(path)
    return dict(source.members()) or [value for _, value in source.records]


def saved(content):
    if isinstance(content, list):
        return "\n".join(map(json.dumps, content)).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, value in content.items():
            archive.writestr(name, json.dumps(value))
    return packed.getvalue()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def check_totals(totals):
    assert 0 <= totals.cache_read_input_tokens + totals.cache_creation_input_tokens <= totals.input_tokens
    assert 0 <= totals.peak_input_tokens <= totals.input_tokens
    assert totals.output_tokens >= 0
    assert totals.cost_usd is None or 0 <= totals.cost_usd < math.inf


def replay(path, data):
    path.write_bytes(data)
    try:
        transcript = read_source(open_source(path))
        invariants.check(transcript)
        traces = ctxsim.load(path)
    except InputError as error:
        assert path.name in str(error)
        assert error.cause
        return
    billed = sum(request.billed for thread in transcript.threads for request in thread.requests)
    for config in (None, CONFIG) if billed else ():
        totals = ctxsim.simulate(traces, config).totals
        check_totals(totals)
        assert totals.requests == billed


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
@A_QUARTER
@given(edits=st.lists(changes, min_size=1, max_size=4))
def test_a_transcript_with_changed_values_is_replayed_or_refused(scratch, fixture, edits):
    content = copy(contents(fixture))
    for edit in edits:
        change(content, *edit)
    replay(scratch / "changed", saved(content))


@given(fixture=st.sampled_from(FIXTURES), edits=st.lists(splices, min_size=1, max_size=3))
def test_a_transcript_with_damaged_bytes_is_replayed_or_refused(scratch, fixture, edits):
    replay(scratch / "damaged", spliced(fixture.read_bytes(), edits))


@cache
def sample_traces():
    return ctxsim.load(ROOT / "fixtures/formats/claude-code.jsonl")


def simulate(source):
    try:
        config = parse_config(source)
    except ConfigError as error:
        assert error.place
        assert error.cause
        return
    assert parse_config(config.to_api()).to_api() == config.to_api()
    check_totals(ctxsim.simulate(sample_traces(), config).totals)


@settings(max_examples=settings().max_examples * 3)
@given(edits=st.lists(changes, min_size=1, max_size=2), inline=st.booleans())
def test_a_config_with_changed_values_is_simulated_or_refused(edits, inline):
    config = copy(CONFIG)
    for edit in edits:
        change(config, *edit)
    simulate(json.dumps(config) if inline else config)


CONFIG_FILES = {
    "config.json": json.dumps(CONFIG, indent=1),
    "config.yaml": "edits:\n- type: clear_tool_uses_20250919\n  keep: {type: tool_uses, value: 2}\n",
    "config.toml": '[[edits]]\ntype = "compact_20260112"\ntrigger = {type = "input_tokens", value = 60000}\n',
}


@pytest.mark.parametrize("name", CONFIG_FILES)
@given(edits=st.lists(splices, min_size=1, max_size=2))
def test_a_config_file_with_damaged_bytes_is_simulated_or_refused(scratch, name, edits):
    (scratch / name).write_bytes(spliced(CONFIG_FILES[name].encode(), edits))
    simulate(scratch / name)


@given(edits=st.lists(splices, min_size=1, max_size=2))
def test_a_file_of_checks_with_damaged_bytes_asserts_something_or_is_refused(scratch, edits):
    (path := scratch / "ctxsim.toml").write_bytes(
        spliced((ROOT / "fixtures/ci/ctxsim.toml").read_bytes(), edits)
    )
    try:
        checks = read_checks(path)
    except ConfigError as error:
        assert path.name in error.place
        return
    assert checks
    assert all(
        check.transcripts and (check.budgets or check.never_clear or check.baseline) for check in checks
    )


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("c.json", '{"edits": [],\n}', r"[],\n}"),
        ("c.toml", "# Typed in a word processor.\nedits =\xa0[]", r"edits =\xa0[]"),
        ("c.yaml", "edits:\n\t- type: compact_20260112", r"edits:\n\t- type"),
    ],
)
def test_a_syntax_error_is_quoted_so_that_unseen_characters_show(scratch, name, text, shown):
    (scratch / name).write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match=r"line [12]") as caught:
        parse_config(scratch / name)
    assert shown in caught.value.fix
