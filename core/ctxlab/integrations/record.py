"""`record`: logs the calls of an agent that manages its own context, through its SDK's client."""

from pathlib import Path
from typing import Any, TypeVar, cast

from ctxlab.errors import CtxlabError
from ctxlab.integrations.listening import Listener
from ctxlab.integrations.openai_sdk import recording_copy

C = TypeVar("C")


def record(client: C, log: str | Path) -> C:
    """Returns a copy of an Anthropic or OpenAI client that records its calls to a file or folder.

    A failure to record is only logged.
    """
    sdk: Any = client
    if hasattr(sdk, "with_middleware"):
        from ctxlab.integrations.anthropic_sdk import RecordingMiddleware  # that SDK is slow to import

        return cast(C, sdk.with_middleware(RecordingMiddleware(Listener(log))))
    if hasattr(sdk, "chat") and hasattr(sdk, "_process_response"):
        return cast(C, recording_copy(sdk, Listener(log)))
    raise CtxlabError(f"Expected an Anthropic or OpenAI client, not {type(client).__name__}.")
