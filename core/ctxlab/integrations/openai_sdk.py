"""Records every Responses and Chat Completions call that an OpenAI client makes.

The SDK has no public hook that sees a body. It does not show its HTTP client, and a new one would lose the
user's proxies, certificates and authentication. So the copy gets a subclass, which `with_options` passes on,
and which overrides two private methods.
"""

import time
from typing import Any

from ctxlab.integrations.listening import Listener
from ctxlab.wire.protocols import protocol_at

STARTED = "ctxlab.started"


def recording_copy(client: Any, listener: Listener) -> Any:
    """Returns a copy of the client that records. The overrides await nothing, so it may be sync or async."""

    class Recording(type(client)):  # type: ignore[misc]
        def _prepare_request(self, request: Any, *args: Any, **options: Any) -> Any:
            request.extensions[STARTED] = time.time()
            return super()._prepare_request(request, *args, **options)

        def _process_response(self, *, response: Any, **options: Any) -> Any:
            started = response.request.extensions.get(STARTED) or time.time()
            listener.listen(protocol_at(response.url.path), response, started)
            return super()._process_response(response=response, **options)

    Recording.__name__ = type(client).__name__  # the SDK puts it in the User-Agent header
    copy = client.copy()
    copy.__class__ = Recording
    return copy
