"""Long work shows a bar on a terminal, without a thread that a forked worker could inherit half-way."""

import sys
import threading

from ctxsim.report import progress


def test_the_bar_follows_the_work_and_starts_no_thread(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", -1)
    before = set(threading.enumerate())
    with progress.progress_bar() as update:
        update("Reading", 1, 4)
        update("Searching", 3, 4)
        assert set(threading.enumerate()) <= before
    shown = capsys.readouterr().err
    assert [words in shown for words in ("Reading", "25%", "Searching", "75%")] == [True] * 4
