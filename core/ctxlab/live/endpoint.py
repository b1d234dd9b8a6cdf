"""Where requests go, and with which key. A key that was set up for one server never goes to another."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple, get_args
from urllib.parse import urlsplit

from ctxlab.errors import CtxlabError
from ctxlab.hosts import ANTHROPIC_ORIGIN, OPENAI_ORIGIN, is_loopback
from ctxlab.providers import OPENAI_NAME
from ctxlab.runtime.clients import anthropic_options
from ctxlab.wire.protocols import ANTHROPIC, RESPONSES
from ctxlab.wire.types import Api

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic


class Provider(NamedTuple):
    """A provider's own server, and the variables that name another server and hold a key."""

    name: str
    url: str
    url_name: str
    key_names: tuple[str, ...]
    key_prefixes: tuple[str, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return self.url_name, *self.key_names


ANTHROPIC_URL, OPENAI_URL = ANTHROPIC_ORIGIN, f"{OPENAI_ORIGIN}/v1"
PROVIDERS = ANTHROPIC_PROVIDER, OPENAI_PROVIDER = (
    Provider(
        "Anthropic",
        ANTHROPIC_URL,
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("sk-ant-",),
    ),
    Provider(
        "OpenAI", OPENAI_URL, "OPENAI_BASE_URL", ("OPENAI_API_KEY",), ("sk-proj-", "sk-svcacct-", "sk-admin-")
    ),
)
DEFAULT_MODEL = "claude-sonnet-5-5"
DEFAULT_TIMEOUT = 120
NO_KEY = "no-key"
"""The anthropic SDK insists on a key, and a local server ignores it."""
PLAIN_URL = re.compile(
    r"https?://(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?(?:/[\w./~%-]*)?", re.ASCII
)


@dataclass(frozen=True)
class Endpoint:
    """A server, the API to call it in, and the key that may be sent to it."""

    url: str
    key: str = field(default="", repr=False)
    key_source: str = ""
    withheld: str = ""
    """Why a key that is at hand is not used."""
    api: Api = ANTHROPIC

    @property
    def is_local(self) -> bool:
        return is_loopback(self.url)

    @property
    def can_send(self) -> bool:
        return bool(self.key) or self.is_local

    @property
    def cautions(self) -> list[str]:
        is_exposed = self.url.startswith("http:") and not self.is_local
        return list(filter(None, [self.withheld, "This connection is not encrypted." if is_exposed else ""]))

    def require_key(self) -> None:
        if not self.can_send:
            raise CtxlabError(f"There is no key for {self.url}. {self.withheld}".strip())

    def client(self, timeout: float = DEFAULT_TIMEOUT) -> "AsyncAnthropic":
        """Returns an Anthropic client that follows no redirect and never retries."""
        import anthropic

        self.require_key()
        is_own = _is_meant_for(self.url, ANTHROPIC_PROVIDER, os.environ)
        options = anthropic_options(self.url, self.key or NO_KEY, timeout, keeps_custom_headers=is_own)
        http = anthropic.DefaultAsyncHttpxClient(follow_redirects=False, trust_env=not self.is_local)
        return anthropic.AsyncAnthropic(**options, http_client=http)


def provider_of(api: Api) -> Provider:
    return ANTHROPIC_PROVIDER if api is ANTHROPIC else OPENAI_PROVIDER


def find_endpoint(
    url: str = "",
    key: str = "",
    key_source: str = "",
    secrets: Mapping[str, str] | None = None,
    api: Api = ANTHROPIC,
) -> Endpoint:
    """Chooses the server and its key.

    A `key` that is given goes to `url`. One from the secrets or the environment goes only to its own server.
    """
    secrets, provider = secrets or {}, provider_of(api)
    url = checked_url(url.strip() or default_url(secrets, api), api)
    if key.strip():
        return Endpoint(url, _checked_key(key, key_source, url), key_source, api=api)
    withheld = ""
    # Streamlit copies its secrets into the environment, where they would meet the environment's URL.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in provider.key_names or value != secrets.get(name)
    }
    for place, values in (("Streamlit's secrets", secrets), ("the environment", environment)):
        if name := next((name for name in provider.key_names if values.get(name, "").strip()), None):
            source = f"{name} in {place}"
            if _is_meant_for(url, provider, values):
                return Endpoint(url, _checked_key(values[name], source, url), source, api=api)
            withheld = f"{source} is meant for another server, so it is not sent to this one."
    return Endpoint(url, withheld=withheld, api=api)


def default_url(secrets: Mapping[str, str], api: Api) -> str:
    provider = provider_of(api)
    return secrets.get(provider.url_name) or os.environ.get(provider.url_name) or provider.url


def checked_url(url: str, api: Api) -> str:
    """Returns the URL to which the API's path is added. The message does not quote it: it may be a key."""
    if not origin(url):
        raise CtxlabError(
            "The base URL must look like https://host or http://127.0.0.1:8080, with no user name, password "
            "or query."
        )
    url = url.rstrip("/")
    url = url.removesuffix(api.paths[0]) if urlsplit(url).path.endswith(api.paths[0]) else url
    if api is ANTHROPIC:
        return url.removesuffix("/v1")  # the SDK adds that
    return url if urlsplit(url).path else f"{url}/v1"


def origin(url: str) -> str:
    """Returns the scheme, host and port. Empty if the URL is not one that we would use."""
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


def default_model(logged: str, api: Api = ANTHROPIC) -> str:
    """Returns the logged model if the API may know it, and else a Claude model."""
    if api is ANTHROPIC:
        return logged if logged in known_models() else DEFAULT_MODEL
    name = logged.removeprefix("openai/")
    return (name if OPENAI_NAME.match(name) else logged) or DEFAULT_MODEL


def default_api(logged: str, named: str, find: Callable[[Api], Endpoint]) -> Api:
    """Returns Messages, unless the model is OpenAI's and a Messages request could get no answer.

    A gateway may serve any model in Messages, and Claude can answer any log. `named` is the model that the
    user chose, if any. `find` gives the endpoint that each API would have.
    """
    if OPENAI_NAME.search(named or logged):
        with suppress(CtxlabError):  # the caller meets it again, and reports it
            messages, responses = find(ANTHROPIC), find(RESPONSES)
            server = origin(messages.url)
            if server == origin(OPENAI_URL) or (named and server == origin(ANTHROPIC_URL)):
                return RESPONSES
            if responses.can_send and not messages.can_send:
                return RESPONSES
    return ANTHROPIC


def _is_meant_for(url: str, provider: Provider, values: Mapping[str, str]) -> bool:
    return origin(url) == origin(values.get(provider.url_name) or provider.url)


def _checked_key(key: str, source: str, url: str) -> str:
    """Refuses a key that is malformed, or is another provider's. No message quotes it."""
    key = key.strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise CtxlabError(f"The key from {source} holds spaces or characters that no key has.")
    for owner, other in permutations(PROVIDERS):
        is_by_name = source in owner.key_names and not key.startswith(other.key_prefixes)
        is_owners = key.startswith(owner.key_prefixes) or is_by_name
        if is_owners and origin(url) == origin(other.url):
            raise CtxlabError(f"The key from {source} is {owner.name}'s, so it is not sent to {other.name}.")
    return key
