"""Made-up agent runs, as request bodies."""

from itertools import accumulate, cycle, repeat

from msgspec.structs import replace

import ctxsim

MODEL = "claude-sonnet-4-6"
INPUT_USD, READ_USD, WRITE_USD, OUTPUT_USD = 3e-6, 0.3e-6, 3.75e-6, 15e-6


def step(size, tool="read", **arguments):
    """One call, whose result has about `size` tokens."""
    return tool, arguments, size


def reads(count, size, first=0):
    return [step(size, path=f"{number}.txt") for number in range(first, first + count)]


def body(steps, *, model=MODEL, cached=True, ttl="5m", system=1500, said=0):
    """A string among `steps` ends the turn with that prompt. `said` is the model's own text at each step."""
    messages = [{"role": "user", "content": "Tidy the ledger."}]
    for number, one in enumerate(steps):
        if isinstance(one, str):
            messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": one}]
            continue
        tool, arguments, size = one
        text = [{"type": "text", "text": "word " * said}] if said else []
        use = {"type": "tool_use", "id": f"call_{number}", "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "line " * size}
        messages += [{"role": "assistant", "content": [*text, use]}, {"role": "user", "content": [result]}]
    request = {"model": model, "messages": messages, "system": [{"type": "text", "text": "rule " * system}]}
    if cached:
        request["cache_control"] = request["system"][0]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
    return request


def run(steps, *, source="run", gaps=None, **options):
    """Return the traces of one run. `gaps` are the seconds between its requests, repeated as needed."""
    (trace,) = ctxsim.load(body(steps, **options))
    times = accumulate(cycle(gaps), initial=0.0) if gaps else repeat(None)
    calls = [replace(call, seconds=now) for call, now in zip(trace.calls, times, strict=False)]
    return [replace(trace, source=source, calls=calls)]


def edit(outcome, kind):
    """Return the edit of an outcome whose type starts with `kind`, or None."""
    edits = outcome.config["edits"] if outcome.config else []
    return next((one for one in edits if one["type"].startswith(kind)), None)
