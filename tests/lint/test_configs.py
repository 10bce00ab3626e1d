"""What lint says of a config or a whole request, without transcripts."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxsim
from tests.conftest import ROOT
from tests.lint.agents import BETAS, MARK, PROMPT, cli, config, loop, request, save, turn, words

SOUND = config(trigger="60k", keep=5, clear_at_least="20k")
THINKING = config(keep_thinking=2)
COMPACT = config(compact_at="150k")
ON_DEMAND = {"compaction": {"type": "summarize"}, "betas": ["compact-2026-09-04"]}
HOUR = MARK | {"ttl": "1h"}


def whole(edits=SOUND, **fields):
    return request(**{"betas": BETAS, "context_management": edits, **fields})


def text(mark=None, words="Go on."):
    return {"type": "text", "text": words, "cache_control": mark}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def summary(content="So far.", **more):
    return {"role": "assistant", "content": [{"type": "compaction", "content": content, **more}]}


def counted(kind, field, unit, value):
    return {"edits": [{"type": kind, field: {"type": unit, "value": value}}]}


def found(source, severity=None, **what_if):
    findings = ctxsim.lint(source, **what_if)
    return [(f.rule, f.path) for f in findings if severity in (None, f.severity)]


@pytest.mark.parametrize(
    "source",
    [
        None,
        {"edits": []},
        SOUND,
        THINKING,
        config(trigger_uses=30, keep=5),
        config(keep_thinking="all", trigger="60k", clear_at_least="20k", compact_at="150k"),
        whole(turns=loop(3)),
        whole(betas=["compact-2026-01-12"]),
        whole(betas=None, anthropic_beta=BETAS),
        whole(betas=None, extra_headers={"Anthropic-Beta": "other, context-management-2025-06-27"}),
        whole(THINKING, thinking={"type": "adaptive"}),
        whole(THINKING, model="claude-sonnet-5"),
        whole(COMPACT, model="us.anthropic.claude-opus-4-6-v1", turns=[summary(), PROMPT]),
        whole(COMPACT, model="my-gateway-alias"),
        whole(COMPACT, turns=[turn(0)[1], summary(), PROMPT]),
        whole(config(trigger="30k"), cache_control=None, system="Be brief."),
        whole(turns=turn(0)[:1]),
        whole(turns=[user(text(MARK), text(MARK), text(MARK))]),
        whole(None, **ON_DEMAND),
        request(messages=[summary(signature="s"), PROMPT], betas=ON_DEMAND["betas"]),
    ],
)
def test_a_sound_config_is_silent(source):
    assert ctxsim.lint(source) == []


EDIT = "context_management.edits.0"
ERRORS = [
    ({"edits": [*SOUND["edits"], *THINKING["edits"]]}, "thinking-not-first", "edits.1"),
    (counted("compact_20260112", "trigger", "input_tokens", 49_999), "out-of-range", "edits.0.trigger.value"),
    (counted("clear_thinking_20251015", "keep", "thinking_turns", 0), "out-of-range", "edits.0.keep.value"),
    (whole({"edits": [SOUND["edits"][0] | {"keep": 3}]}), "malformed-field", f"{EDIT}.keep"),
    (whole(THINKING, thinking={"type": "disabled"}, model="claude-opus-5"), "thinking-off", EDIT),
    (whole(betas=[]), "missing-beta-header", "betas"),
    (whole({"edits": []}, betas=[]), "missing-beta-header", "betas"),
    (whole(betas=None, extra_headers={"x-team": "a"}), "missing-beta-header", "extra_headers"),
    (whole(COMPACT, betas=BETAS[:1]), "missing-beta-header", "betas"),
    (request(betas=[], extra_body={"context_management": SOUND}), "missing-beta-header", "betas"),
    (whole(COMPACT, model="claude-sonnet-4-5-20250929"), "model-unsupported", EDIT),
    (whole(None, **ON_DEMAND, model="claude-haiku-4-5"), "model-unsupported", "compaction"),
    (whole(turns=[summary(), PROMPT]), "summary-without-edit", "messages.1.content.0"),
    (whole(COMPACT, turns=[summary(""), PROMPT]), "empty-summary", "messages.1.content.0.content"),
    (whole(None, **ON_DEMAND, stop_sequences=["x"]), "compaction-conflict", "stop_sequences"),
    (whole(None, **ON_DEMAND, tool_choice={"type": "any"}), "compaction-conflict", "tool_choice"),
    (whole(None, **ON_DEMAND, turns=turn(0)[:1]), "unanswered-call", "messages.1.content.0"),
    (whole(None, **ON_DEMAND, messages=[]), "nothing-to-summarize", "messages"),
    (whole(None, **ON_DEMAND, turns=[summary(signature="s")]), "summary-misplaced", "messages.1.content.0"),
    (whole(None, **ON_DEMAND | {"compaction": True}), "malformed-field", "compaction"),
    (whole(turns=[turn(0)[0], PROMPT]), "unanswered-call", "messages.1.content.0"),
    (whole(turns=[*turn(0), turn(0)[1]]), "orphaned-result", "messages.3.content.0"),
    (whole(COMPACT, turns=[turn(0)[0], summary(), turn(0)[1]]), "orphaned-result", "messages.3.content.0"),
    (whole(turns=[{"role": "tool", "content": ""}]), "malformed-message", "messages.1.role"),
    (whole(turns=[user(*[text(MARK)] * 3, text())]), "too-many-breakpoints", "cache_control"),
    (whole(cache_control=HOUR), "breakpoint-ttl", "cache_control"),
    (whole(system="", turns=[user(text(HOUR))]), "breakpoint-ttl", "cache_control"),
    (whole(turns=[user(text(MARK, ""))]), "breakpoint-misplaced", "messages.1.content.0.cache_control"),
]


@pytest.mark.parametrize(("source", "rule", "path"), ERRORS, ids=[rule for _, rule, _ in ERRORS])
def test_each_rejection_is_one_error_at_its_field(source, rule, path):
    assert found(source, "error") == [(rule, path)]


def test_the_window_is_tested_after_the_edits():
    long = {"model": "claude-haiku-4-5", "turns": loop(21, 10_000)}
    assert found(whole(None, **long)) == [("prompt-too-long", "messages")]
    assert found(whole(**long)) == []


MEMORY = [{"type": "memory_20250818", "name": "memory"}]
WARNINGS = [
    (config(trigger="30k"), "small-clear-at-least", "edits.0.clear_at_least"),
    (config(clear_at_least=500), "small-clear-at-least", "edits.0.clear_at_least"),
    (config(clear_at_least="20k", compact_at="100k"), "compaction-before-clearing", "edits.1.trigger"),
    (config(clear_at_least="20k", keep=0), "keep-zero", "edits.0.keep"),
    (config(compact_at="1m"), "trigger-above-window", "edits.0.trigger"),
    ({"edits": [{"type": "clear_thinking_20251015"}]}, "thinking-keep-by-model", "edits.0.keep"),
    (whole(tools=MEMORY), "memory-not-excluded", f"{EDIT}.exclude_tools"),
    (whole(betas=None), "beta-header-unseen", "betas"),
    (
        whole(config(trigger="250k", clear_at_least="20k"), model="claude-opus-4-5"),
        "trigger-above-window",
        f"{EDIT}.trigger",
    ),
    (
        whole(config(clear_at_least="20k", exclude_tools=["memory", "Read"]), tools=MEMORY),
        "unknown-tool",
        f"{EDIT}.exclude_tools",
    ),
]


@pytest.mark.parametrize(("source", "rule", "path"), WARNINGS, ids=[rule for _, rule, _ in WARNINGS])
def test_each_risky_setting_is_one_warning_at_its_field(source, rule, path):
    assert found(source) == found(source, "warning") == [(rule, path)]


def test_what_ifs_stand_in_for_the_request():
    assert found(COMPACT, model="claude-opus-4-5") == [("model-unsupported", "edits.0")]
    assert found(config(trigger="30k"), cache="off") == []
    assert found(SOUND, memory_tool=True) == [("memory-not-excluded", "edits.0.exclude_tools")]


def test_the_command_lists_every_error_and_exits_1(tmp_path):
    bad = {"edits": [{"type": "clear_tool_uses"}, {"type": "compact_20260112", "triger": 1}]}
    done = cli("lint", save(tmp_path / "c.json", bad), "--json")
    assert done.exit_code == 1
    assert [f["rule"] for f in done.json()["findings"]] == ["unknown-edit", "unknown-field"]
    assert set(done.json()["findings"][0]) == {"rule", "severity", "path", "message"}
    assert "Did you mean trigger?" in cli("lint", bad).text


def test_warnings_exit_0_and_a_sound_config_prints_nothing():
    warned, sound = cli("lint", config(trigger="30k")), cli("lint", SOUND)
    assert (warned.exit_code, sound.exit_code, sound.output) == (0, 0, "")
    assert "0 errors, 1 warning" in warned.text


def test_what_cannot_be_read_exits_2(tmp_path):
    for arguments in (['{"edits": ['], [tmp_path / "none.json"], [SOUND, tmp_path / "none.jsonl"]):
        done = cli("lint", *arguments)
        assert (done.exit_code, done.stdout) == (2, "")
        assert done.stderr.startswith("ctxsim: ")


KEYS = st.sampled_from(["type", "name", "ttl", "content", "cache_control", "anthropic-beta", "edits"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "compaction", words(2)]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
FIELDS = [*whole(), "tools", "thinking", "compaction", "tool_choice", "extra_headers", "extra_body"]


@given(st.dictionaries(st.sampled_from(FIELDS), JUNK, min_size=1, max_size=2))
def test_a_damaged_request_gives_findings_with_a_place_and_a_fix(damage):
    for finding in ctxsim.lint(whole(base=5) | damage):
        assert finding.path
        assert ". " in finding.message


def test_the_docs_list_exactly_the_rules_that_exist():
    sources = [*Path(ROOT, "ctxsim/analysis/lint").glob("*.py"), ROOT / "ctxsim/config/validate.py"]
    code = "".join(path.read_text(encoding="utf-8") for path in sources)
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/lint.md").read_text(encoding="utf-8"), re.M)
    assert set(listed) == set(re.findall(r'(?:error|warning|Problem)\(\s*"([a-z-]+)"', code))
