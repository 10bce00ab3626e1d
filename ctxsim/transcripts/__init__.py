"""Files to messages and requests: find them, open them, and hand each to the reader of its format."""

from ctxsim.transcripts.limits import UnrecognisedError
from ctxsim.transcripts.paths import Found, find_files
from ctxsim.transcripts.reading import read_source
from ctxsim.transcripts.source import Source, open_source

__all__ = ["Found", "Source", "UnrecognisedError", "find_files", "open_source", "read_source"]
