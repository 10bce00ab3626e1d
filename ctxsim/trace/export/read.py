"""Recognise an export and turn it back into traces, refusing one that is not as it was written."""

import re
from typing import Any

import msgspec

from ctxsim.config import OFF
from ctxsim.config.validate import validate
from ctxsim.errors import TranscriptError
from ctxsim.trace.export import schema
from ctxsim.trace.export.coherence import first_fault
from ctxsim.trace.model import Blocks, Call, Counts, Kind, Setup, Trace
from ctxsim.transcripts import Source
from ctxsim.transcripts.model import Recorded, Usage

# Also matches a file that is cut off or has a merge conflict, which must not pass for some other JSON.
_OPENING = re.compile(
    rb'(?:<{7}.*\n)?\s*\{\s*(?:"\w+"\s*:\s*\d+\s*,\s*){0,2}"format"\s*:\s*"%b"' % schema.FORMAT.encode()
)
_KINDS = {letter: Kind[name].value for letter, name in schema.KINDS.items()}


def is_export(source: Source) -> bool:
    """Say whether `source` was written by `ctxsim export`."""
    if source.data and schema.FORMAT.encode() not in source.data:
        return False
    return bool(_OPENING.match(source.data)) or next(source.head(), {}).get("format") == schema.FORMAT


def refuse_export(source: Source, command: str) -> None:
    """Stop `command`, which needs the text of the messages, if `source` is an export."""
    if is_export(source):
        cause = f"this is an export, which holds sizes but no text, and {command} needs the messages"
        raise TranscriptError(source.name, cause, "Pass the original.")


def read_export(source: Source) -> list[Trace]:
    """Return an export's traces. If it holds several transcripts, their sources end in #1, #2 and so on."""
    transcripts = _parse(source).transcripts
    traces = []
    for number, threads in enumerate(transcripts, 1):
        label = f"{source.name}#{number}" if len(transcripts) > 1 else source.name
        for thread in threads:
            if field := first_fault(thread):
                raise _damaged(label, f"`{field}` does not fit the rest")
            traces.append(_trace(thread, label))
    return traces


def _damaged(place: str, what: str) -> TranscriptError:
    cause = f"this export is damaged or was edited: {what}"
    return TranscriptError(place, cause, "Restore it, or run `ctxsim export` again.")


def _parse(source: Source) -> schema.Export:
    try:
        data = msgspec.json.decode(source.data, type=dict) if source.data else next(source.head())
        if type(version := data.get("version")) is int and version > schema.VERSION:
            cause = f"export version {version} is newer than this ctxsim reads (version {schema.VERSION})"
            raise TranscriptError(source.name, cause, "Upgrade ctxsim.")
        export = msgspec.convert(data, schema.Export)
        intact = export.version == schema.VERSION and export.checksum == schema.checksum(data["transcripts"])
    except (msgspec.DecodeError, msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise _damaged(source.name, str(error)) from None
    if not intact:
        raise _damaged(source.name, "its checksum does not match")
    return export


def _trace(thread: schema.Thread, label: str) -> Trace:
    def spread(values: list[int], letters: str, otherwise: int = 0) -> list[int]:
        remaining = iter(values)
        return [next(remaining) if kind in letters else otherwise for kind in thread.kinds]

    blocks = Blocks(
        kind=[_KINDS[letter] for letter in thread.kinds],
        flags=spread(thread.flags, "co"),
        tool=spread(thread.tool, "co", -1),
        call_offset=spread(thread.call_offset, "o"),
        same_call=spread(thread.same_call, "c"),
        same_target=spread(thread.same_target, "c"),
    )
    return Trace(
        source=label,
        kind=thread.kind,
        starts_midway=thread.starts_midway,
        roles=thread.roles,
        message_blocks=thread.message_blocks,
        blocks=blocks,
        tools=thread.tools,
        setups=[_setup(setup, label) for setup in thread.setups],
        calls=[_call(request, thread.models) for request in thread.requests],
        counts={
            family: msgspec.convert(msgspec.to_builtins(counts), Counts)
            for family, counts in thread.counts.items()
        },
        assumptions=thread.assumptions,
    )


def _setup(setup: schema.Setup, label: str) -> Setup:
    config, problems = validate(setup.config) if setup.config else (OFF, [])
    if problems:
        raise _damaged(label, f"a recorded config is malformed at {problems[0].path}")
    return Setup(setup.prefix, setup.mark_prefixes, config)


def _call(request: schema.Request, models: list[str | None]) -> Call:
    recorded = None
    if request.usage:
        reply: dict[str, Any] = msgspec.structs.asdict(request.reply)
        for passes in ("later_passes", "compactions"):
            reply[passes] = tuple(Usage(*usage) for usage in reply[passes])
        recorded = Recorded(Usage(*request.usage), **reply)
    return Call(
        start=request.start,
        end=request.end,
        model=models[request.model],
        seconds=None if request.milliseconds is None else request.milliseconds / 1000,
        recorded=recorded,
        **msgspec.structs.asdict(request.sent),
    )
