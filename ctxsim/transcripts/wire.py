"""Get the request and the response out of what an HTTP log, proxy or cassette stored for them."""

import base64
import re
import zlib
from contextlib import suppress
from typing import Any
from urllib.parse import unquote
lazy from compression import zstd

import brotli

from ctxsim.transcripts import limits
from ctxsim.transcripts.held import continues
from ctxsim.transcripts.streams import events_in, folded
from ctxsim.transcripts.values import decoded, dig, first, objects, string

# The fields under which wrappers keep a body, or a further wrapper around it.
_BODY_KEYS = (
    *("parsed_body", "body", "body_raw", "json", "postData", "inputBodyJson", "outputBodyJson", "payload"),
    *(
        "data",
        "content",
        "string",
        "text",
        "base64_string",
        "events",
        "chunks",
        "message",
        "request",
        "response",
    ),
)
_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]{16,}={0,2}\s*")
_BEDROCK_CHUNK = re.compile(rb'\{"bytes":"([A-Za-z0-9+/=]+)"')
_MODEL_IN_URL = re.compile(r"/models?/(.+?)(?:/invoke|/converse|:\w*[rR]awPredict|:\w*[gG]enerateContent)")
_NOT_SAMPLING = re.compile(r"count[_-]?tokens|/batches", re.IGNORECASE)
_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_MAGIC = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def messages_in(body: Any) -> list[Any] | None:
    """Return the history in a request body of any API."""
    messages = decoded(first(body, "messages", "contents"))
    if messages is None and string(dig(body, "model")) and isinstance(body.get("input"), list):
        messages = objects(body["input"])
    return messages if messages and isinstance(messages, list) else None


def is_response(value: Any) -> bool:
    """Say whether `value` is a model's response, as opposed to a bare message or a wrapper."""
    if not isinstance(value, dict):
        return False
    if "choices" in value or "candidates" in value or value.get("type") == "error":
        return True
    if value.get("type") == "message" and value.get("role") == "assistant":
        return True
    is_converse = "stopReason" in value and "output" in value
    answered = "content" in value or "stop_reason" in value or value.get("object") == "response"
    return is_converse or (answered and "usage" in value)


def decode_request(stored: Any) -> dict[str, Any] | None:
    """Return the request body in `stored`, or None if it is no call to a model."""
    value = _parsed(stored)
    if not isinstance(value, dict):
        return None
    if messages_in(value) or continues(value):  # The latter sends no message to resume a paused turn.
        return value
    return next(filter(None, (decode_request(value[key]) for key in _BODY_KEYS if key in value)), None)


def decode_response(stored: Any) -> dict[str, Any] | None:
    """Return the response in `stored`, folded if it was streamed, or None if there is none to read."""
    value = _parsed(stored)
    if isinstance(value, list) and all(isinstance(chunk, str) for chunk in value):
        value = "\n".join(value)
    if isinstance(value, str):
        value = events_in(value)
    if isinstance(value, list):
        return folded(objects([decoded(first(event, "data") or event) for event in value]))
    if not isinstance(value, dict):
        return None
    if (
        is_response(value)
        or value.get("error")
        or (value.keys() - {"context_management"} == {"input_tokens"})
    ):
        return value
    return next(filter(None, (decode_response(value[key]) for key in _BODY_KEYS if key in value)), None)


def url_of(*holders: Any) -> str:
    """Return the first address or endpoint name that any of these objects gives."""
    keys = ("url", "uri", "path", "endpoint", "operation", "call_type")
    return next(filter(None, (string(first(holder, *keys)) for holder in holders)), "")


def model_in(url: str) -> str | None:
    """Return the model of a Bedrock or Vertex address, whose bodies name none."""
    found = _MODEL_IN_URL.search(unquote(url[:2000]))
    return found[1] if found else None


def was_sampled(url: str, *holders: Any) -> bool:
    """Rule out token counts by their address, and failed calls by the status in any of `holders`."""
    for holder in holders:
        status = first(holder, "status_code", "statusCode", "status", "code")
        status = first(status, "code") or status
        failed = status in ("failure", "error") or dig(holder, "errorCode")
        if failed or (type(status) is int and not 200 <= status < 300):
            return False
    return not _NOT_SAMPLING.search(url)


def _parsed(stored: Any) -> Any:
    """Undo base64, compression and Bedrock's framing, and parse JSON. Other text stays text."""
    if isinstance(stored, str) and _BASE64.fullmatch(stored):
        stored = _from_base64(stored)
    if isinstance(stored, bytes):
        stored = _unpacked(stored)
        if chunks := _BEDROCK_CHUNK.findall(stored):
            stored = b"\n".join(map(_from_base64, chunks))
        stored = stored.decode("utf-8", "replace")
    return decoded(stored)


def _unpacked(body: bytes) -> bytes:
    """Undo HTTP's gzip, deflate, zstd and Brotli. The last has no magic number, so it can only be tried."""
    if body.startswith((_GZIP_MAGIC, *_ZLIB_MAGIC)):
        with suppress(zlib.error):
            return zlib.decompressobj(wbits=47).decompress(body, limits.MAX_LINE_BYTES)
    if body.startswith(_ZSTD_MAGIC):
        with suppress(zstd.ZstdError):
            return zstd.ZstdDecompressor().decompress(body, limits.MAX_LINE_BYTES)
    with suppress(brotli.error):
        decompressor = brotli.Decompressor()
        unpacked: bytes = decompressor.process(body, output_buffer_limit=limits.MAX_LINE_BYTES)
        if decompressor.is_finished():
            return unpacked
    return body


def _from_base64(text: str | bytes) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""
