"""Works out what the model saw of a request that Anthropic's context editing shortened."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxlab.model import Block, Count
from ctxlab.wire.parsing import field
from ctxlab.wire.types import Json, Request

CLEARED = "[Tool result cleared by context editing]"


class ContextEdit(Struct):
    """A context edit as it is requested, or as it is reported."""

    type: str = ""
    exclude_tools: list[str] | None = None
    cleared_tool_uses: Count = 0
    cleared_thinking_turns: Count = 0


def as_seen(request: Request, response: Json) -> list[list[Block]] | None:
    """Returns the messages without what the provider cleared, oldest first. None if it cleared nothing."""
    if not (applied := field(response, "context_management", "applied_edits")):
        return None
    done = msgspec.convert(applied, list[ContextEdit], strict=False)
    edits = msgspec.convert(
        field(request.body, "context_management", "edits") or [], list[ContextEdit], strict=False
    )
    messages = [message.blocks for message in request.messages if message.blocks]
    exempt = {tool for edit in edits for tool in edit.exclude_tools or ()}
    calls = [
        block.call_id for block in request.blocks if block.kind == "tool_call" and block.tool not in exempt
    ]
    cleared = set(calls[: sum(edit.cleared_tool_uses for edit in done)])
    thinking_turns = sum(edit.cleared_thinking_turns for edit in done)
    edited, thought = [], False
    for message in messages:
        if thought and any(block.kind == "user" for block in message):
            thinking_turns, thought = thinking_turns - 1, False
        thought = thought or any(block.kind == "thinking" for block in message)
        kept = []
        for block in message:
            if block.call_id in cleared and block.kind != "tool_call":
                kept += [replace(block, text=CLEARED)] if block.kind == "tool_result" else []
            elif block.kind != "thinking" or thinking_turns <= 0:
                kept.append(block)
        edited.append(kept)
    return edited
