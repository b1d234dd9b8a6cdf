"""The entries of a pi session, and a message as blocks."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from ctxlab.formats.charges import Charge
from ctxlab.formats.report import Report
from ctxlab.model import Block, Count, Kind, Usage
from ctxlab.wire.blocks import inline_image, text_blocks, tool_call, tool_result
from ctxlab.wire.harness import attributed, shell_command
from ctxlab.wire.openai.usage import dollars
from ctxlab.wire.parsing import mapping


class PiTokens(Struct, rename="camel"):
    input: Count | None = 0
    cache_write: Count | None = 0
    cache_read: Count | None = 0
    output: Count | None = 0
    cache_write_1h: Count | None = field(default=0, name="cacheWrite1h")
    reasoning: Count | None = 0
    cost: Any = None

    def normalised(self) -> Usage:
        """Converts to `Usage`, whose fields are those before `cost`, in the same order."""
        return Usage(*(count or 0 for count in astuple(self)[:-1]))

    def charge(self, model: str) -> Charge:
        """Returns the call's cost and its parts. Cache writes have a part only if all are of one lifetime."""
        usage = self.normalised()
        names = {"input": "input", "output": "output", "cache_read": "cacheRead"}
        if not usage.cache_write_1h:
            names["cache_write"] = "cacheWrite"
        elif usage.cache_write_1h == usage.cache_write:
            names["cache_write_1h"] = "cacheWrite"
        return Charge(
            model, usage, self._dollars("total"), {name: self._dollars(key) for name, key in names.items()}
        )

    def _dollars(self, key: str) -> float:
        """Returns a part of the cost, or 0 if it is not plausible: routers list a price of -1."""
        return dollars(mapping(self.cost).get(key)) or 0


class PiPart(Struct, rename="camel"):
    type: str
    text: str = ""
    thinking: str = ""
    thinking_signature: str | None = None
    id: str = ""
    name: str = ""
    arguments: Any = None
    data: str = ""
    mime_type: str = ""


class PiTool(Struct, rename="camel"):
    name: str
    description: str = ""
    parameters: Any = None
    constrained_sampling: Any = None


class PiMessage(Struct, rename="camel"):
    role: str = ""
    content: str | list[PiPart] | None = None
    timestamp: Any = None
    model: str = ""
    response_model: str | None = None
    usage: PiTokens | None = None
    stop_reason: str | None = None
    response_id: str | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    is_error: bool = False
    command: str = ""
    output: str = ""
    exit_code: int | None = None
    summary: str = ""
    exclude_from_context: bool | None = False
    sections: dict[str, str | None] | None = None
    tools_added: list[PiTool] | None = None
    tools_removed: list[PiTool] | None = None

    @property
    def failed(self) -> bool:
        return self.stop_reason in ("aborted", "error")


class PiEntry(Struct, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | None = ""
    """None at a root. Absent in old files, where each entry follows the last."""
    timestamp: Any = None
    message: PiMessage | None = None
    content: str | list[PiPart] | None = None
    summary: str = ""
    usage: PiTokens | None = None
    model: str = ""
    first_kept_entry_id: str | None = None
    retained_tail: list[PiMessage] | None = None
    system_message: PiMessage | None = None
    target_id: str = ""
    replacement: PiMessage | None = None
    cwd: str = ""
    name: str | None = None
    model_id: str = ""

    @property
    def role(self) -> str:
        return self.message.role if self.type == "message" and self.message else ""

    @property
    def billed(self) -> Usage | None:
        """The usage of a reply, unless that is all zeros, as it is for most failed calls."""
        tokens = self.message.usage if self.message and self.role == "assistant" else None
        return usage if tokens and (usage := tokens.normalised()).prompt else None


def message_blocks(message: PiMessage, report: Report) -> list[Block]:
    if message.exclude_from_context or message.failed:
        return []
    match message.role:
        case "user":
            return attributed(content_blocks(message.content, "user"))
        case "assistant":
            return content_blocks(message.content, "assistant")
        case "toolResult":
            content = content_blocks(message.content, "tool_result")
            return tool_result(content, message.tool_call_id, message.is_error)
        case "bashExecution":
            return shell_command(message.command, message.output, bool(message.exit_code))
        case "custom" | "hookMessage":
            return content_blocks(message.content, "injected")
        case "branchSummary" | "compactionSummary":
            return text_blocks("summary", message.summary)
        case other if other != "system":
            report.unknown(other)
    return []


def content_blocks(content: str | list[PiPart] | None, speaker: Kind) -> list[Block]:
    if not isinstance(content, list):
        return text_blocks(speaker, content)
    return [block for part in content for block in _part_blocks(part, speaker)]


def _part_blocks(part: PiPart, speaker: Kind) -> list[Block]:
    match part.type:
        case "thinking":
            return [Block("thinking", part.thinking, signature=part.thinking_signature or "")]
        case "toolCall":
            return [tool_call(part.name, part.arguments, part.id)]
        case "image":
            return [inline_image(part.mime_type, part.data)]
    return text_blocks(speaker, part.text)
