"""The client that writes a policy's summaries. It has a key of its own, and nothing of the agent's."""

import os

import anthropic
from yarl import URL

from ctxlab.integrations.proxy.upstream import LOOPBACK
from ctxlab.runtime.summaries import Summariser

TIMEOUT_SECONDS = 120
"""The agent hears nothing meanwhile, and Claude Code gives up after 300 silent seconds."""


def own_summariser(key: str, url: URL, model: str | None) -> Summariser:
    """It follows no redirect. It does not retry either, since the agent's next call asks again."""
    # The SDK would add the agent's custom headers, which often hold a gateway's credentials.
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
    omitted = {name: anthropic.omit for line in lines if (name := line.partition(":")[0].strip())}
    client = anthropic.Anthropic(
        api_key=key,
        base_url=str(url),
        timeout=TIMEOUT_SECONDS,
        max_retries=0,
        open_telemetry=False,
        default_headers={**omitted, "Authorization": f"Bearer {key}"} if omitted else None,  # type: ignore[dict-item]
        http_client=anthropic.DefaultHttpxClient(follow_redirects=False, trust_env=url.host not in LOOPBACK),
    )
    return Summariser(client, model)
