"""Clearing, thinking, compaction, the cache and cost, on arrays. No text, file or clock reaches here.

In order: `batch`, `plan`, `decide`, `lookup` and `cache`, `passes`, `prices`, `totals`. `replay` runs
them; `results`, `rows`, `breaks` and `reasons` put one config's outcome into records.
"""

from ctxsim.engine.breaks import CacheBreak
from ctxsim.engine.results import Result, Sweep
from ctxsim.engine.rows import RequestResult, ThreadResult
from ctxsim.engine.totals import Totals

__all__ = ["CacheBreak", "RequestResult", "Result", "Sweep", "ThreadResult", "Totals"]
