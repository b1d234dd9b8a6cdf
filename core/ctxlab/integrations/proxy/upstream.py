"""Where the proxy sends requests: to the origin that the user gave, or else to the provider's own."""

from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from ctxlab.errors import CtxlabError
from ctxlab.hosts import ANTHROPIC_ORIGIN, GEMINI_ORIGIN, OPENAI_ORIGIN, is_loopback
from ctxlab.wire.protocols import ANTHROPIC, GEMINI, protocol_at

ANTHROPIC_API, OPENAI_API, GEMINI_API = URL(ANTHROPIC_ORIGIN), URL(OPENAI_ORIGIN), URL(GEMINI_ORIGIN)


def parse_url(text: str, name: str) -> URL:
    """Parses the setting called `name`. Errors never repeat its value, which may hold a credential."""
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise CtxlabError(f"{name} must be an http or https URL, such as {ANTHROPIC_API}.")
    if url.user or url.password:
        raise CtxlabError(f"{name} must not hold a user name or password. Send them in a header.")
    return url


def parse_origin(text: str, name: str) -> URL:
    url = parse_url(text, name)
    if url.path != "/" or url.query_string:
        raise CtxlabError(
            f"{name} takes no path, because each request keeps its own. "
            f"Give {url.origin()}, and put the path in the client's base URL."
        )
    return url.origin()


def provider_origin(path: str, headers: Mapping[str, str]) -> URL | None:
    """Returns the API that a request was written for, or None. It never guesses, as requests carry keys."""
    protocol = protocol_at(path)
    if protocol is ANTHROPIC or "anthropic-version" in headers:
        return ANTHROPIC_API
    if protocol is GEMINI or path.startswith("/v1beta/") or "x-goog-api-key" in headers:
        return GEMINI_API
    return OPENAI_API if protocol or "OpenAI" in headers.get("user-agent", "") else None


def environment_proxy(origin: URL) -> str | None:
    """Returns the forward proxy that HTTPS_PROXY and NO_PROXY choose, as the client would have used it.

    The HTTP client can read these itself, but would then add the credentials in ~/.netrc too.
    """
    if is_loopback(str(origin)) or proxy_bypass(str(origin.host)):
        return None
    proxy = getproxies().get(origin.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
