"""Responses as agents that are built on LiteLLM keep them in their logs."""

from ctxlab.json_text import fingerprint
from ctxlab.wire.protocols import reply_in
from ctxlab.wire.types import Json, Reply


def logged_reply(response: Json) -> Reply:
    """Parses a response that may lack its output. Raises `WireError` if it is malformed."""
    kept = {key: value for key, value in response.items() if key not in ("content", "choices", "output")}
    output = response.get("output")
    said = (
        {"choices": response["choices"]}
        if response.get("choices")
        else {"output": output if isinstance(output, list) else []}
    )
    return reply_in(kept | said) or Reply()


def call_key(reply: Reply) -> str:
    usage, output = reply.key
    return fingerprint(reply.id or None, reply.created, usage if usage and usage.prompt else None, output)
