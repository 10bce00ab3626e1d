"""The recorder, through the real SDK against the loopback server."""

import asyncio
import gc
import json
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from ctxsim.errors import InputError, TranscriptError
from ctxsim.live import record
from ctxsim.transcripts import open_source, read_source
from ctxsim.transcripts.model import Breakpoint
from tests.live.loopback import KEY
from tests.proof.reference import TOOLS
from tests.proof.runs import marked
from tests.proof.strategies import amount, text, thought, words

ASK = {"model": "claude-opus-5-5", "max_tokens": 100, "messages": [{"role": "user", "content": "Go."}]}
RICH_REPLY = [
    {"type": "compaction", "content": "So far, so good."},
    thought(5),
    text("Caf\u00e9 \u2028 \U0001f350"),
    {"type": "tool_use", "id": "toolu_0", "name": "read", "input": {"path": "a.txt"}},
]
EDITING = {
    "betas": ["context-management-2025-06-27"],
    "context_management": {
        "edits": [{"type": TOOLS, "trigger": amount("tool_uses", 2), "keep": amount("tool_uses", 1)}]
    },
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "logs" / "run.jsonl"


def read(path):
    return read_source(open_source(path))


def recorded_requests(path):
    return [request for thread in read(path).threads for request in thread.requests if request.billed]


def chat(client, turns, opening="Go."):
    """An agent that moves its cache mark along, in the one list that it keeps changing."""
    messages = []
    for turn in range(turns):
        for message in messages:
            message["content"][-1].pop("cache_control", None)
        messages.append({"role": "user", "content": [marked(text(f"{opening} {turn} {words(200)}"), "1h")]})
        reply = client.messages.create(**{**ASK, "messages": messages, "system": words(3000)})
        messages.append({"role": "assistant", "content": [block.to_dict() for block in reply.content]})


def plain_call(client):
    client.beta.messages.create(**ASK)


def raw_stream(client):
    list(client.beta.messages.create(**ASK, stream=True))


def helper_stream(client):
    with client.beta.messages.stream(**ASK) as stream:
        assert stream.get_final_message().content[2].text == RICH_REPLY[2]["text"]


def unread_body(client):
    with client.beta.messages.with_streaming_response.create(**ASK) as response:
        assert response.parse().id == "msg_0"
        assert response.elapsed is not None


async def async_call(client):
    await client.beta.messages.create(**ASK)


async def async_stream(client):
    async with client.beta.messages.stream(**ASK) as stream:
        await stream.until_done()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "call", [plain_call, raw_stream, helper_stream, unread_body, async_call, async_stream]
)
def test_every_kind_of_call_records_the_same_exchange(api, path, call, packed):
    async def run_async():
        async with record(api.client(anthropic.AsyncAnthropic), path) as client:
            await call(client)

    api.reply, api.gzip = lambda body: RICH_REPLY, packed
    before = time.time()
    asyncio.run(run_async()) if call.__name__.startswith("async") else call(record(api.client(), path))
    [thread] = read(path).threads
    [request] = thread.requests
    assert thread.messages[-1] == {"role": "assistant", "content": RICH_REPLY}
    assert (request.id, request.model, request.whole) == ("msg_0", ASK["model"], True)
    assert request.recorded.usage.uncached == api.answered[0]["usage"]["input_tokens"]
    assert (request.recorded.usage.output, request.recorded.output_complete) == (25, True)
    assert before - 0.001 <= request.time <= time.time()


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_is_recorded_with_its_edits(api, path, stream):
    @anthropic.beta_tool
    def read_page(number: int) -> str:
        """Return a page."""
        return words(700 + number)

    def reply(body):
        turn = len(body["messages"]) // 2
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": "read_page", "input": {"number": turn}}
        return [call] if turn < 5 else [text("Done.")]

    api.reply = reply
    runner = record(api.client(), path).beta.messages.tool_runner
    runner(
        **ASK, **EDITING, tools=[read_page], cache_control={"type": "ephemeral"}, stream=stream
    ).until_done()
    [thread] = read(path).threads
    assert [request.recorded.cleared_tool_uses for request in thread.requests] == [0, 0, 0, 2, 2, 4]
    reads = [request.recorded.usage.cache_read for request in thread.requests]
    assert reads == [message["usage"]["cache_read_input_tokens"] for message in api.answered]
    assert any(reads)
    sent, _ = api.bodies["msg_5"]
    assert thread.messages[1:-1] == sent["messages"][1:]
    body = thread.requests[-1].body
    assert (body["tools"], body["context_management"]) == (sent["tools"], EDITING["context_management"])
    assert EDITING["betas"][0] in body["betas"]


def test_the_file_grows_linearly_and_keeps_each_requests_marks(api, tmp_path):
    def size(turns):
        path = tmp_path / f"{turns}.jsonl"
        chat(record(api.client(), path), turns)
        marks = [request.breakpoints for request in recorded_requests(path)]
        assert marks == [(Breakpoint(2 * turn, 0, "1h"),) for turn in range(turns)]
        return path.stat().st_size

    small, medium, large = size(2), size(12), size(22)
    assert large - medium == pytest.approx(medium - small, rel=0.02)
    assert (large - medium) / 10 < len(words(200)) + 1000


def test_a_client_made_for_each_call_still_writes_each_part_once(api, path):
    client = api.client()
    for _ in range(3):
        record(record(client, path), path).messages.create(**ASK, system="A long system prompt.")
    assert path.read_text().count("A long system prompt.") == 1
    assert path.read_text().count('{"call":') == 3


def test_no_secret_is_written_and_only_the_owner_can_read(api, path):
    client = record(api.client(default_headers={"x-gateway-token": "hush-1"}), path)
    path.chmod(0o644)
    server = {
        "type": "url",
        "name": "docs",
        "url": "https://example.com/hush-2",
        "authorization_token": "hush-3",
    }
    client.beta.messages.create(
        **ASK, mcp_servers=[server], metadata={"user_id": "hush-4"}, extra_body={"api_key": "hush-5"}
    )
    assert len(recorded_requests(path)) == 1
    assert KEY not in path.read_text()
    assert "hush" not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_failed_attempts_and_other_endpoints_are_left_out(api, path):
    client = record(api.client(max_retries=1), path)
    api.faults = iter([529, None, 400])
    client.messages.create(**ASK)
    with pytest.raises(anthropic.BadRequestError):
        client.messages.create(**ASK)
    client.messages.count_tokens(model=ASK["model"], messages=ASK["messages"])
    assert path.read_text().count('{"call":') == 1


def test_a_stream_that_is_cut_still_fails_for_the_agent_and_is_recorded_as_incomplete(api, path):
    api.faults = iter(["cut"])
    with pytest.raises(anthropic.APIConnectionError):
        raw_stream(record(api.client(), path))
    [request] = recorded_requests(path)
    assert request.recorded.usage.prompt == api.answered[0]["usage"]["input_tokens"]
    assert not request.recorded.output_complete


def test_an_abandoned_stream_is_recorded(api, path):
    stream = record(api.client(), path).messages.create(**ASK, stream=True)
    next(stream)
    del stream
    gc.collect()
    assert [request.id for request in recorded_requests(path)] == ["msg_0"]


def test_threads_and_a_killed_process_share_a_file(api, path):
    script = (
        "import os, sys, anthropic; from ctxsim.live import record\n"
        "client = record(anthropic.Anthropic(api_key=sys.argv[1], base_url=sys.argv[2]), sys.argv[3])\n"
        f"for _ in range(3): client.messages.create(**{ASK})\n"
        "os._exit(9)"
    )
    with (
        subprocess.Popen([sys.executable, "-c", script, KEY, api.url, path]) as other,
        ThreadPoolExecutor(6) as pool,
    ):
        client = record(api.client(), path)
        list(pool.map(lambda n: chat(client, 5, f"Agent {n}."), range(6)))
    assert other.returncode == 9
    transcript = read(path)
    assert transcript.warnings == []
    assert sorted(len(thread.requests) for thread in transcript.threads) == [3] + [5] * 6


def test_a_torn_line_costs_only_its_own_call(api, path):
    client = record(api.client(), path)
    chat(client, 3)
    os.truncate(path, path.stat().st_size - 40)
    chat(client, 2, "After the crash.")
    transcript = read(path)
    assert [len(thread.requests) for thread in transcript.threads] == [2, 2]
    assert len(transcript.warnings) == 1


def test_a_file_that_is_moved_away_is_started_again_whole(api, path):
    client = record(api.client(), path)
    chat(client, 2)
    path.rename(path.with_suffix(".old"))
    chat(client, 3)
    assert (len(recorded_requests(path)), read(path).warnings) == (3, [])


@pytest.mark.parametrize("target", ["notes.txt", "notes.txt/run.jsonl", "."])
def test_a_path_that_cannot_be_used_warns_once_and_breaks_nothing(api, tmp_path, caplog, target):
    notes = tmp_path / "notes.txt"
    notes.write_text("Mine.")
    mode = notes.stat().st_mode
    client = record(api.client(), tmp_path / target)
    assert client.messages.create(**ASK).content[0].text == "All done."
    assert len(list(client.messages.create(**ASK, stream=True))) > 3
    assert (notes.read_text(), notes.stat().st_mode) == ("Mine.", mode)
    assert [entry.levelname for entry in caplog.records if "could not record" in entry.message] == ["WARNING"]


def test_something_other_than_a_client_is_refused(path):
    with pytest.raises(InputError, match="not a client of the anthropic SDK"):
        record(object(), path)


@pytest.mark.parametrize("unrecorded", [0, 1])
def test_a_server_held_thread_is_put_together_again(api, path, unrecorded):
    options = {"thread": {"type": "create"}, "system": "Be brief."}
    for client in [api.client()] * unrecorded + [record(api.client(), path)] * 3:
        reply = client.beta.messages.create(**ASK, **options)
        options = {"thread": {"type": "continue", "previous_message_id": reply.id}}
    transcript = read(path)
    [thread] = transcript.threads
    assert [(request.end, request.whole) for request in thread.requests] == [
        (n, not unrecorded) for n in (1, 3, 5)
    ]
    assert thread.requests[-1].body.get("system") == (None if unrecorded else "Be brief.")
    assert len(transcript.warnings) == unrecorded


def test_the_frozen_recording_opens_and_a_newer_version_is_refused(fixtures, tmp_path):
    frozen = fixtures / "stored/recording-v1.jsonl"
    transcript = read(frozen)
    [thread] = transcript.threads
    assert (transcript.format, transcript.warnings) == ("recording", [])
    assert [request.recorded.cleared_tool_uses for request in thread.requests] == [0, 0, 0, 2]
    assert thread.requests[-1].breakpoints == (Breakpoint(6, 0),)

    header, rest = frozen.read_text().split("\n", 1)
    newer = tmp_path / "newer.jsonl"
    newer.write_text(f"{json.dumps(json.loads(header) | {'version': 2})}\n{rest}")
    with pytest.raises(TranscriptError, match="recording version 2"):
        read(newer)
