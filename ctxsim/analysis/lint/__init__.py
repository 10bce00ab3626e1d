"""What the API will reject, and what will work but hurt. docs/lint.md lists the rules.

`subject` reads the config. `request`, `history` and `breakpoints` find errors, `advice` warns from the
config alone, and `replayed` from what it does to transcripts.
"""

from ctxsim.analysis.lint.finding import Finding
from ctxsim.analysis.lint.run import lint

__all__ = ["Finding", "lint"]
