"""A transcript as numbers.

`build` counts a thread into a `Trace`. `prepare` lays a trace out for the engine, by way of `segment`,
`evidence`, `anchor` and `marks`.
"""

from ctxsim.trace.build import build_trace
from ctxsim.trace.load import load
from ctxsim.trace.model import Trace

__all__ = ["Trace", "build_trace", "load"]
