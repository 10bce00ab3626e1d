import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ctxsim
from ctxsim.engine import RequestResult, Totals
from tests.docs.pages import BLOCK, COMMANDS, PAGES, REQUEST, ROOT, make_project, refreshed, run_command
from tests.live.loopback import KEY, serving

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
EXAMPLE = re.compile(r"^(```python|ctxsim )", re.MULTILINE)


@pytest.fixture
def project(tmp_path, monkeypatch):
    make_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield


@each_page
def test_output_and_tables_are_current(page, project):
    assert page.read_text() == refreshed(page.read_text()), "run `make docs`"


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name)
def test_commands_and_code_run(page, project):
    from_the_reader = {"request": REQUEST, "request_body": REQUEST, "messages": REQUEST["messages"]}
    names, ran = {"ctxsim": ctxsim, "json": json, **from_the_reader}, 0
    for language, code in BLOCK.findall(page.read_text()):
        if language == "sh":
            ran += len([run_command(line) for line in code.splitlines() if line.startswith("ctxsim ")])
        elif language == "python" and "def test_" in code:
            Path("test_example.py").write_text(code)
            for flags in (["--ctxsim-update"], []):
                subprocess.run([sys.executable, "-m", "pytest", *flags], check=True)
            ran += 1
        elif language == "python":
            exec(code, names)
            ran += 1
    assert ran


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help_run(name, project):
    Path("run.jsonl").write_text(Path("demo.jsonl").read_text())
    examples = re.findall(r"^(?: *|Example: )(ctxsim .*)", COMMANDS[name].help, re.MULTILINE)
    assert [run_command(example) for example in examples]


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)(\S+?)\)", page.read_text())]
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page.name}: {link}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link
    assert set(PAGES[1:]) <= {page.parent / link for page, link in links if page == PAGES[0]}


def test_the_python_page_names_all_that_is_public():
    text = (ROOT / "docs" / "python.md").read_text()
    names = [*ctxsim.__all__, *Totals.__struct_fields__, *RequestResult.__struct_fields__]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", text)] == []
