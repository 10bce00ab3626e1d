"""A small project with checks in it, and the command line run in this process."""

import json

from typer.testing import CliRunner

from ctxsim.cli import build_app

MODEL = "claude-sonnet-4-6"
APP = build_app()


def cli(*arguments):
    return CliRunner().invoke(APP, [str(argument) for argument in arguments], catch_exceptions=False)


def words(text):
    """Undo the wrapping."""
    return " ".join(text.split())


def request_body(steps=16, size=900, model=MODEL, first_tool="skill"):
    """One turn of a cached agent. The first call loads a skill, and each later one reads a file."""
    messages = [{"role": "user", "content": "Tidy the ledger."}]
    for step in range(steps):
        tool, name = "read" if step else first_tool, f"call_{step}"
        use = {"type": "tool_use", "id": name, "name": tool, "input": {"path": f"{step % 9}.txt"}}
        result = {"type": "tool_result", "tool_use_id": name, "content": "line " * size}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    return {"model": model, "cache_control": {"type": "ephemeral"}, "messages": messages}


def clearing(at_least=6000, **more):
    edit = {
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": "input_tokens", "value": 3000},
        "keep": {"type": "tool_uses", "value": 3},
        "clear_at_least": {"type": "input_tokens", "value": at_least},
    }
    return {"edits": [edit | more]}


class Project:
    """A folder with a config, two transcripts and, once `checks` is called, a ctxsim.toml."""

    def __init__(self, folder):
        self.folder = folder
        self.write("context.json", clearing())
        self.write("traces/long.json", request_body())
        self.write("traces/short.json", request_body(steps=2))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def checks(self, **keys):
        keys = {"name": "ledger", "config": "context.json", "transcripts": ["traces/*"], **keys}
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None]
        return self.write("ctxsim.toml", "\n".join(["[[check]]", *lines, ""]))

    def check(self, *options):
        return cli("check", self.folder / "ctxsim.toml", *options)

    def assertion(self, rule, *options):
        [check] = json.loads(self.check("--json", *options).stdout)["checks"]
        return next(assertion for assertion in check["assertions"] if assertion["rule"] == rule)
