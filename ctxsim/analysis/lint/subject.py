"""The thing that is linted: a config as it was written, and the request around it if there is one."""

from typing import Any, NamedTuple

from ctxsim.config import OFF, Config, read_config
from ctxsim.config.validate import Problem, validate
from ctxsim.transcripts.values import mapping, objects


class Subject(NamedTuple):
    """`config` is the valid part of the config. In a bare config, `request` is empty."""

    config: Config
    problems: list[Problem]
    request: dict[str, Any]
    edit_types: list[Any]  # In the order written.

    def path(self, within: str) -> str:
        """Return the full path of a field of `context_management`."""
        inside = self.request and within != "context_management"
        return f"context_management.{within}" if inside else within

    def edit_path(self, kind: str, field: str = "") -> str:
        """Return the path of an edit, or of one of its fields."""
        return self.path(f"edits.{self.edit_types.index(kind)}{field and '.'}{field}")

    @property
    def tool_names(self) -> set[str]:
        """The tools that the request defines."""
        return {
            name for tool in objects(self.request.get("tools")) if isinstance(name := tool.get("name"), str)
        }


def read_subject(source: Any) -> Subject:
    """Read anything that `parse_config` takes. Only a source that cannot be parsed raises an error."""
    data, request, _ = read_config(source)
    config, problems = (OFF, []) if data is None else validate(data)
    edits = mapping(data).get("edits")
    kinds = [mapping(edit).get("type") for edit in edits] if isinstance(edits, list) else []
    return Subject(config, problems, request or {}, kinds)
