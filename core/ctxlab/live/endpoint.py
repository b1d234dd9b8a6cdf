"""Where requests go, and with which key. A key that was set up for one server never goes to another."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import TYPE_CHECKING, get_args
from urllib.parse import urlsplit

from ctxlab.errors import CtxlabError

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

ANTHROPIC_URL = "https://api.anthropic.com"
URL_NAME = "ANTHROPIC_BASE_URL"
KEY_NAMES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
DEFAULT_MODEL = "claude-sonnet-5-5"
DEFAULT_TIMEOUT = 120
NO_KEY = "no-key"
"""The SDK insists on a key, and a local server ignores it."""
PLAIN_URL = re.compile(
    r"https?://(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?", re.ASCII
)


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = field(default="", repr=False)
    key_source: str = ""
    withheld: str = ""
    """Why a key that is at hand is not used."""

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with suppress(ValueError):
            return ip_address(host).is_loopback
        return host == "localhost"

    @property
    def can_send(self) -> bool:
        return bool(self.key) or self.is_local

    @property
    def cautions(self) -> list[str]:
        is_exposed = self.url.startswith("http:") and not self.is_local
        return [*filter(None, [self.withheld]), *["This connection is not encrypted."] * is_exposed]

    def client(self, timeout: float = DEFAULT_TIMEOUT) -> "AsyncAnthropic":
        """It follows no redirect and never retries, so each request goes once, to where the user was told."""
        import anthropic

        if not self.can_send:
            raise CtxlabError(f"There is no key for {self.url}. {self.withheld}".strip())
        key = self.key or NO_KEY
        # The SDK would add these to a request for any host, and they often hold a gateway's credentials.
        lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
        foreign = (
            [] if _is_meant_for(self.url, os.environ) else [line.partition(":")[0].strip() for line in lines]
        )
        headers = {name: anthropic.omit for name in foreign if name}
        return anthropic.AsyncAnthropic(
            base_url=self.url,
            api_key=key,
            timeout=timeout,
            max_retries=0,
            open_telemetry=False,
            default_headers={**headers, "Authorization": f"Bearer {key}"} if headers else None,  # type: ignore[dict-item]
            http_client=anthropic.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=not self.is_local
            ),
        )


def find_endpoint(
    url: str = "", key: str = "", key_source: str = "", secrets: Mapping[str, str] | None = None
) -> Endpoint:
    """A `key` that is given goes to `url`. One from the secrets or the environment goes only to its own."""
    secrets = secrets or {}
    url = checked_url(url.strip() or default_url(secrets))
    if key.strip():
        return Endpoint(url, _checked_key(key, key_source), key_source)
    withheld = ""
    # Streamlit copies its secrets into the environment, where they would meet the environment's URL.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in KEY_NAMES or value != secrets.get(name)
    }
    for place, values in (("Streamlit's secrets", secrets), ("the environment", environment)):
        if name := next((variable for variable in KEY_NAMES if values.get(variable, "").strip()), None):
            source = f"{name} in {place}"
            if _is_meant_for(url, values):
                return Endpoint(url, _checked_key(values[name], source), source)
            withheld = f"{source} is meant for another server, so it is not sent to this one."
    return Endpoint(url, withheld=withheld)


def default_url(secrets: Mapping[str, str]) -> str:
    return secrets.get(URL_NAME) or os.environ.get(URL_NAME) or ANTHROPIC_URL


def checked_url(url: str) -> str:
    """The message does not quote the URL, which may hold a password."""
    if not origin(url):
        raise CtxlabError(
            "The base URL must look like https://host or http://127.0.0.1:8080, with no user name, password "
            "or query."
        )
    return url.rstrip("/").removesuffix("/v1")  # the SDK adds that


def origin(url: str) -> str:
    """Scheme, host and port. Empty if the URL is not one that we would use."""
    with suppress(ValueError):
        if PLAIN_URL.fullmatch(url):
            parts = urlsplit(url)
            return (
                f"{parts.scheme}://{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
            )
    return ""


def known_models() -> list[str]:
    from anthropic.types import Model

    return [name for names in get_args(Model) for name in get_args(names)]


def default_model(logged: str) -> str:
    """The logged model, if the SDK still lists it."""
    return logged if logged in known_models() else DEFAULT_MODEL


def _is_meant_for(url: str, values: Mapping[str, str]) -> bool:
    return origin(url) == origin(values.get(URL_NAME) or ANTHROPIC_URL)


def _checked_key(key: str, source: str) -> str:
    """The HTTP library's own complaint would quote the key."""
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise CtxlabError(f"The key from {source} holds spaces or characters that no key has.")
    return key.strip()
