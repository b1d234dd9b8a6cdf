"""The clients through which ctxlab makes model calls of its own, such as for a summary."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from ctxlab.errors import CtxlabError
from ctxlab.providers import OPENAI_NAME
from ctxlab.runtime.routines import Routine
from ctxlab.wire.protocols import ANTHROPIC, CHAT, RESPONSES, api_named
from ctxlab.wire.types import Api, Json

if TYPE_CHECKING:
    from anthropic import Anthropic, AsyncAnthropic


class OpenAIClient(Protocol):
    """A client of the openai SDK, sync or async. The SDK is not a dependency."""

    @property
    def chat(self) -> Any: ...

    @property
    def responses(self) -> Any: ...


class Sender(NamedTuple):
    """A function from a request's parameters to a response or its text, and the API that it takes."""

    api: Api
    send: Callable[[Json], Any]

    def ask(self, params: Json) -> Routine[Any]:
        """Sends one request, and returns the response."""
        return (yield partial(self.send, params))


Client: TypeAlias = "Anthropic | AsyncAnthropic | OpenAIClient | Sender | Callable[[Json], Any]"
"""A bare function takes Messages requests."""


def sender_for(client: Client, protocol: object = None, model: str = "") -> Sender:
    """Returns how to call a client. `protocol` is the one that the agent speaks.

    An OpenAI client follows the agent if that speaks one of OpenAI's APIs. Otherwise OpenAI's own models are
    sent Responses, which some of them require, and any other Chat Completions, which every server has.
    """
    sdk: Any = client
    if isinstance(client, Sender):
        return client
    if callable(client):
        return Sender(ANTHROPIC, client)
    if hasattr(sdk, "messages"):
        return Sender(ANTHROPIC, lambda params: sdk.messages.create(**params))
    if not hasattr(sdk, "chat"):
        raise CtxlabError(
            f"Expected an Anthropic or OpenAI client, or a function, not {type(client).__name__}."
        )
    if protocol is RESPONSES or (protocol is not CHAT and OPENAI_NAME.search(model)):
        return Sender(RESPONSES, lambda params: sdk.responses.create(**params))
    return Sender(CHAT, lambda params: sdk.chat.completions.create(**params))


def sender_in(api: str | None, client: Client, model: str) -> Sender:
    """Returns how to call a client in the API that the user named, or by default if they named none."""
    if not api:
        return sender_for(client, model=model)
    named = api_named(api)
    sender = Sender(named, client) if callable(client) else sender_for(client, named, model)
    if sender.api is not named:
        raise CtxlabError(f"A client of type {type(client).__name__} does not speak {named.title}.")
    return sender


def anthropic_options(url: str, key: str, timeout: float, keeps_custom_headers: bool = False) -> Json:
    """Returns the arguments for an Anthropic client of ctxlab's own, apart from its `http_client`.

    It never retries. The SDK would send ANTHROPIC_CUSTOM_HEADERS to any host, and they often hold a
    gateway's credentials, so they are left out unless `keeps_custom_headers`.
    """
    from anthropic import omit  # slow to import

    lines = "" if keeps_custom_headers else os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "")
    omitted = {name: omit for line in lines.split("\n") if (name := line.partition(":")[0].strip())}
    return {
        "base_url": url,
        "api_key": key,
        "timeout": timeout,
        "max_retries": 0,
        "open_telemetry": False,
        "default_headers": {**omitted, "Authorization": f"Bearer {key}"} if omitted else None,
    }
