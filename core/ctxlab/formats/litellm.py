"""Responses as agents that are built on LiteLLM keep them in their logs."""

from ctxlab.json_text import fingerprint
from ctxlab.wire.blocks import without
from ctxlab.wire.parsing import listed
from ctxlab.wire.protocols import reply_in
from ctxlab.wire.types import Json, Reply


def logged_reply(response: Json) -> Reply:
    """Parses a response that may lack its output. Raises `WireError` if it is malformed."""
    kept = without(response, "content", "choices", "output")
    choices, output = response.get("choices"), listed(response.get("output"))
    return reply_in(kept | ({"choices": choices} if choices else {"output": output})) or Reply()


def call_key(reply: Reply) -> str:
    usage, output = reply.key
    return fingerprint(reply.id or None, reply.created, usage if usage and usage.prompt else None, output)
