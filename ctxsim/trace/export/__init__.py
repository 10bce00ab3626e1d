"""Traces in a file that is safe to commit: sizes, tool names, relative times and models, and nothing else.

`schema` is the stored format, `write` and `read` translate to and from it, and `coherence` checks it.
"""

from ctxsim.trace.export.read import is_export, read_export, refuse_export
from ctxsim.trace.export.write import encode_export, store_threads

__all__ = ["encode_export", "is_export", "read_export", "refuse_export", "store_threads"]
