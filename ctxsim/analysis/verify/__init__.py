"""How far predictions are from what the server recorded.

`hide` takes one kind of record out of a trace, `trials` predicts it, and `scores` adds the errors up.
`threads` reads the text that a live check sends.
"""

from ctxsim.analysis.verify.scores import Scores, Verification, verify
from ctxsim.analysis.verify.trials import Trial, try_trace

__all__ = ["Scores", "Trial", "Verification", "try_trace", "verify"]
