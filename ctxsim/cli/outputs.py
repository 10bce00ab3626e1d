"""Stop a command, before it does any work, from writing over something that the user needs."""

from collections.abc import Iterable
from pathlib import Path

from ctxsim.errors import ConfigError, InputError
lazy from ctxsim.files import read_settings
lazy from ctxsim.trace.export import is_export
lazy from ctxsim.trace.load import is_transcript
lazy from ctxsim.transcripts import open_source

_ANOTHER = "Name another file to write."


def refuse_to_overwrite(
    outputs: Iterable[str | None], inputs: Iterable[str | Path | None] = (), *, exporting: bool = False
) -> None:
    """Refuse an output that is an input, another output, or a transcript, as `--html logs/*` would be."""
    paths = [Path(name) for name in inputs if name and not str(name).lstrip().startswith(("{", "["))]
    taken = {_identity(path): "this is one of the inputs" for path in paths}
    for output in filter(None, outputs):
        target = Path(output)
        if output == "-":
            raise InputError(output, "this output goes to a file", "Name one, or /dev/stdout.")
        if target.exists() and not target.is_file():  # A device or a pipe loses nothing.
            continue
        if cause := taken.get(_identity(target)):
            raise InputError(output, cause, _ANOTHER)
        if target.suffix == ".py":  # A check may import its config from it.
            raise InputError(output, "this is Python source", _ANOTHER)
        if target.exists() and _is_needed_transcript(target, paths, exporting):
            raise InputError(output, "this is a transcript, and would be lost", _ANOTHER)
        taken[_identity(target)] = "two outputs name this file"


def _identity(path: Path) -> object:
    """Return a key that all names of a file share, on a disk that ignores case too."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _is_needed_transcript(target: Path, inputs: list[Path], exporting: bool) -> bool:
    """An export may replace an earlier one that it is not made from."""
    is_read = any(target.resolve().is_relative_to(path.resolve()) for path in inputs)
    return is_transcript(target) and not (exporting and not is_read and is_export(open_source(target)))


def refuse_other_settings(output: str | None) -> None:
    """Refuse to write a config over a file that holds more, such as a request or a pyproject.toml."""
    try:
        settings = read_settings(output) if output and Path(output).is_file() else None
    except ConfigError:
        return
    if output and isinstance(settings, dict) and (others := [key for key in settings if key != "edits"]):
        cause = f"it holds more than a config, and its {others[0]!r:.40} would be lost"
        raise InputError(output, cause, _ANOTHER)
