"""Repairs the tool call ids in Google ADK's spans.

Where Gemini gives no id, ADK logs the tool's name and the part's index, which differs in the result.
A streamed reply has a random id instead, which ADK removes before the next call.
"""

import re
from collections import defaultdict, deque

from msgspec.structs import replace

from ctxlab.formats.traces.spans import TraceSpan
from ctxlab.json_text import fingerprint
from ctxlab.model import Block

MADE_UP_ID = re.compile(r"(.+)_\d{1,2}|adk-[0-9a-f-]{36}")


def with_paired_ids(messages: list[list[Block]], span: TraceSpan) -> list[list[Block]]:
    """Names each call after its arguments, and gives each result the id of its tool's oldest open call."""
    if not span.first("gcp.vertex.agent.event_id"):
        return messages
    waiting: dict[str, deque[str]] = defaultdict(deque)

    def paired(block: Block) -> Block:
        if not (made_up := MADE_UP_ID.fullmatch(block.call_id)):
            return block
        calls = waiting[made_up[1] or block.call_id]
        if block.kind == "tool_call":
            # Short, so that the tracker does not take it to be unique.
            calls.append(fingerprint(block.tool, block.text)[:8])
            return replace(block, call_id=calls[-1])
        return replace(block, call_id=calls.popleft()) if calls else block

    return [list(map(paired, message)) for message in messages]
