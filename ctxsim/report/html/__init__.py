"""The `--html` report: one file that opens offline and is safe to forward.

`run`, `tune` and `check` each fill a template from the parts that `overview` (all transcripts) and `detail`
(a few threads) lay out. `names` keeps paths out, and `page` packs it all with the scripts in `static/`.
"""

from ctxsim.report.html.check import write_checks
from ctxsim.report.html.run import write_comparison
from ctxsim.report.html.tune import write_tuning

__all__ = ["write_checks", "write_comparison", "write_tuning"]
