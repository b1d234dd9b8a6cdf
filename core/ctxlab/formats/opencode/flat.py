"""OpenCode 2: its flat messages in version 1's form, and the instructions that its database holds."""

from base64 import b64encode
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ctxlab.formats.opencode.messages import (
    TEXT_FILES,
    MessageInfo,
    OpenCodeFile,
    OpenCodeMessage,
    OpenCodePart,
    OpenCodeTokens,
    Times,
    ToolState,
)
from ctxlab.formats.report import Place
from ctxlab.model import Block, Dollars
from ctxlab.wire.blocks import as_text, image, inline_image, text_blocks
from ctxlab.wire.harness import shell_command
from ctxlab.wire.parsing import listed

NOT_CONTEXT = ("agent-switched", "model-switched", "idle")
INSTRUCTION_FILES, SKILLS, MCP_SERVERS = "core/instructions", "core/skill-guidance", "core/mcp-guidance"


class Model(Struct):
    id: str = ""


class FlatContent(Struct):
    """An item of a tool's result, or a skill that a prompt names."""

    text: str = ""
    uri: str = ""


class Attachment(Struct):
    mime: str = ""
    data: bytes = b""
    uri: str = ""


class State(Struct):
    status: str = ""
    input: Any = None
    content: list[FlatContent] = []
    error: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class FlatItem(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    native: Any = None
    state: Any = None


class Flat(Struct):
    type: str
    id: str = ""
    time: Times = field(default_factory=Times)
    text: str = ""
    files: list[Any] = []
    skills: list[FlatContent] = []
    content: list[Any] = []
    model: Model = field(default_factory=Model)
    tokens: OpenCodeTokens | None = None
    cost: Dollars | None = None
    error: Any = None
    status: str = ""
    summary: str = ""
    recent: str = ""
    command: str = ""
    output: dict[str, Any] | None = None
    exit: Any = None
    location: dict[str, Any] = {}
    metadata: dict[str, Any] = {}


def converted(flat: Flat, place: Place, label: str) -> OpenCodeMessage:
    info = MessageInfo(flat.id, "user", flat.model.id, time=flat.time)
    if flat.type == "assistant":
        items = place.each(flat.content, FlatItem, f"{label}.content")
        # A reply that failed is sent again, but without its reasoning.
        parts = [_part(item, place, label) for item in items if not (flat.error and item.type == "reasoning")]
        return OpenCodeMessage(replace(info, role="assistant"), [*parts, *_finish(flat)], is_flat=True)
    if flat.type == "compaction":
        error = None if flat.status == "completed" else {"name": flat.status}
        recent = text_blocks("summary", flat.recent or flat.metadata.get("recent"))
        info = replace(info, role="assistant", summary=True, error=error)
        return OpenCodeMessage(
            info, [OpenCodePart(type="text", text=flat.summary), *_finish(flat)], recent, is_flat=True
        )
    return OpenCodeMessage(info, [], _context(flat, place, label), is_flat=True)


def _finish(flat: Flat) -> list[OpenCodePart]:
    return (
        [OpenCodePart(type="step-finish", tokens=flat.tokens.with_total(), cost=flat.cost)]
        if flat.tokens
        else []
    )


def _part(item: FlatItem, place: Place, label: str) -> OpenCodePart:
    if item.type != "tool":
        return OpenCodePart(type=item.type, text=item.text, metadata=item.native or item.state)
    state = place.parse(item.state, State, f"{label}.content") or State()
    text = "\n".join(content.text for content in state.content if content.text)
    error = "\n".join(filter(None, (as_text((state.error or {}).get("message")), text)))
    files = [OpenCodeFile(url=content.uri) for content in state.content if content.uri]
    result = ToolState(state.status, state.input, text, error, state.metadata, files)
    return OpenCodePart(type="tool", tool=item.name, call_id=item.id, state=result)


def _context(flat: Flat, place: Place, label: str) -> list[Block]:
    match flat.type:
        case "user":
            skills = [Block("injected", skill.text, source="skill") for skill in flat.skills if skill.text]
            files = place.each(flat.files, Attachment, f"{label}.files")
            attached = [block for file in files for block in _attached(file)]
            return [*skills, *text_blocks("user", flat.text), *attached]
        case "synthetic" | "system" | "skill":
            return [Block("injected", flat.text, source=flat.type)]
        case "location-switched":
            return [Block("injected", as_text(flat.location.get("directory")), source=flat.type)]
        case "shell" if not flat.metadata.get("background"):
            return shell_command(flat.command, as_text((flat.output or {}).get("output")), bool(flat.exit))
        case other if other not in (*NOT_CONTEXT, "shell"):
            place.report.unknown(other)
    return []


def _attached(file: Attachment) -> list[Block]:
    if file.mime in TEXT_FILES:
        return text_blocks("injected", file.data.decode(errors="replace"))
    return [inline_image(file.mime, b64encode(file.data).decode()) if file.data else image(file.uri)]


def instruction_blocks(instructions: dict[str, Any]) -> list[Block]:
    """Returns the skills, MCP servers' instructions and instruction files in the system prompt."""
    blocks = []
    if skills := _objects(instructions.get(SKILLS)):
        listing = "\n".join(["<available_skills>", *map(_skill_entry, skills), "</available_skills>"])
        blocks.append(Block("system", listing, source="skill_listing"))
    if servers := _objects(instructions.get(MCP_SERVERS)):
        sections = (f"## {server.get('server')}\n{server.get('instructions')}" for server in servers)
        blocks.append(Block("system", "\n\n".join(sections), source="mcp_instructions_delta"))
    for file in _objects(instructions.get(INSTRUCTION_FILES)):
        blocks.append(Block("note", as_text(file.get("content")), source=as_text(file.get("path"))))
    return blocks


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in listed(value) if isinstance(item, dict)]


def _skill_entry(skill: dict[str, Any]) -> str:
    """Writes a skill's entry in the listing, under the id by which the `skill` tool names it."""
    return (
        f"<skill><name>{skill.get('id')}</name><description>{skill.get('description')}</description></skill>"
    )
