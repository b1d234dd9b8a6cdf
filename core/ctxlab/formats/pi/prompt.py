"""pi's system prompt and tools, which its system messages declare and then patch."""

import re
from dataclasses import dataclass, field
from typing import Any

from ctxlab.formats.pi.entries import PiMessage, PiTool, content_blocks
from ctxlab.model import Block
from ctxlab.wire.blocks import as_text
from ctxlab.wire.harness import with_notes
from ctxlab.wire.parsing import listed, mapping

INSTRUCTION_FILE = re.compile(r'<project_instructions path="([^"\n]*)">')


@dataclass(frozen=True)
class Prompt:
    texts: tuple[Block, ...] = ()
    sections: dict[str, str] = field(default_factory=dict)
    tools: dict[str, PiTool] = field(default_factory=dict)

    def patched(self, message: PiMessage) -> "Prompt":
        """Applies a system message: appends its content, and replaces or removes sections and tools."""
        sections = {**self.sections, **(message.sections or {})}
        removed = {tool.name for tool in message.tools_removed or ()}
        return Prompt(
            (*self.texts, *content_blocks(message.content, "system")),
            {name: text for name, text in sections.items() if text},
            {name: tool for name, tool in self.tools.items() if name not in removed}
            | {tool.name: tool for tool in message.tools_added or ()},
        )

    def blocks(self) -> list[Block]:
        blocks = [Block("tool_schema", _schema(tool), tool=name) for name, tool in self.tools.items()]
        blocks += self.texts
        for name, text in self.sections.items():
            section = Block("system", text, source="skill_listing" if name == "skills" else "")
            blocks += with_notes(section, INSTRUCTION_FILE, "</project_instructions>")
        return blocks


def _schema(tool: PiTool) -> str:
    is_strict = mapping(tool.constrained_sampling).get("type") == "json_schema"
    parameters = _strict(tool.parameters) if is_strict else tool.parameters
    return as_text({"name": tool.name, "description": tool.description, "parameters": parameters})


def _strict(schema: Any) -> Any:
    """Returns a schema as strict sampling sends it: all properties required, optional ones nullable."""
    match schema:
        case {"properties": dict(properties)}:
            required = listed(schema.get("required"))
            nullable = {
                name: _strict(inner) if name in required else {"anyOf": [_strict(inner), {"type": "null"}]}
                for name, inner in properties.items()
            }
            return {
                **schema,
                "required": list(properties),
                "properties": nullable,
                "additionalProperties": False,
            }
        case {"items": items}:
            return {**schema, "items": _strict(items)}
    return schema
