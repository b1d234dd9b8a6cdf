"""The records of a Gemini CLI chat, and a message as blocks."""

import re
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ctxlab.model import Block, Count
from ctxlab.wire.blocks import tool_call, tool_result
from ctxlab.wire.gemini import content_blocks
from ctxlab.wire.harness import attributed, with_notes

INTERFACE_ONLY = ("info", "error", "warning")
FAILED = ("error", "cancelled")
INSTRUCTION_FILE = re.compile(r"^--- Context from: (.*) ---$", re.MULTILINE)
REFERENCED_FILES = "--- Content from referenced files ---"


class GeminiTokens(Struct):
    input: Count | None = 0
    cached: Count | None = 0
    output: Count | None = 0
    thoughts: Count | None = 0
    tool: Count | None = 0


class Thought(Struct):
    subject: str = ""
    description: str = ""


class GeminiToolCall(Struct, rename="camel"):
    id: str = ""
    name: str = ""
    args: Any = None
    result: Any = None
    status: str = ""
    agent_id: str | None = None
    """The session id of the sub-agent that the call ran."""
    timestamp: Any = None


class Patch(Struct, rename="camel"):
    """New content for one message, or changes to several."""

    id: str = ""
    content: Any = None
    tool_calls: list[GeminiToolCall] = []
    updates: list["Patch"] = []
    remove_ids: list[str] = []
    order_ids: list[str] = []


class GeminiEntry(Struct, rename="camel"):
    """A message, the header, or a change to either."""

    id: str = ""
    type: str = ""
    timestamp: Any = None
    content: Any = None
    thoughts: list[Thought] | None = None
    tool_calls: list[GeminiToolCall] | None = None
    tokens: GeminiTokens | None = None
    model: str | None = None
    session_id: str = ""
    project_hash: str = ""
    kind: str | None = None
    summary: str | None = None
    messages: list[Any] | None = None
    set: "GeminiEntry | None" = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")

    @property
    def progress(self) -> tuple[bool, int]:
        return self.tokens is not None, sum(call.result is not None for call in self.tool_calls or ())

    @property
    def is_message(self) -> bool:
        """Whether it was sent to the model. A tool's images are sent in a message logged as `info`."""
        if self.type == "info" and isinstance(self.content, list):
            return any(block.media for block in content_blocks(self.content, "user"))
        return self.type in ("user", "gemini")

    def patched(self, patch: Patch) -> "GeminiEntry":
        results = {call.id: call.result for call in patch.tool_calls if call.result is not None}
        calls = [replace(call, result=results.get(call.id, call.result)) for call in self.tool_calls or ()]
        return replace(
            self, content=self.content if patch.content is None else patch.content, tool_calls=calls
        )

    def said(self) -> list[Block]:
        """Returns the message without its tool results. Newer versions repeat the calls in the content."""
        if self.type != "gemini":
            return _user_blocks(self.content)
        calls = self.tool_calls or []
        unsent = ("thinking", "tool_call") if calls else ("thinking",)
        said = [block for block in content_blocks(self.content, "assistant") if block.kind not in unsent]
        return said + [tool_call(call.name, call.args, call.id) for call in calls]


def exchange(previous: GeminiEntry | None, message: GeminiEntry | None) -> tuple[list[Block], list[Block]]:
    """Returns the results of the previous message's calls that `message` lacks, and its own blocks.

    Old versions log a result only with its call. Newer ones also log the message that sent it.
    """
    calls = (previous.tool_calls or []) if previous else []
    said = message.said() if message else []
    failed = {call.id for call in calls if call.status in FAILED}
    said = [
        replace(block, is_error=True) if block.kind == "tool_result" and block.call_id in failed else block
        for block in said
    ]
    sent = {block.call_id for block in said if block.kind == "tool_result"}
    owed = [call for call in calls if call.result is not None and call.id not in sent]
    return [block for call in owed for block in _result(call)], said


def _user_blocks(parts: Any) -> list[Block]:
    blocks, attached = [], False
    for block in attributed(content_blocks(parts, "user")):
        attached = attached or block.text.strip() == REFERENCED_FILES
        if block.source == "session_context":
            blocks += with_notes(block, INSTRUCTION_FILE, "--- End of Context from: {path} ---")
        elif block.kind == "user" and "<state_snapshot>" in block.text:
            blocks.append(replace(block, kind="summary"))
        else:
            blocks.append(replace(block, kind="injected") if attached and block.kind == "user" else block)
    return blocks


def _result(call: GeminiToolCall) -> list[Block]:
    """Returns a call's own result. A rewritten one also holds those of the calls made with it."""
    blocks = content_blocks(call.result, "tool_result")
    if any(block.call_id == call.id for block in blocks):
        blocks = [block for block in blocks if block.call_id in (call.id, "")]
    return tool_result(blocks, call.id, call.status in FAILED or any(block.is_error for block in blocks))
