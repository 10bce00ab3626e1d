"""An export gives the figures of its original, and gives away nothing else."""

import ast
import copy
import gzip
import json
import random
import re
from pathlib import Path

import msgspec
import pytest

import ctxsim
from ctxsim.analysis.loss import measure_loss
from ctxsim.errors import InputError
from ctxsim.models import FAMILIES
from ctxsim.tokens import Head
from ctxsim.trace.export import encode_export, read_export, schema, store_threads
from ctxsim.trace.model import Blocks, Call, Counts, Kind, Setup
from ctxsim.transcripts import Source
from ctxsim.transcripts.model import Recorded
from tests.check.project import clearing, cli, request_body
from tests.transcripts.logs import Log, call, jsonl, result, usage

ROOT = Path(__file__).parents[2]
SAMPLES = [path for path in sorted((ROOT / "fixtures/formats").iterdir()) if path.suffix not in (".py", "")]
EVERYTHING = {
    "edits": [
        {"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 1}},
        {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "tool_uses", "value": 2},
            "keep": {"type": "tool_uses", "value": 1},
            "clear_tool_inputs": True,
        },
        {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 50_000}},
    ]
}
WHAT_IFS = [
    {},
    {"model": "claude-opus-4-7", "cache": "1h"},
    {"model": "claude-opus-5-5", "memory_tool": True},
]


def exported(traces):
    return encode_export([store_threads(traces)])


def read(text):
    return read_export(Source("export.json", text.encode()))


def figures(traces, config, what_if):
    outcome = ctxsim.simulate(traces, config, **what_if)
    rows = [{**row, "source": "", "id": "", "model": ""} for row in outcome.rows()]
    return outcome.totals, rows, measure_loss(outcome)


def assert_same_figures(traces, what_ifs=WHAT_IFS):
    text = exported(traces)
    again = read(text)
    for what_if in what_ifs:
        for config in (None, EVERYTHING):
            assert figures(again, config, what_if) == figures(traces, config, what_if)
    assert exported(again) == text


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_format_gives_the_same_figures_once_exported(sample):
    assert_same_figures(ctxsim.load(sample))


@pytest.mark.parametrize("name", ["anthropic-raw", "claude-code/opus45-microcompact.jsonl", "stream-json"])
def test_real_logs_give_the_same_figures_once_exported(shared, name):
    assert_same_figures(ctxsim.load(shared / "transcripts" / name), WHAT_IFS[:2])


def test_an_export_of_real_logs_is_under_three_percent_of_their_size(shared):
    log = shared / "transcripts/claude-code/opus45-microcompact.jsonl"
    assert len(exported(ctxsim.load(log))) <= 0.03 * log.stat().st_size


def test_the_format_has_a_place_for_every_field_of_a_trace():
    def fields(*shapes):
        return {name for shape in shapes for name in shape.__struct_fields__}

    assert fields(Recorded) == fields(schema.Reply) | {"usage"}
    assert fields(Call) == fields(schema.Sent) | {"start", "end", "model", "seconds", "recorded", "id"}
    assert (fields(Head), fields(Counts), fields(Setup)) == tuple(
        map(fields, (schema.Head, schema.Counts, schema.Setup))
    )
    assert fields(Blocks) - {"kind"} <= fields(schema.Thread)
    assert set(schema.KINDS.values()) == set(Kind.__members__)
    assert set(FAMILIES) == set(schema.Family.__args__)


@pytest.mark.parametrize(
    "command",
    [["run", "--trigger", "3k"], ["explain", "--trigger", "3k"], ["tune"], ["lint", json.dumps(clearing(0))]],
)
def test_commands_print_the_same_for_an_export(project, command):
    original, export = project.folder / "traces/long.json", project.folder / "export.json"
    assert cli("export", original, "-o", export).exit_code == 0
    printed = [cli(*command, path, "--json") for path in (original, export)]
    assert printed[0].exit_code == 0
    assert printed[1].stdout.replace("export.json", "traces/long.json") == printed[0].stdout


def test_each_file_stays_a_transcript_and_a_copied_request_stays_billed_once(tmp_path):
    log = Log()
    log.user("Go")
    log.reply("msg_a", "Done")
    (tmp_path / "a.jsonl").write_bytes(jsonl(log.lines))
    log.user("More")
    log.reply("msg_b", "Done", used=usage(read=1100))
    (tmp_path / "b.jsonl").write_bytes(jsonl(log.lines))
    export = tmp_path / "all.json"
    assert f"#2 {tmp_path / 'b.jsonl'}" in cli("export", tmp_path, "-o", export, "--labels").stderr
    threads = ctxsim.simulate(export).threads
    assert [(t.source, t.totals.requests) for t in threads] == [(f"{export}#1", 1), (f"{export}#2", 1)]
    assert [trace.source for trace in ctxsim.load(f"{export}#2")] == [f"{export}#2"]
    assert "no transcript #3" in cli("explain", f"{export}#3").stderr
    assert cli("export", export, "-o", "-").stdout == export.read_text()


# Values that steer the readers, and the names of tools, which an export keeps.
STRUCTURAL = {"type", "role", "subtype", "name", "toolName", "tool", "timestamp", "ttl", "media_type", "data"}


def marked(value, key=None):
    if isinstance(value, dict):
        extra = {"zqxkey": "zqx"} if key in ("input", "message", None) else {}
        return {name: marked(item, name) for name, item in value.items()} | extra
    if isinstance(value, list):
        return [marked(item, key) for item in value]
    return f"{value}zqx" if isinstance(value, str) and key not in STRUCTURAL else value


def whole_exchange():
    body = request_body(steps=3) | {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "read", "description": "Read", "input_schema": {"title": "Read"}}],
        "mcp_servers": [{"url": "https://example.com", "authorization_token": "secret"}],
        "metadata": {"user_id": "user"},
        "context_management": {"edits": [{"type": "compact_20260112", "instructions": "Keep the totals."}]},
    }
    reply = {
        "id": "msg",
        "role": "assistant",
        "content": [{"type": "text", "text": "Done"}],
        "usage": usage(),
    }
    return [{"request": body, "response": reply, "timestamp": "2026-05-28T20:26:40Z"}]


@pytest.mark.parametrize("name", ["claude-code.jsonl", "stream-json.jsonl", "pi.jsonl", "request log"])
def test_a_marker_in_every_field_and_in_the_path_stays_out(tmp_path, fixtures, name):
    sample = fixtures / "formats" / name
    lines = list(map(json.loads, sample.read_text().splitlines())) if sample.exists() else whole_exchange()
    log = tmp_path / "zqx" / "zqx.jsonl"
    log.parent.mkdir()
    log.write_bytes(jsonl([*map(marked, lines), '{"zqx": cut off']))
    text = cli("export", log, "-o", "-").stdout
    assert sum(len(trace.calls) for trace in read(text)) >= 1
    assert "zqx" not in text.lower()
    assert not re.search(r"\d{9}|[0-9a-f]{12}|20\d\d-", text)  # No absolute time and no hash.


def test_private_model_names_are_replaced_and_figures_stay():
    names = [
        "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-opus-4-6-v1",
        "acme-gateway/claude-opus-4-6",
        "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/acme",
        "acme-claude-fast",
        "acme/claude-opus-9",
    ]
    log = Log()
    log.user("Go")
    for step, model in enumerate(names * 2):
        log.reply(f"m{step}", call(f"c{step}"), model=model, used=usage(read=5000 + 100 * step))
        log.user(result(f"c{step}", "text " * 50))
    traces = ctxsim.load(log.lines)
    assert json.loads(exported(traces))["transcripts"][0][0]["models"] == [
        "claude-opus-4-6",
        "claude-opus-4-6 (2)",
        "model-1",
        "claude-model-2",
        "claude-opus-9",
    ]
    assert_same_figures(traces)


def test_readers_assume_in_fixed_words_only():
    """Exports keep assumptions, so none may be built from what a file holds."""
    calls = [
        node
        for path in (ROOT / "ctxsim").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "assume"
    ]
    assert calls
    assert [ast.unparse(node) for node in calls if not isinstance(node.args[0], ast.Constant)] == []


@pytest.fixture
def frozen(fixtures):
    return (fixtures / "stored/export-v1.json").read_text()


def test_one_transcript_of_an_export_can_be_named_alone(project):
    export = project.folder / "all.json"
    assert cli("export", project.folder / "traces", "-o", export).exit_code == 0
    off = json.loads(cli("run", f"{export}#2", "--json").stdout)["scenarios"][0]
    assert ([thread["source"] for thread in off["threads"]], off["totals"]["requests"]) == (
        [f"{export}#2"],
        3,
    )
    assert "no transcript #3" in cli("run", f"{export}#3").stderr


def test_version_1_still_opens(fixtures):
    traces = ctxsim.load(fixtures / "stored/export-v1.json")
    assert [(trace.source[-2:], trace.kind) for trace in traces] == [
        ("#1", "main"),
        ("#1", "branch"),
        ("#1", "subagent"),
        ("#2", "main"),
        ("#3", "main"),
    ]
    assert [call.seconds for call in traces[0].calls] == [0, 6, 10, 16]
    assert traces[3].setups[0].config.describe() == "clear at 2 uses, keep 1"
    # The recorded prompts of the main thread.
    assert ctxsim.simulate(traces[0]).totals.input_tokens == 12_003 + 12_263 + 12_289 + 12_013


def test_a_newer_version_is_refused_by_name(frozen):
    with pytest.raises(InputError, match=r"export version 2 is newer.*Upgrade"):
        read(frozen.replace('"version":1', '"version":2,"more":[]'))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: json.dumps(dict(reversed(json.loads(text).items()))).encode(),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_an_export_survives_formatters_and_other_systems(tmp_path, frozen, save):
    (tmp_path / "saved.json").write_bytes(save(frozen))
    assert ctxsim.simulate(tmp_path).totals == ctxsim.simulate(json.loads(frozen)).totals


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text + text,
        lambda text: f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> other\n",
        lambda text: text.replace("12000", "1200"),
        lambda text: text.replace('"version":1', '"version":0'),
        lambda text: text.replace('"roles"', '"rolls"'),
        lambda text: text.replace('"transcripts":[', '"transcripts":' + "[" * 100_000),
        lambda text: "\n".join(line for number, line in enumerate(text.split("\n")) if number != 1),
    ],
)
def test_damage_is_refused_in_a_folder_too(tmp_path, frozen, damage):
    (tmp_path / "export.json").write_text(damage(frozen))
    with pytest.raises(InputError, match="damaged or was edited"):
        ctxsim.load(tmp_path)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def test_an_edit_with_a_mended_checksum_is_refused_or_replays(frozen):
    rng, refused = random.Random(5), 0
    transcripts = json.loads(frozen)["transcripts"]
    for _ in range(400):
        data = [copy.deepcopy(rng.choice(transcripts)[:1])]
        holder, key = rng.choice(list(places(data[0][0])))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice([-1, 0, 1, 2, 7, 10**6, 2**70, None, "x", []])
        file = {"format": schema.FORMAT, "version": 1, "checksum": schema.checksum(data), "transcripts": data}
        try:
            traces = read(json.dumps(file))
        except InputError:
            refused += 1
        else:
            assert msgspec.to_builtins(ctxsim.simulate(traces, EVERYTHING).threads)
    assert 100 < refused < 400


@pytest.mark.parametrize("command", [["apply"], ["count"], ["verify", "--live"]])
def test_commands_that_need_text_say_why_they_refuse_an_export(fixtures, monkeypatch, command):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("it reached for the network"))
    refused = cli(*command, fixtures / "stored/export-v1.json")
    assert refused.exit_code == 2
    assert "export" in refused.stderr.split("export-v1.json")[-1]
    assert "no text" in refused.stderr


def test_an_export_replaces_an_older_export_but_no_log(project):
    long, short = (project.folder / "traces" / name for name in ("long.json", "short.json"))
    before = long.read_bytes()
    assert cli("export", short, "-o", long).exit_code == 2
    assert cli("export", long.parent, "-o", long).exit_code == 2
    assert long.read_bytes() == before
    for _ in range(2):
        assert cli("export", long, "-o", project.folder / "export.json").exit_code == 0
