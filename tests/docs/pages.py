"""The docs' examples, the project that they are written for, and the parts of a page that are generated.

A `console` block is one command and its output, which a last line of "…" cuts short.
"""

import json
import re
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

from ctxsim.cli import build_app
from ctxsim.cli.demo import TRANSCRIPT

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMANDS = get_command(build_app()).commands
REQUEST = {"model": "claude-opus-5-5", "max_tokens": 1024, "messages": [{"role": "user", "content": "Hello"}]}


def make_project(folder):
    """Write the files that the docs take a reader to have."""
    example = ROOT / "fixtures" / "ci"
    shutil.copytree(example / "traces", folder / "traces")
    config = (example / "agent" / "context.json").read_text()
    files = {
        "demo.jsonl": TRANSCRIPT.read_text(),
        "logs/demo.jsonl": TRANSCRIPT.read_text(),
        "context.json": config,
        "agent/context.json": config,
        "agent/settings.py": f"CONTEXT_MANAGEMENT = {config}",
        "compact.yaml": "edits: [{type: compact_20260112, trigger: {type: input_tokens, value: 120000}}]",
        "request.json": json.dumps(REQUEST),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def run_command(line):
    """Return what a ctxsim command prints. It has to succeed."""
    done = CliRunner().invoke(build_app(), shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert done.exit_code == 0, f"{line}\n{done.output}"
    return done.stdout


def refreshed(text):
    """Return a page with today's output and tables. The working folder must hold a project."""
    text = BLOCK.sub(lambda block: _session(block[2]) if block[1] == "console" else block[0], text)
    tables = {"commands": _commands, "options": _options}
    return re.sub(
        r"(?s)(?<=<!-- )(\w+) -->\n.*?(?=<!-- /\1)", lambda m: f"{m[1]} -->\n{tables[m[1]]()}", text
    )


def _session(block):
    command, *shown = block.splitlines()
    lines = run_command(command.removeprefix("$ ")).splitlines()
    if shown[-1:] == ["…"]:
        lines = [*lines[: len(shown) - 1], "…"]
    return "\n".join(["```console", command, *lines, "```"])


def _table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _commands():
    rows = []
    for name, command in COMMANDS.items():
        arguments = [
            p.metavar + "..." * (p.nargs < 0 and p.required) for p in command.params if not _flags(p)
        ]
        rows.append([f"`{' '.join(['ctxsim', name, *arguments])}`", command.help.splitlines()[0]])
    return _table(["Command", "Does"], rows)


def _flags(parameter):
    return [name for name in parameter.opts if name.startswith("-")]


def _options():
    users = defaultdict(list)
    for name, command in COMMANDS.items():
        for option in command.params:
            if _flags(option) and not option.hidden:
                spelled = f"{', '.join(_flags(option))} {option.metavar or ''}".strip()
                users[f"`{spelled}`", " ".join(option.help.split())].append(name)
    rows = [[flag, ", ".join(names), meaning] for (flag, meaning), names in sorted(users.items())]
    return _table(["Option", "Of", "Meaning"], rows)
