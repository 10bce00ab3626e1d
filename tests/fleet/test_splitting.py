"""However the work is split, the results are the same to the last byte."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import ctxsim
from ctxsim.analysis import fleet, tasks
from ctxsim.analysis.tune import survey
from ctxsim.config import config_from_flags
from tests.check.project import cli, words
from tests.fleet.runs import PADDING, save, session
from tests.transcripts.logs import jsonl

CONFIG = config_from_flags(trigger="30k", keep=3, clear_at_least="10k")
STEPS = {"a": 30, "b": 3, "c": 22, "d": 9, "e": 14}
RESUMED_STEPS = 4
REQUESTS = sum(STEPS.values()) + RESUMED_STEPS
COMMANDS = {
    "run": ("run", "logs", "--json", "--config", json.dumps(CONFIG)),
    "table": ("run", "logs"),
    "tune": ("tune", "logs", "--json", "--max-peak", "100k"),
    "export": ("export", "logs", "-o", "-"),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Sessions, a resumed one and a copy that are tasks away from their originals, and two other files."""
    folder = tmp_path_factory.mktemp("fleet")
    for name, steps in STEPS.items():
        save(folder / f"logs/{name}.jsonl", session(name, steps), PADDING)
    save(folder / "logs/resumed.jsonl", session("more", RESUMED_STEPS, session("a", STEPS["a"])), PADDING)
    save(folder / "logs/spare/b.jsonl", session("b", STEPS["b"]))
    (folder / "logs/cut.json").write_text('{"messages": [{"role": "user", "content": "Ti')
    (folder / "logs/notes.txt").write_text("Not a log.")
    return folder


@pytest.fixture(autouse=True)
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)


def printed(*arguments):
    done = cli(*arguments)
    assert done.exit_code == 0, done.stderr
    return done.stdout, [line for line in done.stderr.splitlines() if not line.endswith("%")]


@pytest.fixture(scope="module")
def serial(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        return {name: printed(*command, "--jobs", 1) for name, command in COMMANDS.items()}


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback, whose folder is not the client's."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, scheduler_kwargs=scheduler, **options) as started:
        yield started


def test_a_resumed_run_and_a_copy_are_billed_once_and_bad_files_are_named(serial):
    report = json.loads(serial["run"][0])
    off, cleared = report["scenarios"]
    billed = [request["id"] for thread in off["threads"] for request in thread["requests"]]
    assert off["totals"]["requests"] == len(set(billed)) == len(billed) == REQUESTS
    assert cleared["totals"]["input_tokens"] < off["totals"]["input_tokens"]
    assert report["transcripts"] == len(STEPS) + 1
    assert report["warnings"][0].startswith("Left out logs/cut.json:1: not valid JSON")
    assert "Skipped 1 file that is not a transcript." in report["warnings"]


def test_streaming_gives_the_totals_of_loading_everything(serial):
    streamed = json.loads(serial["run"][0])["scenarios"][1]["totals"]
    loaded = ctxsim.simulate(ctxsim.load("logs"), CONFIG).totals
    assert streamed == pytest.approx({key: getattr(loaded, key) for key in streamed}, rel=1e-12)


@pytest.mark.parametrize("name", COMMANDS)
def test_local_processes_print_what_one_does(serial, name):
    assert printed(*COMMANDS[name], "--jobs", 3) == serial[name]


@pytest.mark.parametrize("name", ["run", "tune"])
def test_a_dask_cluster_prints_what_one_process_does(serial, cluster, name):
    before = cluster.scheduler.n_tasks
    assert printed(*COMMANDS[name], "--cluster", cluster.scheduler_address) == serial[name]
    assert cluster.scheduler.n_tasks >= before + 3


def test_a_cluster_names_a_bad_file_as_it_was_given(cluster):
    done = cli("run", "logs/a.jsonl", "logs/cut.json", "--cluster", cluster.scheduler_address)
    assert done.exit_code == 2
    assert done.stderr.startswith("ctxsim: logs/cut.json:1: not valid JSON")


def test_a_cluster_with_another_version_is_refused(cluster, monkeypatch, tmp_path):
    (newer := tmp_path / "ctxsim-9.9.dist-info").mkdir()
    (newer / "METADATA").write_text("Name: ctxsim\nVersion: 9.9\n")
    monkeypatch.syspath_prepend(tmp_path)
    done = cli("run", "logs", "--cluster", cluster.scheduler_address)
    assert done.exit_code == 2
    assert "Install ctxsim 9.9 on the scheduler and on every worker" in words(done.stderr)


def test_an_address_that_is_none_is_refused():
    pytest.importorskip("distributed")
    done = cli("run", "logs", "--cluster", "carrier-pigeon://127.0.0.1")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith("ctxsim: --cluster: cannot reach")


EXECUTORS = {
    "threads": lambda: ThreadPoolExecutor(4),
    "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
}


@pytest.mark.parametrize("kind", EXECUTORS)
def test_any_executor_gives_what_none_does(serial, monkeypatch, kind):
    alone = ctxsim.run("logs", [CONFIG])
    monkeypatch.setattr(tasks, "_TASK_BYTES", 1)
    with EXECUTORS[kind]() as executor:
        split = ctxsim.run("logs", [CONFIG], executor=executor)
        tuning = ctxsim.tune("logs", max_peak="100k", executor=executor)
    assert (split.rows(), split.sources, split.warnings) == (alone.rows(), alone.sources, alone.warnings)
    assert json.loads(json.dumps(tuning.to_json())) == json.loads(serial["tune"][0])


def test_tuning_gives_the_same_whether_traces_are_kept_or_read_again(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_TRANSCRIPTS", 2)
    monkeypatch.setattr(survey, "_HARDEST", 1)
    kept = ctxsim.tune("logs", max_peak="100k")
    monkeypatch.setattr(fleet, "_KEPT_BYTES", 0)
    assert ctxsim.tune("logs", max_peak="100k").to_json() == kept.to_json()
    assert kept.searched_transcripts < kept.transcripts


def test_standard_input_is_read_here_while_other_processes_take_the_files():
    command = [sys.executable, "-m", "ctxsim", "run", "logs", "-", "--json", "--keep", "3", "--jobs", "2"]
    done = subprocess.run(command, input=jsonl(session("piped", 5).lines), capture_output=True, check=True)
    assert json.loads(done.stdout)["scenarios"][0]["totals"]["requests"] == REQUESTS + 5
