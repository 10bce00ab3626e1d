"""No check passes on what is left of a damaged log, unless that was exported on purpose."""

import gzip
import json

import pytest

from ctxsim import InputError
from ctxsim.pytest_plugin import Checker
from tests.check.project import cli, request_body
from tests.check.test_accidents import BUDGET, assert_refused
from tests.transcripts.logs import Log, jsonl, usage


def session():
    log = Log()
    for turn in range(40):
        log.user(f"Step {turn}")
        log.reply(f"msg_{turn}", "Done", used=usage(read=1000 + 100 * turn))
    return jsonl(log.lines)


def with_line(line):
    *lines, last = session().splitlines(keepends=True)
    return b"".join([*lines, line + b"\n", last])


TORN = b'{"type": "assistant", "message": {"id'


DAMAGED = {
    "torn.jsonl": with_line(TORN),
    "zeroed.jsonl": with_line(b"\0" * 200),
    "after-comments.jsonl": b"// note\n" * 25 + with_line(TORN),
    "no-message.jsonl": with_line(b'{"type": "assistant", "uuid": "x", "sessionId": "s"}'),
    "cut.jsonl.gz": gzip.compress(session())[:-8],
    "bad-request.jsonl": jsonl([request_body(2), {**request_body(3), "messages": [{"role": "user"}, 7]}]),
    "cut.json": json.dumps(request_body()).encode()[:-40],
    "binary.jsonl": bytes(range(256)),
}


@pytest.fixture(params=DAMAGED)
def damaged(request, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "traces" / request.param).write_bytes(DAMAGED[request.param])
    return request.param


def test_a_check_refuses_it_and_writes_no_baseline(project, damaged):
    project.checks(transcripts="traces", baseline="baseline.json")
    assert_refused(project.check("--update"), damaged)
    assert not (project.folder / "baseline.json").exists()


def test_the_fixture_refuses_it(project, damaged):
    with pytest.raises(InputError, match=damaged):
        Checker(project.folder / "test_it.py", "test_it", update=False)(None, "traces", **BUDGET)


def test_its_export_warns_and_can_then_be_checked(project):
    log, export = project.folder / "torn.jsonl", project.folder / "rest.json"
    log.write_bytes(DAMAGED["torn.jsonl"])
    assert "torn.jsonl:80: skipped" in cli("export", log, "-o", export).stderr
    project.checks(transcripts="rest.json", **BUDGET)
    assert project.check().exit_code == 0


def test_stray_text_an_unfinished_last_line_and_other_files_are_no_damage(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "traces/noted.jsonl").write_bytes(
        b'// "env": staging\nWarning: slow\n' + session()[:-40]
    )
    project.write("traces/README.md", "Recorded in staging.")
    project.write("traces/agent-1.meta.json", {"agentType": "Explore"})
    assert cli("export", "traces", "-o", "all.json").exit_code == 0
    project.checks(transcripts=["traces", "all.json"], **BUDGET)
    assert project.check().exit_code == 0


def test_an_export_of_a_real_log_with_comments_can_be_checked(project, shared):
    log = shared / "transcripts/claude-code/opus45-bad-lines.jsonl"
    assert cli("check", "--init", project.folder / "ctxsim.toml", log).exit_code == 0
