"""The client that writes a policy's summaries. It has a key of its own, and nothing of the agent's."""

import anthropic
from yarl import URL

from ctxlab.hosts import is_loopback
from ctxlab.runtime.clients import anthropic_options
from ctxlab.runtime.summaries import Summariser

TIMEOUT_SECONDS = 120
"""The agent hears nothing meanwhile, and Claude Code gives up after 300 silent seconds."""


def own_summariser(key: str, url: URL, model: str | None) -> Summariser:
    """Returns a summariser that follows no redirect. It does not retry, as the agent's next call does."""
    http = anthropic.DefaultHttpxClient(follow_redirects=False, trust_env=not is_loopback(str(url)))
    options = anthropic_options(str(url), key, TIMEOUT_SECONDS)
    return Summariser(anthropic.Anthropic(**options, http_client=http), model)
