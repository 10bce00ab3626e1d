"""Assert that the API would accept a check's config: that `lint` finds no error in it."""

from collections.abc import Collection
from typing import Any

import msgspec

from ctxsim.analysis.check.outcome import Assertion
from ctxsim.analysis.lint import lint
from ctxsim.analysis.words import plural
from ctxsim.config import WhatIf, read_config


def assert_accepted(source: Any, what_if: WhatIf, ran_on: Collection[str]) -> Assertion:
    """Lint for the model that is named. Without one, the config must suit some model that the logs ran on.

    One is enough, because a sub-agent on a smaller model is not sent the main agent's config.
    """
    named = what_if.model or named_model(source)
    by_model = (
        tuple(
            f"{finding.path}: {finding.message} ({finding.rule})"
            for finding in lint(source, what_if=msgspec.structs.replace(what_if, model=model))
            if finding.severity == "error"
        )
        for model in ([named] if named else sorted(ran_on))
    )
    errors = min(by_model, key=len)
    return Assertion("lint", not errors, plural(len(errors), "error") if errors else "no errors", errors)


def named_model(source: Any) -> str | None:
    """Return the model of the request that a config is inside, if it is inside one."""
    model = (read_config(source).request or {}).get("model")
    return model if isinstance(model, str) else None
