"""Parse a YAML cassette as plain data, within the limits."""

from typing import Any

import yaml

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import limits

_NODE_BYTES = 16  # What a node counts for beside its text, so that empty ones cannot multiply for free.


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """A safe loader that reads dates, and the Python tags which VCR.py writes, as the data under them."""


def _untagged(loader: Any, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node)
    return loader.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


for _tag in (None, "tag:yaml.org,2002:timestamp"):
    _Loader.add_constructor(_tag, _untagged)


def load_all(data: bytes, name: str) -> list[Any]:
    """Return the documents in `data`."""
    if len(data) > limits.MAX_YAML_BYTES:
        raise limits.too_big(name, "the YAML", limits.MAX_YAML_BYTES)
    try:
        _check_expansion(data, name)
        return list(yaml.load_all(data, _Loader))
    except TranscriptError:
        raise
    except (yaml.YAMLError, ValueError, LookupError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}:{mark.line + 1}" if mark else name
        cause = f"this is neither JSON nor valid YAML ({getattr(error, 'problem', 'a value is malformed')})"
        kind = TranscriptError if b"interactions:" in data else limits.UnrecognisedError
        raise kind(place, cause, "Mend the file or record it again.") from None


def _check_expansion(data: bytes, name: str) -> None:
    """Refuse deep nesting, which would crash the C loader, and aliases that multiply or loop."""
    size = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", size))
            sizes[event.anchor or ""] = limits.MAX_YAML_BYTES + 1  # An alias inside its anchor never ends.
            size += _NODE_BYTES
            if len(opened) > limits.MAX_DEPTH:
                raise limits.too_deep(name)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor or ""] = len(event.value) + _NODE_BYTES
            size += len(event.value) + _NODE_BYTES
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor or "", 0)
        if size > limits.MAX_YAML_BYTES:
            raise limits.too_big(name, "the YAML, with its aliases expanded,", limits.MAX_YAML_BYTES)
