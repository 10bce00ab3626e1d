import json

import pytest
from typer.testing import CliRunner

from ctxsim.cli import build_app
from tests.core.runs import Session


class Cli:
    """Runs the command line in this process. A traceback fails the test."""

    def __init__(self):
        self.app = build_app()

    def __call__(self, *arguments, exit=0, stdin=None):
        done = CliRunner().invoke(self.app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert done.exit_code == exit, done.output
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def prose(self, *arguments):
        """Return what is printed, with its line breaks undone."""
        return " ".join(self(*arguments).stdout.split())

    def refusal(self, *arguments, **options):
        done = self(*arguments, exit=2, **options)
        assert done.stdout == ""
        return done.stderr


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """A log of seven requests, from 20,000 to 80,000 tokens, each of which reads all of the last."""
    return Session().steady(7).save(tmp_path_factory.mktemp("logs") / "steady.jsonl")
