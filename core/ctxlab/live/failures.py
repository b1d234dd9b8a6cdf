"""Each way in which a call can fail, in words that say what to do about it."""

import re
from dataclasses import dataclass
from typing import Any

import httpx2

from ctxlab.errors import CtxlabError
from ctxlab.jobs import StoppedError
from ctxlab.text import encodable
from ctxlab.wire.parsing import field
from ctxlab.wire.types import CLIENT_STOPS, LENGTH_STOPS, NATURAL_STOPS, REFUSALS

MAX_DETAIL = 300
OVERFLOW = re.compile(r"too long|context (size|length|window)|exceed_context", re.IGNORECASE)
MASKED_KEY = re.compile(r"[\w-]+\*{3,}[\w-]*")
"""OpenAI quotes both ends of a key that it refuses."""
ADVICE = {
    "rate limit": "The server's rate limit was reached. Wait a minute, or send less at a time.",
    "overload": "The server is overloaded. Try again later.",
    "server error": "The server failed. Try again later.",
    "time-out": "The server did not answer in time. Raise the time-out, or send a smaller window.",
    "unreachable": "The server could not be reached. Check the base URL, and that the server is running.",
    "hung up": "The server closed the connection without an answer.",
    "broken stream": "The answer broke off before its end. What arrived is kept.",
    "overflow": "The prompt does not fit the model's window. Choose a tighter policy or a larger model.",
    "window full": "The model's window filled up during the answer. Choose a tighter policy.",
    "refusal": "The model refused to answer.",
    "cut off": "The answer was cut off at the limit on its length.",
    "schema failure": "The answer did not match the schema of its tool, so it is not used.",
    "unfinished": "The model stopped before the end of its answer.",
    "key": "The server did not accept the key.",
    "billing": "The account has no credit for this request.",
    "not found": "The server knows no such model or path. Check the model's name, the API and the base URL.",
    "redirect": "The server redirects elsewhere, which is not followed. Give the final address as the base "
    "URL.",
    "rejected": "The server rejected the request.",
    "unreadable": "The answer is not in the form of the chosen API. Check the API and the base URL.",
    "stopped": "Stopped, as you asked.",
    "interrupted": "Interrupted: the process that ran this has ended.",
}
OF_ONE_ANSWER = ("overflow", "window full", "refusal", "cut off", "schema failure", "unfinished")
"""These say nothing about the next request. Any other failure ends a run."""
WORTH_RETRYING = ("rate limit", "overload")
MAY_BE_BILLED = ("time-out", "hung up")
"""The server had the request, and did not say what became of it."""
WHOLE_ANSWER = (*NATURAL_STOPS, *CLIENT_STOPS)
STOP_REASONS = {
    **dict.fromkeys(REFUSALS, "refusal"),
    **dict.fromkeys(LENGTH_STOPS, "cut off"),
    "model_context_window_exceeded": "window full",
    "schema_enforcement_failed": "schema failure",
}
STATUSES = {
    **{401: "key", 402: "billing", 403: "key", 404: "not found", 408: "time-out", 413: "overflow"},
    **{429: "rate limit", 503: "overload", 504: "time-out", 529: "overload"},
}


class ServerError(Exception):
    """An error status, or an error event in a stream. It has the fields of the anthropic SDK's."""

    def __init__(self, response: httpx2.Response, body: Any) -> None:
        self.response, self.status_code, self.body = response, response.status_code, body


@dataclass(frozen=True)
class Failure:
    kind: str
    detail: str = ""
    """The server's own words: untrusted."""

    @property
    def message(self) -> str:
        return ADVICE[self.kind] + (f" The server said: {self.detail.rstrip('.')}." if self.detail else "")

    def as_error(self) -> Exception:
        """Returns the exception with which this failure ends a job."""
        return (StoppedError if self.kind == "stopped" else CtxlabError)(self.message)


def stop_failure(stop_reason: str) -> Failure | None:
    """Returns the failure that a stop reason means, or None for a whole answer. An unknown one fails."""
    if stop_reason in STOP_REASONS:
        return Failure(STOP_REASONS[stop_reason])
    return None if stop_reason in WHOLE_ANSWER else Failure("unfinished", encodable(stop_reason[:MAX_DETAIL]))


def failure_of(error: Exception, has_begun: bool, key: str) -> Failure:
    """Sorts an exception into a kind of failure. `has_begun` says whether the answer had started."""
    import anthropic  # slow to import

    unreachable = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError
    if isinstance(error, unreachable) or isinstance(error.__cause__, unreachable):
        return Failure("unreachable")
    if isinstance(error, anthropic.APITimeoutError | httpx2.TimeoutException):
        return Failure("time-out")
    if not isinstance(error, anthropic.APIStatusError | ServerError):
        is_network = isinstance(error, anthropic.APIConnectionError | httpx2.TransportError)
        return Failure("broken stream" if has_begun else "hung up" if is_network else "unreadable")
    said = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
    detail = " ".join(str((said.get("message") if isinstance(said, dict) else said) or "").split())
    detail = MASKED_KEY.sub("[key]", encodable(detail.replace(key, "[key]") if key else detail)[:MAX_DETAIL])
    status = error.status_code
    if 300 <= status < 400:
        return Failure("redirect")
    if field(said, "code") == "insufficient_quota":  # OpenAI gives it the status of a rate limit
        return Failure("billing", detail)
    if status not in STATUSES and OVERFLOW.search(detail):
        return Failure("overflow", detail)
    if has_begun or status < 300:
        return Failure("broken stream", detail)
    return Failure(STATUSES.get(status, "server error" if status >= 500 else "rejected"), detail)
