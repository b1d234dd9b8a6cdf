"""Records every Messages call that an Anthropic client makes, through the SDK's middleware."""

import time
from typing import Any

from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware

from ctxlab.integrations.listening import Listener
from ctxlab.wire.protocols import protocol_at


class RecordingMiddleware(Middleware):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        started = time.time()
        response = call_next(request)
        self._listener.listen(protocol_at(request.path), response.http_response, started)
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        started = time.time()
        response = await call_next(request)
        self._listener.listen(protocol_at(request.path), response.http_response, started)
        return response
