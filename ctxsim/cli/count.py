"""`ctxsim count`."""

from ctxsim.cli.options import Calibration, ConfigFlags
from ctxsim.cli.request_file import AlwaysJson, Model, OneConfig, RequestFile, decide_file
lazy from ctxsim.report.text import show_json, warn
lazy from ctxsim.requests.count import count_decided


def count(
    *,
    request: RequestFile,
    config: OneConfig = None,
    flags: ConfigFlags,
    model: Model = None,
    calibration: Calibration = None,
    json: AlwaysJson = True,
) -> None:
    """Count a request's tokens, as the API's count_tokens would.

    \b
    Example:
      ctxsim count request.json --trigger 30k
    """
    decided = decide_file(request, config, flags, model, calibration)
    if guessed := sum(len(counts.guessed) for counts in decided.plan.layout.trace.counts.values()):
        warn([f"The size of {guessed:,} of the blocks is a guess, as for a PDF, a URL or hidden thinking."])
    show_json(count_decided(decided))
