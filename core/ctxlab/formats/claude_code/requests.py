"""What the records of requests add to a log's lines: system prompts, tools, and shortened results.

History is taken from the lines themselves. The records repeat it, and are missing for copied calls.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ctxlab.formats.claude_code.lines import ClaudeLine
from ctxlab.formats.claude_code.records import (
    Blob,
    ClaudeRequest,
    DeferredTools,
    Replacements,
    Shape,
    Snapshot,
)
from ctxlab.model import Block
from ctxlab.wire.anthropic.content import content_blocks
from ctxlab.wire.blocks import tool_schema
from ctxlab.wire.types import Json

Head = tuple[Block, ...]
DEFERRED = "deferred"
"""The source of a schema that stands where it was loaded, and not at the head of the window."""
REFERENCE = re.compile(r'^\{"type":"tool_reference",.*\n?', re.MULTILINE)


def is_head(block: Block) -> bool:
    return block.kind in ("system", "tool_schema") and block.source != DEFERRED


def add_requests(lines: Sequence[ClaudeLine]) -> None:
    """Fills in each call's `head`, `shortened` and `is_copy`, and the schemas that lines load."""
    requests = {line.detail.id: line.detail for line in lines if isinstance(line.detail, ClaudeRequest)}
    _add_heads(lines, requests)
    _add_deferred_tools(lines)
    _add_shortened_results(lines, requests)
    for line in lines:
        # A fork copies calls under its own session id, but not the records of their requests.
        line.is_copy |= bool(line.request_ref) and not line.agent_id and line.request_ref not in requests


def _add_heads(lines: Sequence[ClaudeLine], requests: dict[str, ClaudeRequest]) -> None:
    """Gives each call its tools and system prompt: those recorded, else its agent's last known ones."""
    shapes = {line.detail.shape_hash: line.detail for line in lines if isinstance(line.detail, Shape)}
    heads = {name: _head(record.shape.tools, record.shape.system) for name, record in shapes.items()}
    snapshots = _snapshot_heads(lines)
    current: dict[str | None, Head] = {}
    for line in lines:
        if line in snapshots:
            current[line.agent_id] = snapshots[line]
        elif line.type == "assistant":
            if (request := requests.get(line.request_ref or "")) and request.shape_hash in heads:
                current[line.agent_id] = heads[request.shape_hash]
            line.head = current.get(line.agent_id, ())


def _snapshot_heads(lines: Sequence[ClaudeLine]) -> dict[ClaudeLine, Head]:
    """Returns each snapshot's head. One without tools takes them from the next that has them."""
    heads: dict[ClaudeLine, Head] = {}
    complete: dict[str | None, Snapshot] = {}
    for line in reversed(lines):
        if isinstance(snapshot := line.detail, Snapshot):
            if snapshot.tools is not None:
                complete[line.agent_id] = snapshot
            full = complete.get(line.agent_id, snapshot)
            system = [full.cli_prefix, "\n\n".join(snapshot.system_prompt)]
            heads[line] = _head([tool.schema for tool in full.tools or ()], system)
    return heads


def _head(tools: Sequence[Json], system: object) -> Head:
    schemas = [tool_schema(tool) for tool in tools if tool and not tool.get("defer_loading")]
    return (*schemas, *content_blocks(system, "system"))


def _add_deferred_tools(lines: Sequence[ClaudeLine]) -> None:
    """Adds a deferred tool's schema to the line where a search finds it or it is announced."""
    schemas = (tool_schema(tool) for line in lines for tool in _declared(line) if tool.get("defer_loading"))
    deferred = {schema.tool: replace(schema, source=DEFERRED) for schema in schemas}
    for line in lines:
        if loaded := [deferred[name] for name in line.loaded_tools if name in deferred]:
            # The API puts a tool's schema in place of the reference to it.
            line.blocks = (
                *(replace(part, text=REFERENCE.sub("", part.text)) for part in line.blocks),
                *loaded,
            )


def _declared(line: ClaudeLine) -> Iterable[Json]:
    if isinstance(line.detail, Shape):
        return line.detail.shape.tools
    return line.detail.entries if isinstance(line.detail, DeferredTools) else ()


def _add_shortened_results(lines: Sequence[ClaudeLine], requests: dict[str, ClaudeRequest]) -> None:
    """Notes on each call the results that were logged whole but sent shortened."""
    blobs = {line.detail.hash: line.blocks for line in lines if isinstance(line.detail, Blob)}
    logged: dict[str, int] = {}
    replaced: dict[str | None, dict[str, str]] = defaultdict(dict)
    for line in lines:
        if line.answered_calls:
            results = (block for block in line.blocks if block.kind == "tool_result")
            logged |= {block.call_id: len(block.text.strip()) for block in results}
        elif isinstance(line.detail, Replacements):
            previews = (entry for entry in line.detail.replacements if entry.replacement)
            replaced[line.agent_id] |= {entry.tool_use_id: entry.replacement or "" for entry in previews}
        elif line.is_call:
            sent = replaced.pop(line.agent_id, {})
            if request := requests.get(line.request_ref or ""):
                sent |= {block.call_id: block.text for name in request.tail for block in blobs.get(name, ())}
            line.shortened = {
                call: text for call, text in sent.items() if len(text) < logged.get(call, 0)
            } or None
