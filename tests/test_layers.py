"""Imports go one way."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import ctxsim

PACKAGE = Path(ctxsim.__file__).parent
LAYERS = [
    *("errors", "files", "models", "config"),
    *("transcripts", "tokens", "trace", "engine", "requests", "live", "analysis", "report"),
    *("api", "cli", "pytest_plugin", "__init__", "__main__"),
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_part_imports_only_from_those_before_it():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in PACKAGE.rglob("*.py")
        for name in imports_of(path)
        if name.startswith("ctxsim.")
        and LAYERS.index(name.split(".")[1]) > LAYERS.index(Path(path.relative_to(PACKAGE).parts[0]).stem)
    ]
    assert backwards == []


def test_the_engine_does_no_input_or_output():
    used = {name for path in (PACKAGE / "engine").glob("*.py") for name in imports_of(path)}
    outside = ("os", "io", "sys", "pathlib", "time", "datetime", "ctxsim.files")
    assert [
        name for name in used if name.startswith(tuple(f"{m}." for m in outside)) or name in outside
    ] == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import ctxsim.cli as cli; cli.build_app()", {"numpy", "tokenizers", "anthropic", "plotly"}),
        ("import ctxsim.pytest_plugin", {"numpy", "typer", "msgspec"}),
        ("from ctxsim.cli.demo import demo; demo()", {"anthropic", "plotly", "PIL", "pypdf", "distributed"}),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
    assert unwanted & set(loaded.split()) == set()
