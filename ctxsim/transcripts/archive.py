"""Read the JSON files in a ZIP archive, within the limits."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from typing import Any

from ctxsim.errors import TranscriptError
from ctxsim.transcripts import jsontext, limits

_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


def json_members(data: bytes, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each member's name and value, one at a time. Of two with one name, the later counts."""
    place = name
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {info.filename: info for info in archive.infolist() if _is_json(info.filename)}
            if sum(info.file_size for info in members.values()) > limits.MAX_UNPACKED_BYTES:
                raise limits.too_big(name, "the unpacked archive", limits.MAX_UNPACKED_BYTES)
            for member, info in members.items():
                place = f"{name}, member {member!r}"
                if info.file_size > limits.MAX_LINE_BYTES:
                    raise limits.too_big(place, "the unpacked member", limits.MAX_LINE_BYTES)
                with archive.open(info) as file:
                    value = jsontext.loads(file.read(info.file_size)).value  # No more than it declares.
                if not limits.within_depth([value]):
                    raise limits.too_deep(place)
                yield member, value
    except TranscriptError:
        raise
    except RecursionError:
        raise limits.too_deep(place) from None
    except _FAULTS as error:
        raise TranscriptError(place, f"cannot read the ZIP archive ({error})", "Export it again.") from None


def _is_json(member: str) -> bool:
    return member.endswith(".json") and not member.startswith("__MACOSX/")
