"""`ctxsim apply`."""

import sys
from json import dumps

from ctxsim.cli.options import Calibration, ConfigFlags
from ctxsim.cli.request_file import AlwaysJson, Model, OneConfig, RequestFile, decide_file
lazy from ctxsim.report.text import show_json
lazy from ctxsim.requests.edit import edit_decided


def apply(
    *,
    request: RequestFile,
    config: OneConfig = None,
    flags: ConfigFlags,
    model: Model = None,
    calibration: Calibration = None,
    json: AlwaysJson = True,
) -> None:
    """Print a request as the model would see it, placeholders in.

    Its context_management is left out, being applied. What was edited goes to standard error.

    \b
    Example:
      ctxsim apply request.json --trigger 30k --keep 3
    """
    decided = decide_file(request, config, flags, model, calibration)
    edited = edit_decided(decided)
    show_json(
        {key: value for key, value in decided.body.items() if key != "context_management"}
        | {"messages": edited.messages}
    )
    print(f"applied_edits: {dumps(edited.applied_edits)}", file=sys.stderr)
