"""Read small settings files as people save them, and write outputs atomically.

Transcripts, which may be large or packed, are opened by `ctxsim.transcripts`.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from ctxsim.errors import ConfigError, InputError

StrPath = str | os.PathLike[str]

MAX_SETTINGS_BYTES = 64 << 20  # A config may sit inside a whole request, which the API caps at 32 MB.
_ORDER = "Check the order of the arguments."
_QUOTED = 15  # Characters on each side of a syntax error.
_SCALARS = frozenset({str, int, float, bool, type(None)})
_OMITTED = frozenset({"NotGiven", "Omit"})  # The SDK's marks for an argument that is not sent.


def decode(data: bytes) -> str:
    """Turn bytes into text. Raises `UnicodeDecodeError`."""
    return data.decode(json.detect_encoding(data), "surrogatepass")


def read_text(path: StrPath) -> str:
    """Return the text of a settings file."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_SETTINGS_BYTES + 1)
        if len(data) > MAX_SETTINGS_BYTES:
            raise ConfigError(str(path), f"the file is over the limit of {MAX_SETTINGS_BYTES >> 20} MB")
        return decode(data)
    except IsADirectoryError:
        raise ConfigError(str(path), "this is a folder, where a config belongs", _ORDER) from None
    except OSError as error:
        raise ConfigError(str(path), error.strerror or str(error), "Check the path.") from None
    except UnicodeDecodeError as error:
        raise ConfigError(str(path), f"byte {error.start} is not UTF-8 text", "Save it as UTF-8.") from None


def parse_settings(text: str, place: str, syntax: str) -> Any:
    """Parse `text` as "json", "toml" or "yaml"."""
    if not text.strip():
        raise ConfigError(place, "the file is empty")
    try:
        if syntax == "toml":
            return msgspec.toml.decode(text)
        value = msgspec.yaml.decode(text) if syntax == "yaml" else json.loads(text)
    except RecursionError:
        raise ConfigError(place, "it is nested too deeply") from None
    except (msgspec.DecodeError, ValueError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        if reason.startswith("Extra data") and '"role"' in text:
            raise ConfigError(place, "this looks like a transcript, where a config belongs", _ORDER) from None
        raise ConfigError(place, f"not valid {syntax.upper()}: {reason}", _point_at(text, reason)) from None
    if value is None and syntax == "yaml":
        raise ConfigError(place, "the file holds no settings")
    return value


def _point_at(text: str, reason: str) -> str:
    """Quote where a parser stopped, escaped so that a tab or a no-break space shows."""
    places = re.findall(r"line (\d+),? column (\d+)", reason)
    if not places:
        return ""
    line, column = map(int, places[-1])
    before = sum(len(earlier) + 1 for earlier in text.split("\n", line - 1)[:-1]) + column - 1
    return f"Mend it near {text[max(before - _QUOTED, 0) : before + _QUOTED]!r}."


def read_settings(path: StrPath) -> Any:
    """Parse a JSON, TOML or YAML file, as its extension says."""
    syntax = {".toml": "toml", ".yaml": "yaml", ".yml": "yaml"}.get(Path(path).suffix.lower(), "json")
    return parse_settings(read_text(path), str(path), syntax)


def toml_value(value: Any) -> str:
    """Write a value as inline TOML, for files that people go on to edit."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {toml_value(item)}' for key, item in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return f"{value:_}" if type(value) is int else msgspec.json.encode(value).decode()


def plain(value: Any) -> Any:
    """Copy `value` as plain JSON data, turning SDK objects into the dicts that they are sent as."""
    if isinstance(value, list | tuple):
        return [item if type(item) in _SCALARS else plain(item) for item in value]
    if type(value) is dict or isinstance(value, Mapping):
        return {
            key: item if type(item) in _SCALARS else plain(item)
            for key, item in value.items()
            if type(item).__name__ not in _OMITTED
        }
    if isinstance(value, type) and hasattr(value, "model_json_schema"):  # The `output_format` of `parse`.
        return {"type": "json_schema", "schema": value.model_json_schema()}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    if hasattr(value, "to_dict"):  # The SDK's runnable tools.
        return plain(value.to_dict())
    return plain(list(value)) if isinstance(value, Iterator) else value


@contextmanager
def atomic_output(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file that replaces `path` only once all of it is written."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # A device or a pipe cannot be replaced.
            with target.open("wb") as file:
                yield file
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(str(path), f"cannot write it: {error.strerror}") from None


def write_atomic(path: StrPath, data: str | bytes) -> None:
    """Write all of `data` to `path`, or leave `path` as it was."""
    with atomic_output(path) as file:
        file.write(data.encode("utf-8", "backslashreplace") if isinstance(data, str) else data)
