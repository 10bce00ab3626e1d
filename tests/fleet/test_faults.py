"""One bad file loses only itself, and a run that is stopped leaves nothing behind."""

import os
import signal
import subprocess
import sys

import pytest

from ctxsim.analysis import fleet, tasks
from ctxsim.analysis.fleet import Fleet
from ctxsim.errors import ConfigError, TranscriptError
from tests.fleet.runs import PADDING, save_sessions

BAD = "0003.jsonl"


def count(traces):
    return len(traces[0].calls)


def fail(traces):
    return count(traces) // (not traces[0].source.endswith(BAD))


def die(traces):
    if traces[0].source.endswith(BAD):
        os._exit(9)
    return count(traces)


def refuse(traces):
    raise ConfigError("--model", "there is no such model")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_TASK_BYTES", 250_000)
    monkeypatch.setattr(fleet, "_AHEAD_PER_JOB", 1)  # So that some tasks come after the suspects.
    return save_sessions(tmp_path, 12)


@pytest.mark.parametrize(("job", "cause"), [(fail, "ZeroDivisionError"), (die, "a worker process died")])
def test_a_file_that_breaks_its_job_or_its_process_is_left_out(files, tmp_path, job, cause):
    many = Fleet(tmp_path, jobs=2)
    assert list(many.map(job)) == [(str(file), 2) for file in files if file.name != BAD]
    (warning,) = many.warnings
    assert warning.startswith(f"Left out {tmp_path / BAD}: ")
    assert cause in warning


def test_a_file_that_was_named_is_never_left_out(files):
    with pytest.raises(TranscriptError, match=f"{BAD}: a worker process died"):
        list(Fleet(files, jobs=2).map(die))
    with pytest.raises(ZeroDivisionError):
        list(Fleet(files).map(fail))


def test_a_fault_in_the_options_is_not_blamed_on_the_files(files, tmp_path):
    with pytest.raises(ConfigError, match="no such model"):
        list(Fleet(tmp_path, jobs=2).map(refuse))


def test_a_file_that_goes_between_two_passes_stops_the_run(files, tmp_path):
    many = Fleet(tmp_path)
    assert len(list(many.map(count))) == len(files)
    (tmp_path / BAD).unlink()
    with pytest.raises(TranscriptError, match=f"{BAD}: it changed or went"):
        list(many.map(count))


def test_past_the_most_warnings_the_files_left_out_are_counted(files, tmp_path, monkeypatch):
    monkeypatch.setattr(fleet, "MOST_WARNINGS", 2)
    for file in files[1:]:
        file.write_text('{"messages": [{"role"')
    many = Fleet(tmp_path)
    assert len(list(many.map(count))) == 1
    assert many.warnings[2:] == ["Left out 11 files in all."]


@pytest.mark.skipif(sys.platform == "win32", reason="uses a named pipe and process groups")
@pytest.mark.parametrize(("stop", "status"), [("ctrl-c", 130), ("kill", -9)])
def test_a_run_that_is_stopped_leaves_no_traceback_process_or_file(tmp_path, stop, status):
    psutil = pytest.importorskip("psutil")
    save_sessions(tmp_path / "logs", 6, padding=PADDING)
    os.mkfifo(endless := tmp_path / "endless")
    command = [sys.executable, "-m", "ctxsim", "run", "logs", endless, "--jobs", "2", "--html", "out.html"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    run = subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes)
    with endless.open("wb"):  # Returns once a worker is reading it, and keeps that one busy.
        workers = psutil.Process(run.pid).children(recursive=True)
        if stop == "kill":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT)  # As a terminal does.
        out, errors = run.communicate(timeout=60)  # Every worker holds these pipes until it ends.
    assert len(workers) >= 2
    assert (run.returncode, out, errors.strip()) == (status, b"", b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["endless", "logs"]


@pytest.mark.skipif(sys.platform != "linux", reason="only there do workers inherit the shell's pipes")
def test_workers_read_a_pipe_of_the_shell(tmp_path):
    first, *_ = save_sessions(tmp_path / "logs", 3, padding=PADDING)
    first.rename(tmp_path / "moved")
    script = f'"{sys.executable}" -W error -m ctxsim run logs $LOG --jobs 2 --csv | wc -l'
    piped, named = (
        subprocess.run(
            ["bash", "-c", script.replace("$LOG", log)], cwd=tmp_path, capture_output=True, check=True
        )
        for log in ("<(cat moved)", "moved")
    )
    assert (int(piped.stdout), piped.stderr) == (int(named.stdout), b"")
