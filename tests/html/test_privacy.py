"""What a report gives away when it is forwarded."""

import pytest

from ctxsim.report.html.names import Names
from tests.check.project import cli
from tests.html.reports import CLEARING, data_of, everything_in, report, save
from tests.tune.agents import body, step

SECRETS = ("zebra-prompt", "zebra-input", "zebra-result", "zebra-reply")


@pytest.fixture
def logs(tmp_path):
    """A folder with two transcripts, in which a protected result is cleared, and a file that is broken."""
    folder = tmp_path / "home of someone/logs"
    for name, count in (("long", 10), ("short", 3)):
        request = body(
            [step(900, "memory" if n == 0 else "read", path=f"zebra-input/{n}") for n in range(count)]
        )
        request["messages"][0]["content"] = "zebra-prompt"
        request["messages"][1]["content"].insert(0, {"type": "text", "text": "zebra-reply"})
        result = request["messages"][2]["content"][0]
        result["content"] = "zebra-result " + result["content"]
        save(folder / f"{name}.json", request)
    return folder


def command(name, logs):
    if name != "check":
        (logs / "cut.json").write_text((logs / "long.json").read_text()[:2000])
        return [name, logs, *CLEARING * (name == "run")]
    edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 6000}}
    checks = save(logs.parent.parent / "project/context.json", {"edits": [edit]}).with_name("ctxsim.toml")
    keys = (
        f"config = 'context.json'\ntranscripts = ['{logs}']\nmax_cache_breaks = 0\nnever_clear = ['memory']"
    )
    checks.write_text(f"[[check]]\nname = 'ledger'\n{keys}\n")
    return [name, checks]


@pytest.mark.parametrize("name", ["run", "tune", "check"])
def test_text_and_folders_are_in_a_report_only_when_asked_for(tmp_path, logs, name):
    path, arguments = tmp_path / "report.html", command(name, logs)
    printed = report(path, *arguments)
    assert "home of someone" in str(printed)
    held = everything_in(path)
    assert "long.json" in held
    assert ("cut.json" in held) == (name != "check")
    assert [word for word in (*SECRETS, "someone", tmp_path.name) if word in held] == []

    report(path, *arguments, "--include-text")
    assert all(word in path.read_text("utf-8") for word in (*SECRETS, str(logs)))


def test_each_excerpt_belongs_to_its_block(tmp_path, logs):
    report(tmp_path / "r.html", "run", logs / "short.json", "--include-text")
    (thread,) = data_of(tmp_path / "r.html")["threads"]
    assert thread["excerpts"][:3] == ["zebra-prompt", "zebra-reply", '{"path": "zebra-input/0"}']
    assert thread["excerpts"][3].startswith("zebra-result line line")
    assert len(thread["excerpts"][3]) == 240


def test_an_export_has_no_excerpts_to_give(tmp_path, logs):
    assert cli("export", logs / "short.json", "-o", tmp_path / "trace.json").exit_code == 0
    report(tmp_path / "r.html", "run", tmp_path / "trace.json", "--include-text")
    assert data_of(tmp_path / "r.html")["threads"][0]["excerpts"] == []


def test_the_same_input_gives_the_same_file(tmp_path, logs):
    for name in ("a.html", "b.html"):
        report(tmp_path / name, "run", logs)
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_namesakes_keep_only_the_folders_that_tell_them_apart():
    sources = ["/home/me/a/x/run.json", "/home/me/b/x/run.json", "/home/me/b/x/other.json"]
    names = Names(sources, in_full=False)
    assert [names[source] for source in sources] == ["a/x/run.json", "b/x/run.json", "other.json"]


@pytest.mark.parametrize(
    ("sentence", "shown"),
    [
        ("At request 3 of /home/me/a.json, and/or later.", "At request 3 of a.json, and/or later."),
        ("Left out /home/my name/b.json:4: not JSON/YAML.", "Left out b.json:4: not JSON/YAML."),
        (r"Left out C:\Users\me\b.json: it is empty.", "Left out b.json: it is empty."),
        ("projects/-home-me-app/b.jsonl: nothing to replay", "b.jsonl: nothing to replay"),
        ("written to ../../home/me/baseline.json", "written to baseline.json"),
        ("Cache breaks (tools/system changed): 2.", "Cache breaks (tools/system changed): 2."),
    ],
)
def test_a_sentence_loses_its_folders_and_nothing_else(sentence, shown):
    assert Names(["/home/me/a.json"], in_full=False).within(sentence) == shown
