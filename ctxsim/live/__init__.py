"""All that touches the `anthropic` SDK: the recorder, and checks against the `count_tokens` endpoint.

The SDK is imported on first use, and nothing is sent until a `Counter` is asked to count.
"""

from pathlib import Path
from typing import Any

from ctxsim.errors import InputError
from ctxsim.files import StrPath
from ctxsim.live.calibration import write_calibration
from ctxsim.live.comparison import Comparison, Sizes, compare, judge
from ctxsim.live.counter import Counter, LiveError
from ctxsim.live.probes import PROBE_BUDGET, Finding, describe_probes, run_probes
from ctxsim.live.sampling import Checked, Plan, plan
lazy from ctxsim.live.recorder import Recorder

__all__ = [
    "PROBE_BUDGET",
    "Checked",
    "Comparison",
    "Counter",
    "Finding",
    "LiveError",
    "Plan",
    "Sizes",
    "compare",
    "describe_probes",
    "judge",
    "plan",
    "record",
    "run_probes",
    "write_calibration",
]


def record[Client](client: Client, path: StrPath) -> Client:
    """Return a copy of an `anthropic` client, sync or async, that adds its Messages calls to `path`.

    Trouble with the file never raises: it is logged as a warning, to the "ctxsim" logger.
    """
    sdk: Any = client
    if not hasattr(sdk, "with_middleware"):
        cause = f"{type(client).__name__} is not a client of the anthropic SDK"
        raise InputError("record", cause, 'Write ctxsim.record(anthropic.Anthropic(), "run.jsonl").')
    target = Path(path).expanduser().absolute()
    if any(isinstance(layer, Recorder) and layer.path == target for layer in sdk.middleware):
        return client
    recording: Client = sdk.with_middleware(Recorder(target))
    return recording
