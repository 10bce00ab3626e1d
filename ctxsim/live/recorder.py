"""Watch an SDK client's calls to the Messages API, as middleware, and hand each one to a `Journal`.

Nothing here may raise into the agent's call or change what it receives.
"""

import logging
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anthropic
import httpx2

from ctxsim.live.journal import Sent, journal_at, snapshot
from ctxsim.transcripts.streams import events_in, folded

_log = logging.getLogger("ctxsim")


class Recorder(anthropic.Middleware):
    """Records each successful attempt. Failed ones are not billed, so they are left out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._journal = journal_at(path)
        self._last_fault = ""
        with self._harmless():  # A bad path is reported now, not after the run.
            self._journal.start()

    def handle(self, request: anthropic.APIRequest, call_next: anthropic.CallNext) -> Any:
        started = time.time()
        response = call_next(request)
        with self._harmless():
            self._watch(request, response.http_response, started)
        return response

    async def handle_async(self, request: anthropic.APIRequest, call_next: anthropic.AsyncCallNext) -> Any:
        started = time.time()
        response = await call_next(request)
        with self._harmless():
            self._watch(request, response.http_response, started)
        return response

    def _watch(self, request: anthropic.APIRequest, response: httpx2.Response, started: float) -> None:
        if not (request.path.endswith("/v1/messages") and response.is_success):
            return
        betas = response.request.headers.get_list("anthropic-beta", split_commas=True)
        sent = snapshot(request.json, betas, started)
        if response.is_closed:
            self._journal.append(sent, _reply(response))
        else:
            headers = response.headers
            response.stream = _Tap(response.stream, lambda chunks: self._finish(sent, headers, chunks))

    def _finish(self, sent: Sent, headers: httpx2.Headers, chunks: list[bytes]) -> None:
        with self._harmless():
            self._journal.append(
                sent, _reply(httpx2.Response(200, headers=headers, content=b"".join(chunks)))
            )

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            fault = f"{type(error).__name__}: {error}"
            if fault != self._last_fault:
                _log.warning("ctxsim could not record to %s. %s", self.path, fault)
            self._last_fault = fault


def _reply(response: httpx2.Response) -> dict[str, Any]:
    if "event-stream" in response.headers.get("content-type", ""):
        return folded(events_in(response.text)) or {}
    return dict(response.json()) if response.content else {}


class _Tap(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A response body that keeps what passes through it, at the reader's own pace."""

    def __init__(self, body: Any, finish: Callable[[list[bytes]], None]) -> None:
        self._body = body
        self._chunks: list[bytes] = []
        # Runs once: on close or, for a stream that the agent abandons, on collection or at exit.
        self._finish = weakref.finalize(self, finish, self._chunks)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._body:
            self._chunks.append(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._body:
            self._chunks.append(chunk)
            yield chunk

    def close(self) -> None:
        self._finish()
        self._body.close()

    async def aclose(self) -> None:
        self._finish()
        await self._body.aclose()
