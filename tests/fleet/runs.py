"""Folders of made-up Claude Code logs."""

import random

from tests.transcripts.logs import Log, call, jsonl, result, usage

PADDING = b" " * 1_100_000  # Two such files make a task.


def session(name, steps, log=None):
    """Return a log of `steps` requests, after those that `log` has."""
    rng, log = random.Random(name), log or Log(name)
    log.user(f"Tidy ledger {name}.")
    size = 0
    added = 12_000 + 500 * len(log.lines)
    for step in range(steps):
        use = call(f"{name}_{step}", rng.choice(["Read", "Grep"]))
        log.reply(f"msg_{name}_{step}", use, used=usage(size, added), stop="tool_use")
        size, words = size + added, rng.randrange(200, 9000)
        log.user(result(use["id"], "line " * words))
        added = words + 60
    return log


def save(path, log, padding=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jsonl(log.lines) + padding)
    return path


def save_sessions(folder, count, steps=2, padding=b""):
    return [save(folder / f"{n:04}.jsonl", session(f"s{n}", steps), padding) for n in range(count)]
