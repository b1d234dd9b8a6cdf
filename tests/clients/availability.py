"""Whether a test that cannot run its client is skipped or fails."""

import os

import pytest

from tests.clients.sandbox import why_unavailable

# Read on import, because the tests then run with every CTXLAB_ variable cleared.
REQUIRED = os.environ.get("CTXLAB_REQUIRE_CLIENTS", "").split(",")


def require(client):
    """Returns the client if it can run here."""
    if reason := why_unavailable(client):
        (pytest.fail if client.name in REQUIRED else pytest.skip)(f"{client.name} {reason}")
    return client
