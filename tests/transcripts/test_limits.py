"""Input past each stated limit is refused by a process that has too little memory to hold it."""

import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import Source, limits, read_source
from tests.transcripts.logs import Log, call, jsonl

MB = 1 << 20
READ_UNDER_A_CAP = """
import resource, sys
from ctxsim.errors import TranscriptError
from ctxsim.transcripts import open_source, read_source
from ctxsim.transcripts.formats import all_formats

all_formats()
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + (150 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    read_source(open_source(sys.argv[1]))
except TranscriptError as error:
    print(error)
"""


def repeated(start, piece, total):
    """A small gzip file that unpacks to `start` and then over `total` bytes of `piece`."""
    member = gzip.compress(piece * (4 * MB // len(piece)))
    return gzip.compress(start) + member * (total // (4 * MB) + 2)


def zipped(size):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("samples/1_epoch_1.json", "{}")
        with archive.open("header.json", "w") as member:
            for _ in range(size // MB + 1):
                member.write(b" " * MB)
    return packed.getvalue()


def multiplying_aliases():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    return "\n".join(["role: &a0 []", *levels]).encode()


LINE = b'{"role": "user", "content": "' + b"a" * 4064 + b'"}\n'
PAST_A_LIMIT = {
    "line": (
        lambda: repeated(b'{"role": "', b"a", limits.MAX_LINE_BYTES),
        "line at byte 0 is over the limit",
    ),
    "size": (lambda: repeated(b"", LINE, limits.MAX_UNPACKED_BYTES), "unpacked file is over the limit"),
    "lines": (lambda: repeated(LINE, b"\n", limits.MAX_LINES), "limit of 50,000,000 lines"),
    "damaged lines": (lambda: LINE + b"x\n" * MB, "not JSON than the limit of 100,000"),
    "zeros": (lambda: repeated(b"", b"\0", 8 * limits.MAX_UNPACKED_BYTES), "binary"),
    "member": (lambda: zipped(limits.MAX_LINE_BYTES), "unpacked member is over the limit"),
    "json depth": (lambda: LINE + b"[" * MB + b"]" * MB, "log:2: the data is nested deeper"),
    "yaml depth": (lambda: b"role:\n" + b"- " * 300 + b"x", "nested deeper"),
    "yaml brackets": (lambda: b"role: " + b"[" * MB, " nest"),  # Some builds of libyaml refuse it first.
    "yaml aliases": (multiplying_aliases, "aliases expanded, is over the limit"),
    "yaml loop": (lambda: b"role: &a [*a]", "aliases expanded, is over the limit"),
    "large table": (lambda: repeated(b"id,role\n", b"1,user\n", 500 * MB), "not JSON"),
    "large json": (lambda: repeated(b"", b'{"x": 1, "y": 2}\n', 200 * MB), "holds no messages"),
    "memory": (lambda: repeated(b"", LINE, 200 * MB), "not enough memory"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_in_little_memory(case, tmp_path):
    make, message = PAST_A_LIMIT[case]
    (tmp_path / "log").write_bytes(make())
    command = [sys.executable, "-c", READ_UNDER_A_CAP, tmp_path / "log"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert message in done.stdout, done.stderr


def log_with_input_of_depth(depth):
    log = Log()
    log.user("go")
    log.reply("m1", call("a") | {"input": {"tree": "HERE"}})
    return Source("log", jsonl(log.lines).replace(b'"HERE"', b"[" * depth + b"]" * depth))


def test_nesting_is_read_up_to_the_limit_and_refused_past_it():
    assert read_source(log_with_input_of_depth(limits.MAX_DEPTH - 10)).threads
    with pytest.raises(TranscriptError, match="log:2: the data is nested deeper than the limit of 200"):
        read_source(log_with_input_of_depth(limits.MAX_DEPTH))


def test_data_in_memory_that_holds_itself_is_refused():
    messages = []
    messages.append(messages)
    with pytest.raises(TranscriptError, match="nested deeper"):
        Source.of({"messages": messages}, "request")


def test_objects_beside_a_request_in_memory_are_not_followed():
    request = {"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "Hi"}]}
    transcript = read_source(Source.of(request | {"on_error": pytest.fail}, "request"))
    assert len(transcript.threads[0].requests) == 1
