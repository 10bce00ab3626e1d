"""`run`, `explain` and `demo`, as a user sees them."""

import csv
import gzip
import io
import json
import subprocess
import sys

import pytest
from pytest import approx

import ctxsim
from tests.core.runs import (
    BASE,
    CLEAR,
    FLOOR,
    FREED,
    OUTPUT,
    TURN,
    Session,
    body,
    clearing,
    exchange,
    save,
    save_lines,
    usage,
    usd,
)

FLAGS = ("--trigger", "58k", "--keep", "1")


def test_off_is_first_and_is_what_the_log_recorded(steady, cli):
    off, edited = cli.json("run", steady, *FLAGS)["scenarios"]
    assert (off["name"], off["config"], edited["config"]) == ("off", None, clearing())
    read = FLOOR + sum(range(BASE, BASE + 6 * TURN, TURN))
    assert off["totals"] == {
        "requests": 7,
        "input_tokens": 350_000,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": 350_000 - read,
        "output_tokens": 7 * OUTPUT,
        "peak_input_tokens": 80_000,
        "cache_breaks": 0,
        "compactions": 0,
        "overflows": 0,
        "input_cost_usd": approx(usd(read=read, written=350_000 - read)),
        "cost_usd": approx(usd(read=read, written=350_000 - read, output=7 * OUTPUT)),
    }


def test_a_break_has_its_cause_place_and_price(steady, cli):
    (thread,) = cli.json("run", steady, *FLAGS)["scenarios"][1]["threads"]
    request = thread["requests"][4]
    assert (thread["source"], request["id"]) == (str(steady), "msg_4")
    assert request["applied_edits"] == [
        {"type": CLEAR, "cleared_tool_uses": 3, "cleared_input_tokens": approx(3 * FREED, abs=3)}
    ]
    broken = request["cache_break"]
    assert (broken["cause"], broken["message"], broken["block"]) == ("tool_clearing", 2, 0)
    # What was cached beyond the stable prefix, less the three results, is written again.
    assert broken["rewritten_tokens"] == approx(BASE + 3 * TURN - FLOOR - 3 * FREED, abs=10)
    assert broken["cost_usd"] == approx(usd(written=1, read=-1) * broken["rewritten_tokens"])


def test_every_interface_gives_the_same_bill(steady, cli):
    cost = ctxsim.simulate(steady, clearing()).totals.cost_usd
    rows = list(csv.DictReader(io.StringIO(cli("run", steady, *FLAGS, "--csv").stdout)))
    assert sum(float(row["cost_usd"]) for row in rows if row["scenario"] != "off") == approx(cost)
    assert cli.json("run", steady, "-c", json.dumps(clearing()))["scenarios"][1]["totals"]["cost_usd"] == cost
    assert ctxsim.sweep(steady, [None, clearing()]).cost_usd[1] == cost
    assert ctxsim.run(steady, [clearing()]).outcomes[1].totals.cost_usd == cost
    assert f"${cost:.2f}" in cli.prose("run", steady, *FLAGS)


def test_with_no_config_it_compares_the_transcripts_own_and_the_defaults(tmp_path, cli):
    scenarios = cli.json("run", save(tmp_path / "a.json", body(context_management=clearing())))["scenarios"]
    assert [s["name"] for s in scenarios[:1] + scenarios[2:]] == ["off", "clearing", "compaction", "both"]
    assert scenarios[1]["config"] == clearing()


def test_the_verdict_comes_first_and_says_why_nothing_changed(steady, cli):
    assert cli.prose("run", steady, "--trigger", "500k").startswith(
        "No change: the peak of 80k never reached the 500k trigger. Leave it off"
    )


def test_an_overflow_is_billed_counted_and_named(tmp_path, cli):
    path = save(tmp_path / "a.json", body(20, model="claude-sonnet-4-5"))
    off, edited = (scenario["totals"] for scenario in cli.json("run", path, *FLAGS)["scenarios"])
    assert (off["requests"], off["overflows"], edited["overflows"]) == (21, 2, 0)
    assert "2 requests would overflow" in cli.prose("run", path, "--trigger", "500k")


@pytest.mark.parametrize("command", ["run", "explain"])
def test_output_fits_80_columns_and_holds_no_control_codes(tmp_path, cli, command):
    tool = "=mcp__" + "very_long_" * 12 + "\x1b[2J\x07[bold]"
    path = Session(tool=tool).steady(9).save(tmp_path / ("x" * 100 + ".jsonl"))
    printed = cli(command, path, *FLAGS, "--exclude-tool", "y" * 100).output
    assert max(map(len, printed.splitlines())) <= 80
    assert all(line.isprintable() for line in printed.splitlines())


def test_a_name_cannot_become_a_formula(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Session(name="@SUM(1)").steady(2).save(tmp_path / "=1+1.jsonl")
    row = next(csv.DictReader(io.StringIO(cli("run", "=1+1.jsonl", "--csv").stdout)))
    assert (row["source"], row["id"]) == ("'=1+1.jsonl", "'@SUM(1)_0")


def test_a_gzipped_log_on_standard_input_reads_as_the_file(steady, cli):
    piped = cli.json("run", "-", stdin=gzip.compress(steady.read_bytes()))
    assert piped["scenarios"][0]["totals"] == cli.json("run", steady)["scenarios"][0]["totals"]


def test_a_damaged_line_is_skipped_with_its_number(tmp_path, steady, cli):
    lines = steady.read_text().splitlines()
    (path := tmp_path / "a.jsonl").write_text("\n".join([*lines[:3], '{"type": "assis', *lines[3:]]))
    done = cli("run", path, "--json")
    assert json.loads(done.stdout)["scenarios"][0]["totals"]["requests"] == 7
    assert "a.jsonl:4" in done.stderr.replace("\n", "")


@pytest.mark.parametrize("content", [None, b"", b"\x89PNG\r\n\x1a\n\0\0", b'{"name": "a package"}', b"Notes"])
def test_a_file_that_is_no_transcript_is_refused_by_name(tmp_path, cli, content):
    if content is not None:
        (tmp_path / "odd.json").write_bytes(content)
    assert "odd.json" in cli.refusal("run", tmp_path / "odd.json")


@pytest.mark.parametrize("start", [("run", "--html"), ("tune", "--html"), ("tune", "-o"), ("export", "-o")])
def test_an_output_never_replaces_a_transcript(tmp_path, cli, steady, start):
    path = Session().steady(2).save(tmp_path / "a.jsonl")
    before = path.read_bytes()
    for inputs in (path, tmp_path, steady):  # The last is what a forgotten name and a shell pattern give.
        assert "Name another file" in cli.refusal(*start, path, inputs)
    assert path.read_bytes() == before


def test_an_earlier_report_is_replaced(tmp_path, cli, steady):
    for flags in (["--include-text"], []):
        cli("run", steady, "--html", tmp_path / "report.html", *flags)
    assert "the the" not in (tmp_path / "report.html").read_text()


def test_a_malformed_config_in_a_body_is_refused_and_one_that_a_server_took_is_named(tmp_path, cli):
    request = body(1, context_management={"edits": [{"type": "trim_20270101"}]})
    assert "a.json: context_management.edits.0.type" in cli.refusal("run", save(tmp_path / "a.json", request))
    log = save_lines(tmp_path / "b.jsonl", [exchange(0, request, usage(30_000))])
    assert "trim_20270101" in cli("run", log).stderr


def test_explain_says_why_a_request_did_or_did_not_clear(steady, cli):
    assert "not above the trigger" in cli.prose("explain", steady, *FLAGS, "--request", 3)
    assert "60,000 tokens is above the trigger of 58,000" in cli.prose(
        "explain", steady, *FLAGS, "--request", 4
    )
    assert "clear_at_least" in cli.prose("explain", steady, *FLAGS, "--clear-at-least", "50k", "--request", 4)
    assert "--request" in cli.refusal("explain", steady, *FLAGS, "--request", 7)


def test_the_demo_opens_no_socket():
    code = """
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
from ctxsim.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", code, "demo"], capture_output=True, text=True, check=True)
    assert "cache breaks cost" in done.stdout


@pytest.mark.parametrize("arguments", [[""], ["--html", ""], ["--model", ""]])
def test_an_unset_shell_variable_is_refused(steady, cli, arguments):
    assert "its value is empty" in cli.refusal("run", steady, *arguments)


@pytest.mark.parametrize("command", ["explain", "count", "apply"])
def test_a_second_config_is_not_dropped_in_silence(tmp_path, cli, command):
    request = save(tmp_path / "request.json", body(2))
    assert "takes one config" in cli.refusal(command, request, "-c", "off", "-c", "{}")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["-o", "-"], "goes to a file"),
        (["-o", "out", "--html", "./out"], "two outputs"),
        (["-o", "pyproject.toml"], "its 'project' would be lost"),
        (["-o", "request.json"], "its 'system' would be lost"),
        (["-o", "settings.py"], "Python source"),
    ],
)
def test_tune_writes_over_nothing_but_a_config(tmp_path, monkeypatch, steady, cli, options, reason):
    monkeypatch.chdir(tmp_path)
    files = {"pyproject.toml": "[project]\n", "request.json": '{"system": "Hi"}', "settings.py": "A = 1\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert reason in cli.refusal("tune", steady, *options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_tune_replaces_an_earlier_config(tmp_path, steady, cli):
    cli("tune", steady, "-o", save(tmp_path / "context.json", clearing()))


def test_count_says_what_it_leaves_out_of_a_request(tmp_path, cli):
    request = save(tmp_path / "request.json", body(2))
    done = cli("count", request, "--model", "claude-haiku-4-5", "--compact-at", "60k")
    assert "does not support compaction" in done.stderr
    save(request, body(2) | {"context_managment": clearing()})
    assert "Write context_management" in cli.refusal("count", request)
