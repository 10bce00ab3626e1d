"""LangSmith's runs, as its SDK and LangChain's tracers dump them. Each run of type `llm` is a request."""

from collections.abc import Iterator
from typing import Any

from ctxsim.transcripts.calls import Calls, request_of
from ctxsim.transcripts.model import Thread
from ctxsim.transcripts.source import Source
from ctxsim.transcripts.stitch import Exchange, stitch
from ctxsim.transcripts.values import as_text, dig, find, first, logged_time, mapping

NAME = "langsmith"
PRIORITY = 20


def detect(source: Source) -> bool:
    return any(_runs(source))


def read(source: Source) -> list[Thread]:
    runs = {
        as_text(run.get("id")) or id(run): (line, run) for line, run in _runs(source) if not run.get("error")
    }
    ordered = sorted(runs.values(), key=lambda pair: logged_time(pair[1].get("start_time")) or 0)
    calls = Calls(source)
    return stitch((_exchange(calls, line, run) for line, run in ordered), source)


def _runs(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    return ((line, run) for line, value in source.records for run in find(value, _is_model_run))


def _is_model_run(value: dict[str, Any]) -> bool:
    return value.get("run_type") in ("llm", "chat_model") and "inputs" in value


def _exchange(calls: Calls, line: int, run: dict[str, Any]) -> Exchange:
    request = mapping(dig(run, "extra", "invocation_params")) | request_of(run["inputs"])
    request["model"] = first(request, "model", "model_name") or dig(run, "extra", "metadata", "ls_model_name")
    output = run.get("outputs")
    generation = next(find(dig(output, "generations"), bool), None)
    reply = first(generation, "message", "text") if generation else output
    return calls.traced(
        line, request, reply, logged_time(run.get("start_time")), usage=dig(output, "usage_metadata")
    )
