"""The lines of a Claude Code log, and the blocks that each puts into the window."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from ctxlab.formats.claude_code.attachments import KNOWN_ATTACHMENTS, attachment_blocks
from ctxlab.formats.claude_code.records import BOOKKEEPING, CHAINED, AttachmentDetail, RecordDetail
from ctxlab.formats.report import Report
from ctxlab.formats.source import Source
from ctxlab.model import Block, Kind, Usage
from ctxlab.wire.anthropic.content import Content, content_blocks, tool_references
from ctxlab.wire.anthropic.usage import AnthropicUsage, cache_miss_reason
from ctxlab.wire.blocks import as_text, moment
from ctxlab.wire.types import Billing

S = TypeVar("S")

# User lines that open with one of these were written by Claude Code, not typed.
HARNESS_OPENINGS = (
    *("<command-name>", "<local-command-", "<system-reminder>", "<ide_", "<bash-std", "<task-notification>"),
    *("<user-prompt-submit-hook>", "[Request interrupted"),
)
RESUME_HOOK = "SessionStart:resume"
RESUME_REPLY = "No response requested."
"""The reply that Claude Code makes up when it resumes a log that ends on a user line."""


class ClaudeMessage(Struct):
    content: Content = None
    id: str | None = None
    model: str | None = None
    usage: AnthropicUsage | None = None
    diagnostics: Any = None


class Microcompaction(Struct, rename="camel"):
    compacted_tool_ids: list[str] = []


class Preserved(Struct, rename="camel"):
    """The lines that outlive a compaction, listed or as a range. They follow the anchor."""

    anchor_uuid: str | None = None
    uuids: list[str] = []
    head_uuid: str = ""
    tail_uuid: str = ""


class ClaudeCompaction(Struct, rename="camel"):
    preserved_messages: Preserved | None = None
    preserved_segment: Preserved | None = None
    trigger: Any = None


class ClaudeLaunch(Struct, rename="camel"):
    agent_id: str = ""


class Hook(Struct, rename="camel"):
    hook_name: str = ""


class Envelope(Struct, rename="camel", eq=False, gc=False):
    """What a line says of its place in the log."""

    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | msgspec.UnsetType | None = msgspec.UNSET
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    request_ref: str | None = None
    requested_model: str | None = None
    agent_id: str | None = None
    timestamp: datetime | None = None
    cwd: str | None = None
    git_branch: Any = None
    is_sidechain: bool | None = None
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    is_api_error_message: bool | None = False
    compact_metadata: ClaudeCompaction | None = None
    microcompact_metadata: Microcompaction | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    version: Any = None
    effort: Any = None
    permission_mode: Any = None
    thinking_metadata: Any = None


class RawLine(Envelope, gc=False):
    """A line as the log has it."""

    message: ClaudeMessage | str | None = None
    content: Any = None
    attachment: dict[str, Any] | None = None
    rendered: list[ClaudeMessage] | None = None
    tool_use_result: Raw = Raw()
    forked_from: Raw = Raw()
    data: Raw = Raw()


class ClaudeLine(Envelope, gc=False):
    """A line with its content as blocks, and without the display copies that are most of a log's bulk."""

    blocks: Sequence[Block] = ()
    detail: RecordDetail | AttachmentDetail | None = None
    is_call: bool = False
    is_copy: bool = False
    """Another session wrote it first."""
    message_id: str = ""
    model: str = ""
    billing: Billing | None = None
    answered_calls: Sequence[str] = ()
    launched_agent: str = ""
    loaded_tools: Sequence[str] = ()
    """Deferred tools whose schemas enter the window here."""
    cache_miss_reason: str = ""
    event: str = ""
    """What the line shows that may break the cache, as in `Turn.events`."""
    head: tuple[Block, ...] = ()
    """For a call, the tools and the system prompt that it was sent."""
    shortened: Mapping[str, str] | None = None
    """For a call, the text that it was sent in place of a logged tool result, by call id."""

    @property
    def usage(self) -> Usage | None:
        return self.billing.usage if self.billing else None

    @property
    def is_boundary(self) -> bool:
        return self.subtype == "compact_boundary"

    @property
    def preserved(self) -> Preserved:
        stated = self.compact_metadata
        return (stated and (stated.preserved_messages or stated.preserved_segment)) or Preserved()


WRITTEN = msgspec.json.Decoder(RawLine, strict=False)
DETAIL = msgspec.json.Decoder(RecordDetail, strict=False)
LAUNCH = msgspec.json.Decoder(ClaudeLaunch)
HOOK = msgspec.json.Decoder(Hook)
ENVELOPE_FIELDS = len(Envelope.__struct_fields__)
DETAILED_RECORDS = {shape.__struct_config__.tag for shape in get_args(RecordDetail)}
DETAILED_ATTACHMENTS = {shape.__struct_config__.tag for shape in get_args(AttachmentDetail)}


class _Interner(dict[Any, Any]):
    """Maps each value to the first equal one that it was asked for."""

    def __missing__(self, value: Any) -> Any:
        self[value] = value
        return value


def read_lines(source: Source, report: Report) -> Iterator[ClaudeLine]:
    """Parses a source's lines. Equal ids, paths and texts share their memory."""
    same = _Interner()
    for number, encoded in source.lines():
        try:
            line = _line(encoded, report)
        except msgspec.ValidationError as error:
            report.skip(source.path, error, number)
            continue
        line.type, line.cwd, line.session_id = same[line.type], same[line.cwd], same[line.session_id]
        line.uuid, line.parent_uuid = same[line.uuid], same[line.parent_uuid]
        line.version, line.git_branch = same[as_text(line.version)], same[as_text(line.git_branch)]
        if line.is_call:
            line.message_id, line.request_id = same[line.message_id], same[line.request_id]
            line.model, line.billing = same[line.model], same[line.billing]
        blocks = [replace(block, text=same[block.text], tool=same[block.tool]) for block in line.blocks]
        line.blocks = tuple(blocks)
        yield line


def _line(encoded: bytes, report: Report) -> ClaudeLine:
    written = WRITTEN.decode(encoded)
    line = ClaudeLine(*astuple(written)[:ENVELOPE_FIELDS])
    line.timestamp, line.is_copy = line.timestamp and moment(line.timestamp), bool(written.forked_from)
    body = written.message if isinstance(written.message, ClaudeMessage) else ClaudeMessage(written.message)
    if line.type == "assistant":
        line.is_call = written.message is not None and body.model != "<synthetic>"
        line.message_id, line.model = body.id or "", body.model or ""
        line.cache_miss_reason = cache_miss_reason(body.diagnostics)
        line.blocks = () if line.is_api_error_message else content_blocks(body.content, "assistant")
        if body.usage and (billing := body.usage.billing(line.model)).usage and billing.usage.prompt:
            line.billing = billing
    elif line.type == "user":
        speaker: Kind = "summary" if line.is_compact_summary else "injected" if line.is_meta else "user"
        line.blocks = [_by_author(block) for block in content_blocks(body.content, speaker)]
        line.answered_calls = tuple([block.call_id for block in line.blocks if block.kind == "tool_result"])
        line.launched_agent = _decoded(LAUNCH, written.tool_use_result).agent_id
        line.loaded_tools = tuple(tool_references(body.content))
    elif line.subtype == "local_command":
        line.blocks = content_blocks(written.content, "injected")
    elif written.attachment:
        _attach(line, written.attachment, written.rendered or (), report)
    elif line.type in DETAILED_RECORDS:
        line.detail = DETAIL.decode(encoded)
        line.blocks = [part for part in content_blocks(body.content, "user") if part.kind == "tool_result"]
    line.event = _event(line, written)
    if line.type not in CHAINED and line.type not in BOOKKEEPING:
        report.unknown(line.type)
    return line


def _event(line: ClaudeLine, written: RawLine) -> str:
    match written.attachment:
        case {"hookName": name} if name == RESUME_HOOK:
            return "resume"
        case {"type": "deferred_tools_delta"}:
            return "deferred_tools"
        case {"type": "plan_mode_exit" | "auto_mode_exit"}:
            return "mode"
    if line.type == "progress" and _decoded(HOOK, written.data).hook_name == RESUME_HOOK:
        return "resume"
    if line.compact_metadata and line.compact_metadata.trigger == "manual":
        return "manual_compaction"
    if line.subtype == "api_error" or line.is_api_error_message:
        return "retry"
    is_made_up = line.type == "assistant" and not line.is_call
    if is_made_up and [block.text for block in line.blocks] == [RESUME_REPLY]:
        return "resume"
    return "tool_search" if line.type == "user" and line.loaded_tools else ""


def _attach(
    line: ClaudeLine, attachment: dict[str, Any], rendered: Sequence[ClaudeMessage], report: Report
) -> None:
    attachment_type = as_text(attachment.get("type"))
    blocks = attachment_blocks(attachment, [message.content for message in rendered])
    line.blocks = [_by_author(block) for block in blocks]
    if isinstance(surfaced := attachment.get("surfacedNames"), list):
        line.loaded_tools = tuple(map(as_text, surfaced))
    if attachment_type in DETAILED_ATTACHMENTS:
        line.detail = msgspec.convert(attachment, AttachmentDetail, strict=False)
    elif attachment_type and not rendered and attachment_type not in KNOWN_ATTACHMENTS:
        report.unknown(f"attachment/{attachment_type}")


def _decoded(decoder: "msgspec.json.Decoder[S]", value: Raw) -> S:
    """Decodes a field whose shape varies. Returns the defaults if it is absent or has another shape."""
    try:
        return decoder.decode(value or b"{}")
    except msgspec.DecodeError:
        return decoder.decode(b"{}")


def _by_author(block: Block) -> Block:
    is_harness = block.kind == "user" and block.text.lstrip().startswith(HARNESS_OPENINGS)
    return replace(block, kind="injected") if is_harness else block
