import gzip
import io
import json
import os
import sys
import zipfile

import pytest

from ctxsim.errors import InputError, TranscriptError
from ctxsim.transcripts import Source, UnrecognisedError, find_files, open_source, read_source
from ctxsim.transcripts.clock import seconds
from ctxsim.transcripts.formats import pi
from tests.transcripts import invariants
from tests.transcripts.logs import START, Log, jsonl, sent


def values(data):
    return [json.loads(line) for line in data.splitlines()]


def dumped(data, between, **options):
    return between.join(json.dumps(value, **options) for value in values(data))


SAVED_AS = {
    "gzip": gzip.compress,
    "two gzip members": lambda data: gzip.compress(data[:700]) + gzip.compress(data[700:]),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "bom on each line": lambda data: dumped(data, "\n\ufeff").encode("utf-8-sig"),
    "utf-16": lambda data: dumped(data, "\r\n", ensure_ascii=False).encode("utf-16"),
    "utf-16 in gzip": lambda data: gzip.compress(data.decode().encode("utf-16-be")),
    "blank and indented lines": lambda data: b"\n\n" + data.replace(b"\n", b" \n\n  "),
    "no last newline": bytes.rstrip,
    "pretty": lambda data: dumped(data, "\n", indent=2).encode(),
    "pretty, run together": lambda data: dumped(data, "", indent="\t").encode(),
    "one line": lambda data: dumped(data, "").encode(),
    "trailing commas": lambda data: data.replace(b"\n", b",\n"),
    "array": lambda data: json.dumps(values(data)).encode(),
    "pretty array": lambda data: json.dumps(values(data), indent=2, sort_keys=True).encode(),
    "nan in an unused field": lambda data: data.replace(b"}\n", b', "score": NaN}\n'),
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "log").write_bytes(data)
        return read_source(open_source(tmp_path / "log"))

    return read


@pytest.fixture
def log(fixtures):
    return (fixtures / "formats/claude-code.jsonl").read_bytes()


@pytest.mark.parametrize("name", ["claude-code.jsonl", "stream-json.jsonl", "pi.jsonl"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_a_log_reads_the_same_however_it_was_saved(read, fixtures, name, way):
    data = (fixtures / "formats" / name).read_bytes()
    assert read(SAVED_AS[way](data)) == read(data)


def test_standard_input_may_be_packed(read, log, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(log))))
    thread = read_source(open_source("-")).threads[0]
    assert (thread.source, thread.requests) == ("<stdin>", read(log).threads[0].requests)


@pytest.mark.parametrize("way", ["crlf", "bom", "utf-16", "pretty", "gzip"])
def test_a_last_line_that_is_cut_off_is_skipped_with_a_warning(read, log, way):
    transcript = read(SAVED_AS[way](log)[:-21])
    assert [request.id for request in transcript.threads[0].requests] == ["msg_cc1", "msg_cc2", "msg_cc4"]
    assert "not valid JSON" in transcript.warnings[0]


def test_warnings_for_damaged_lines_are_capped_and_quote_nothing(read, log):
    warnings = read(b"// PRIVATE\n" * 50 + log).warnings
    assert len(warnings) == 21
    assert warnings[0].endswith("log:1: skipped a line that is not valid JSON")
    assert warnings[-1].endswith("log: and 30 more damaged lines")


def test_a_reader_can_take_over_damaged_lines():
    source = Source("log", b'{"a": 1}\n{"b": "{"c": 2}"}\n')
    assert (source.records, source.damaged) == ([(1, {"a": 1})], [(2, '{"b": "{"c": 2}"}')])
    source.damaged.clear()
    assert source.warnings() == []


def test_lone_surrogates_are_replaced_and_pairs_and_backslashes_are_not():
    log = Log()
    log.user("\ud83d \U0001f600 \\ud83d \udc00")
    log.reply("m1", "ok")
    assert sent(log.read().threads[0]) == ["\ufffd \U0001f600 \\ud83d \ufffd"]


def test_bytes_that_are_not_utf8_are_reported(read, log):
    transcript = read(log.replace(b"Why", b"Caf\xe9"))
    assert sent(transcript.threads[0], 0)[0].startswith("Caf\ufffd")
    assert "log:2: some bytes are not UTF-8" in transcript.warnings[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (gzip.compress(b""), "empty"),
        (bytes(range(256)) * 4, "binary"),
        (b"\x89PNG\r\n" * 100_000, "binary"),
        (b"# Notes\n\nNothing here.\n", "not JSON"),
        (b"role: [unclosed\n", "neither JSON nor valid YAML"),
        (b'{"name": "shop", "version": 1}', "not a transcript"),
        (b'{"agentType": "Explore"}\n[1]\n7\n', "not a transcript"),
        (b'{\n  "name": "shop",\n  // a comment\n}', "log:3: not valid JSON"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_transcript_is_unrecognised(read, data, cause):
    with pytest.raises(UnrecognisedError, match=cause):
        read(data)


def test_a_document_that_is_cut_off_is_an_error_and_not_read_in_part(read, fixtures):
    lines = (fixtures / "formats/opencode.json").read_bytes().splitlines(keepends=True)
    with pytest.raises(TranscriptError, match="log:90: not valid JSON") as caught:
        read(b"".join(lines[:90]))
    assert not isinstance(caught.value, UnrecognisedError)


def test_damaged_gzip_and_a_missing_file_name_the_cause(read, log, tmp_path):
    with pytest.raises(TranscriptError, match="gzip data is damaged"):
        read(gzip.compress(log)[:-8] + bytes(8))
    with pytest.raises(TranscriptError, match="absent: No such file"):
        open_source(tmp_path / "absent")


def test_a_readers_stumble_becomes_an_error_that_quotes_no_value(fixtures, monkeypatch):
    monkeypatch.setattr(pi, "read", lambda source: int("PRIVATE"))
    with pytest.raises(TranscriptError, match=r"pi\.jsonl: this is not well-formed pi data") as caught:
        read_source(open_source(fixtures / "formats/pi.jsonl"))
    assert "PRIVATE" not in str(caught.value)


def test_a_format_can_be_named(log):
    assert read_source(Source("log", log), "stream-json").format == "stream-json"
    with pytest.raises(InputError, match=r"no format 'csv'.*claude-code"):
        read_source(Source("log", log), "csv")


def test_data_in_memory_reads_like_its_file(log):
    assert read_source(Source.of(values(log), "log")) == read_source(Source("log", log))


def test_yaml_is_plain_data_whatever_its_tags():
    data = b"---\nrole: !!python/unicode 'user'\nday: 2026-01-02\nrun: !!python/object/apply:print [x]\n"
    assert Source("log", data).records == [(1, {"role": "user", "day": "2026-01-02", "run": ["x"]})]


def test_an_archive_gives_its_json_members():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("header.json", '{"score": 1}')
        archive.writestr("notes.txt", "not JSON")
    assert list(Source("log", packed.getvalue()).members()) == [("header.json", {"score": 1})]
    with pytest.raises(TranscriptError, match="cannot read the ZIP archive"):
        list(Source("log", packed.getvalue()[:-30]).members())


@pytest.mark.parametrize(
    "stamp",
    [
        START,
        START * 1000,
        START * 10**9,
        "2026-05-28T20:26:40Z",
        "2026-05-28 22:26:40+02:00",
        "2026-05-28T20:26:40",
    ],
)
def test_timestamps_in_any_unit_or_zone_agree(stamp):
    assert seconds(stamp) == START


@pytest.mark.parametrize("stamp", [None, "soon", -1, True, float("nan"), 10**400], ids=range(6))
def test_a_timestamp_that_is_none_gives_no_time(stamp):
    assert seconds(stamp) is None


def session(path, name):
    log = Log(name)
    log.user("go")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jsonl(log.lines))
    return path


def found(root, *paths):
    return [(file.path.relative_to(root).as_posix(), file.named) for file in find_files(paths)]


def test_a_folder_is_walked_in_order_and_no_file_comes_twice(tmp_path):
    for name in ("b.jsonl", "a/z.jsonl", ".claude/c.jsonl", ".git/objects/x", "node_modules/y.json"):
        session(tmp_path / name, "s1")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "dangling").symlink_to(tmp_path / "absent")
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "b.jsonl")
    os.mkfifo(tmp_path / "pipe")
    assert found(tmp_path, tmp_path, tmp_path / "b.jsonl", tmp_path / "a") == [
        (".claude/c.jsonl", False),
        ("a/z.jsonl", False),
        ("b.jsonl", True),
    ]


def test_a_missing_path_is_an_error_before_any_file_is_given(tmp_path):
    with pytest.raises(TranscriptError, match="absent: No such file"):
        next(find_files([session(tmp_path / "a.jsonl", "s1"), tmp_path / "absent"]))


@pytest.mark.parametrize("name", ["s1.jsonl", "renamed.jsonl"])
def test_a_named_log_brings_its_own_subagents_alone(tmp_path, name):
    for path in (name, "agent-a.jsonl", "s1/subagents/agent-b.jsonl", "s1/subagents/agent-b.meta.json"):
        session(tmp_path / path, "s1")
    for path in ("s2.jsonl", "agent-c.jsonl", "s2/subagents/agent-d.jsonl"):
        session(tmp_path / path, "s2")
    expected = [(name, True), ("agent-a.jsonl", False), ("s1/subagents/agent-b.jsonl", False)]
    assert found(tmp_path, tmp_path / name) == expected
    assert found(tmp_path, tmp_path / "agent-a.jsonl") == [("agent-a.jsonl", True)]


def test_every_fixture_keeps_the_invariants(fixtures):
    files = [file for file in find_files(fixtures / "formats") if file.path.suffix != ".py"]
    assert files
    for file in files:
        invariants.check(read_source(open_source(file.path)))


def test_every_real_transcript_is_read_and_keeps_the_invariants(shared):
    folders = [
        path for path in (shared / "transcripts").iterdir() if path.is_dir() and path.name != "LICENSES"
    ]
    for file in find_files(folders):
        if not file.path.name.endswith(".meta.json"):
            transcript = read_source(open_source(file.path))
            invariants.check(transcript)
            for thread in (
                transcript.threads if transcript.format in ("claude-code", "stream-json", "pi") else []
            ):
                invariants.check_turns_are_whole(thread)
