"""Ask the API's `count_tokens` endpoint, within a budget. It is free, and no other endpoint is called."""

import hashlib
import json
from typing import Any, Literal, NamedTuple

lazy import anthropic

from ctxsim.config import parse_config
from ctxsim.errors import InputError
from ctxsim.models import get_model

DEFAULT_BUDGET = 200
RETRIES = 6  # The SDK waits as `retry-after` says, and these outlast a per-minute limit.
# The endpoint refuses fields that only a completion takes, such as `max_tokens`. `mcp_servers` holds secrets.
SENT_FIELDS = (
    *("model", "messages", "system", "tools", "tool_choice"),
    *("thinking", "output_config", "context_management"),
)

Outcome = Literal[
    "budget",
    "no-key",
    "unauthorized",
    "not-found",
    "rejected",
    "rate-limited",
    "overloaded",
    "unreachable",
    "failed",
]
_STATUSES: dict[int, tuple[Outcome, str, str]] = {
    400: ("rejected", "the server refused the request", ""),
    401: ("unauthorized", "the server refused the key", "Check ANTHROPIC_API_KEY."),
    403: ("unauthorized", "the key may not use this endpoint or model", "Check ANTHROPIC_API_KEY."),
    404: ("not-found", "the server has no such model or endpoint", "Check the model and ANTHROPIC_BASE_URL."),
    413: ("rejected", "the request is too large", ""),
    429: ("rate-limited", "still rate limited after every retry", "Try again in a minute."),
    529: ("overloaded", "the server was still overloaded after every retry", "Try again later."),
}


class LiveError(InputError):
    """No count came back, so nothing was shown either way. Only "rejected" is about the one request."""

    def __init__(self, outcome: Outcome, cause: str, fix: str = "") -> None:
        super().__init__("count_tokens", cause, fix)
        self.outcome = outcome


class Counted(NamedTuple):
    """The endpoint's answer (N1). Without a config the two are equal."""

    input_tokens: int
    original_input_tokens: int


class Counter:
    """Sends at most `budget` requests, not counting the SDK's retries, and never the same one twice.

    Without a `client` it builds one from the SDK's usual environment variables.
    """

    def __init__(self, client: anthropic.Anthropic | None = None, budget: int = DEFAULT_BUDGET) -> None:
        try:
            self._client = client or anthropic.Anthropic(max_retries=RETRIES)
        except anthropic.AnthropicError as error:
            raise LiveError("no-key", str(error), "Set ANTHROPIC_API_KEY.") from None
        self.budget = budget
        self.sent = 0
        self._answers: dict[bytes, Counted] = {}

    @property
    def host(self) -> str:
        """Where requests go, without any password that the base URL holds."""
        return self._client.base_url.netloc.decode()

    def count(self, body: dict[str, Any]) -> Counted:
        """Count any Messages body, or raise `LiveError`. The betas that its config needs are added."""
        fields = {key: body[key] for key in SENT_FIELDS if body.get(key) is not None}
        betas = body["betas"] if "betas" in body else betas_for(body)
        key = hashlib.sha256(json.dumps([fields, betas]).encode()).digest()
        if key not in self._answers:
            if self.sent >= self.budget:
                raise LiveError("budget", f"the budget of {self.budget} requests is spent", "Raise it.")
            self.sent += 1
            self._answers[key] = _read(self._send(fields | ({"betas": betas} if betas else {})))
        return self._answers[key]

    def _send(self, fields: dict[str, Any]) -> Any:
        try:
            return self._client.beta.messages.count_tokens(**fields)
        except anthropic.APIStatusError as error:
            outcome, cause, fix = _STATUSES.get(error.status_code, ("failed", "the server failed", ""))
            raise LiveError(
                outcome, f"{cause} (HTTP {error.status_code}{_reason(error.body)})", fix
            ) from None
        except anthropic.APIConnectionError:
            cause = f"the connection to {self.host} failed or was dropped, on every retry"
            raise LiveError("unreachable", cause, "Check the network and ANTHROPIC_BASE_URL.") from None
        except json.JSONDecodeError:
            return None
        except TypeError as error:  # How the SDK says that it has no credentials.
            if "authentication" not in str(error):
                raise
            raise LiveError("no-key", "there is no API key", "Set ANTHROPIC_API_KEY.") from None


def betas_for(body: dict[str, Any]) -> list[str]:
    """Return the beta headers that a body's config needs."""
    return parse_config(body.get("context_management")).betas


def thinking_on(model: str) -> dict[str, Any]:
    """Return a `thinking` setting that the model takes, which the thinking edit needs (V2)."""
    adaptive = get_model(model).version >= (4, 6)
    return {"type": "adaptive"} if adaptive else {"type": "enabled", "budget_tokens": 1024}


def _read(reply: Any) -> Counted:
    size = getattr(reply, "input_tokens", None)
    original = getattr(getattr(reply, "context_management", None), "original_input_tokens", size)
    if not (isinstance(size, int) and isinstance(original, int)):
        raise LiveError("failed", "the reply holds no token count", "Check ANTHROPIC_BASE_URL.")
    return Counted(size, original)


def _reason(body: object) -> str:
    match body:
        case {"error": {"message": str(message)}}:
            return f": {' '.join(message.split())[:300]}"
    return ""
