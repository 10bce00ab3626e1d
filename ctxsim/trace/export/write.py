"""Put traces into the export format, leaving out all that could identify their origin."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

import msgspec

from ctxsim.models import FAMILIES, get_model, is_claude
from ctxsim.models.names import canonical_id, tier_and_version
from ctxsim.trace.export import schema
from ctxsim.trace.model import Call, Kind, Trace

_LETTERS = {Kind[name].value: letter for letter, name in schema.KINDS.items()}


def store_threads(traces: Iterable[Trace]) -> list[schema.Thread]:
    """Count one transcript's traces for every family. The models keep their names until `encode_export`."""
    return [_thread(trace) for trace in traces]


def encode_export(transcripts: Iterable[list[schema.Thread]]) -> str:
    """Return the file: JSON in ASCII, with a line for each transcript."""
    aliases: dict[str, int] = {}
    data = [
        [
            msgspec.to_builtins(msgspec.structs.replace(thread, models=list(_public(thread.models, aliases))))
            for thread in threads
        ]
        for threads in transcripts
    ]
    lines = ",\n".join(json.dumps(threads, separators=(",", ":")) for threads in data)
    header = f'"format":"{schema.FORMAT}","version":{schema.VERSION},"checksum":{schema.checksum(data)}'
    return f'{{{header},"transcripts":[\n{lines}\n]}}\n'


def _public(names: list[str | None], aliases: dict[str, int]) -> Iterator[str | None]:
    """Rename models so that no account, region or private alias shows, and each resolves as it did.

    Two spellings of one model stay two, since recorded cache entries are followed by spelling.
    """
    spellings: Counter[str] = Counter()
    for name in names:
        model = get_model(name)
        if name is None or model.id == "unknown":
            yield name
        elif model.nearest is None or tier_and_version(name):
            spellings[public := canonical_id(name)] += 1
            yield public if spellings[public] == 1 else f"{public} ({spellings[public]})"
        else:
            yield f"{'claude-' * is_claude(name)}model-{aliases.setdefault(name, len(aliases) + 1)}"


def _thread(trace: Trace) -> schema.Thread:
    blocks = trace.blocks
    calls, results = ([kind == wanted for kind in blocks.kind] for wanted in (Kind.CALL, Kind.RESULT))
    either = [call or result for call, result in zip(calls, results, strict=True)]
    models = {name: index for index, name in enumerate(dict.fromkeys(call.model for call in trace.calls))}
    return schema.Thread(
        kind=trace.kind,
        starts_midway=trace.starts_midway,
        models=list(models),
        tools=trace.tools,
        assumptions=trace.assumptions,  # Fixed sentences of the readers, as a test holds.
        roles=trace.roles,
        message_blocks=trace.message_blocks,
        kinds="".join(_LETTERS[kind] for kind in blocks.kind),
        flags=list(compress(blocks.flags, either)),
        tool=list(compress(blocks.tool, either)),
        call_offset=list(compress(blocks.call_offset, results)),
        same_call=list(compress(blocks.same_call, calls)),
        same_target=list(compress(blocks.same_target, calls)),
        setups=[schema.Setup(s.prefix, s.mark_prefixes, s.config.to_api()) for s in trace.setups],
        requests=[_request(call, models[call.model]) for call in trace.calls],
        counts={
            family: msgspec.convert(msgspec.to_builtins(trace.counted(family)), schema.Counts)
            for family in FAMILIES
        },
    )


def _request(call: Call, model: int) -> schema.Request:
    usage, reply = None, schema.Reply()
    if recorded := call.recorded:
        usage = msgspec.structs.astuple(recorded.usage)
        reply = schema.Reply(**_fields(recorded, schema.Reply))
        reply.later_passes = tuple(map(msgspec.structs.astuple, recorded.later_passes))
        reply.compactions = tuple(map(msgspec.structs.astuple, recorded.compactions))
    milliseconds = None if call.seconds is None else round(call.seconds * 1000)
    sent = schema.Sent(**_fields(call, schema.Sent))
    return schema.Request(call.start, call.end, milliseconds, model, usage, reply, sent)


def _fields(value: object, shape: type[msgspec.Struct]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in shape.__struct_fields__}
