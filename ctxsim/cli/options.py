"""The groups of options that several commands share, and the wrapper that every command runs in."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ctxsim.errors import InputError
lazy from ctxsim.analysis.executors import cluster_executor
lazy from ctxsim.analysis.fleet import Fleet
lazy from ctxsim.config import WhatIf, config_from_flags, parse_amount, parse_what_if
lazy from ctxsim.report.progress import progress_bar
lazy from ctxsim.report.text import printable

Paths = Annotated[list[str], Argument(metavar="PATH", help="Transcripts or folders; - is standard input.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Format = Annotated[
    str | None, Option(metavar="NAME", help="Read files as this format, whatever they look like.")
]
Calibration = Annotated[
    str | None, Option(metavar="FILE", help="Rule settings measured by `ctxsim verify --live`.")
]
Html = Annotated[str | None, Option(metavar="FILE", help="Also write a report that opens offline.")]
IncludeText = Annotated[bool, Option("--include-text", help="Put excerpts of the transcripts in the report.")]


def _amount(description: str) -> Any:
    return Option(metavar="N", help=description)


@dataclass
class ConfigFlags:
    """A config spelled as flags."""

    trigger: Annotated[str | None, _amount("Clear tool results above this many tokens, such as 30k.")] = None
    trigger_uses: Annotated[str | None, _amount("Clear above this many tool uses instead.")] = None
    keep: Annotated[str | None, _amount("Keep the newest N tool uses.")] = None
    clear_at_least: Annotated[str | None, _amount("Clear only if that frees this many tokens.")] = None
    exclude_tool: Annotated[list[str] | None, Option(metavar="NAME", help="Never clear this tool.")] = None
    clear_tool_inputs: Annotated[bool, Option("--clear-tool-inputs", help="Clear the calls' inputs too.")] = (
        False
    )
    keep_thinking: Annotated[str | None, _amount("Keep the thinking of N turns, or all.")] = None
    compact_at: Annotated[str | None, _amount("Compact above this many tokens.")] = None

    def config(self) -> dict[str, Any] | None:
        """Return the API's config, or None if no flag is set."""
        flags = asdict(self)
        return config_from_flags(exclude_tools=flags.pop("exclude_tool") or (), **flags)

    def instead_of(self, configs: list[str] | None) -> Any:
        """Return the one config that the flags or `--config` give, or None."""
        given = [*(configs or ()), *filter(None, [self.config()])]
        if len(given) > 1:
            raise InputError("--config", "this command takes one config", "Give one --config, or flags.")
        return given[0] if given else None


@dataclass
class WhatIfFlags:
    """The what-ifs of a scenario."""

    model: Annotated[str | None, Option(metavar="ID", help="Recount and reprice for this model.")] = None
    cache: Annotated[str | None, Option(metavar="5m|1h|off", help="Cache like this, not as the log did.")] = (
        None
    )
    summary_tokens: Annotated[str | None, _amount("The size of a summary.  [default: 3000]")] = None
    memory_tool: Annotated[bool, Option("--memory-tool", help="Add the memory tool and its round trips.")] = (
        False
    )
    client_compact_at: Annotated[str | None, _amount("Compact in the SDK, at this threshold.")] = None
    undo_compaction: Annotated[
        bool, Option("--undo-compaction", help="Replay as if the client had never compacted.")
    ] = False
    calibration: Calibration = None

    def what_if(self) -> WhatIf:
        """Return the what-ifs, checked."""
        options = asdict(self)
        for name in ("summary_tokens", "client_compact_at"):
            if options[name] is not None:
                options[name] = parse_amount(options[name], f"--{name.replace('_', '-')}")
        return parse_what_if({"rules": options.pop("calibration"), **options})


@dataclass
class FleetFlags:
    """How to read the transcripts, and where."""

    format: Format = None
    jobs: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Processes to use.  [default: every core, where that pays]"),
    ] = None
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler; its workers must see the files.")
    ] = None

    @contextmanager
    def open(self, paths: Iterable[str]) -> Iterator[Fleet]:
        """Yield the transcripts at `paths`, showing progress on standard error while they are worked on."""
        with cluster_executor(self.cluster) as executor, progress_bar() as progress:
            yield Fleet(list(paths), format=self.format, executor=executor, jobs=self.jobs, progress=progress)


def _refuse_empty(values: dict[str, Any]) -> None:
    """An unset shell variable must not stand for the current folder, or for an option that was left out."""
    for name, value in values.items():
        if value == "" or (isinstance(value, list) and "" in value):
            raise InputError(name.replace("_", "-"), "its value is empty", "Is a shell variable unset?")


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the options of each dataclass that it takes, and turn bad input into exit 2."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def run(**values: Any) -> None:
        try:
            _refuse_empty(values)
            for name, group in groups.items():
                values[name] = group(**{field: values.pop(field) for field in group.__dataclass_fields__})
            command(**values)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # The reader has seen enough, which typer takes quietly.
        except (InputError, OSError) as error:
            print(f"ctxsim: {printable(str(error))}", file=sys.stderr)
            raise typer.Exit(2) from None

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
