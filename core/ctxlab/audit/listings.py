"""Finds the MCP servers and skills that a prompt lists, and the calls that use them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from ctxlab.model import Block
from ctxlab.tool_calls import arguments_of

ItemKind = Literal["mcp_server", "skill", "instruction_file", "tool", "system", "injected", "unlogged"]

MCP_TOOL = re.compile(r"mcp__([\w-]+?)(?:__|$)")
MCP_CALL_IN_SCRIPT = re.compile(r"\btools\.mcp__(\w+?)__\w+\(")
# A tool that is loaded on demand is listed by its name alone, or by its server's name and description.
DEFERRED_MCP = re.compile(r"^(?:- )?mcp__([\w-]+?)(?:__[\w-]+|(?: \(.*\))?: .*)$\n?", re.MULTILINE)
HEADING = re.compile(r"^## (.+)$", re.MULTILINE)
SKILLS_SECTION = re.compile(r"^### Available skills\n(.*?)(?=^#|^</|\Z)", re.MULTILINE | re.DOTALL)
SKILL_BULLET = re.compile(r"^- ([\w:.@/-]+?)(?:: .*)?$\n?(?:(?!- |</).+\n?)*", re.MULTILINE)
SKILL_ELEMENT = re.compile(
    r"<skill>(?:\s|\\n)*<name>(?:\s|\\n)*([\w:.@/-]+)(?:(?!<skill>).)*?</skill>", re.DOTALL
)
SKILL_FILE = re.compile(r"[/\\]([\w.-]+)[/\\]+SKILL\.md")
SKILL_COMMAND = re.compile(r"<command-name>/?([\w:.@/-]+)</command-name>|\A\s*<skill>\s*<name>([\w:.@/-]+)")
SKILL_TOOLS = ("skill", "activate_skill")


class Item(NamedTuple):
    """Something that an agent loads into its prompt."""

    kind: ItemKind
    name: str = ""


def server(name: str) -> Item:
    """Returns an MCP server's item, with its name spelt as in tool names: with underscores."""
    return Item("mcp_server", re.sub(r"\W", "_", name.strip().removeprefix("mcp__")))


def server_of(tool: str) -> Item | None:
    return server(found[1]) if (found := MCP_TOOL.match(tool)) else None


def listed_in(block: Block, servers: Collection[Item] = ()) -> Counter[Item]:
    """Counts the block's characters that describe each server and skill. `servers` are the known ones."""
    characters = Counter[Item]()
    for item, text in _entries(block, servers):
        characters[item] += len(text)
    return characters


def _entries(block: Block, servers: Collection[Item]) -> Iterator[tuple[Item, str]]:
    text = block.text
    if block.source == "mcp_instructions_delta":
        yield from _server_instructions(text, servers)
    elif "<available_skills>" in text:
        yield from ((Item("skill", entry[1]), entry[0]) for entry in SKILL_ELEMENT.finditer(text))
    elif (section := SKILLS_SECTION.search(text)) or block.source == "skill_listing":
        bullets = SKILL_BULLET.finditer(section[1] if section else text)
        yield from ((Item("skill", entry[1]), entry[0]) for entry in bullets)
    else:
        yield from ((server(entry[1]), entry[0]) for entry in DEFERRED_MCP.finditer(text))


def _server_instructions(text: str, servers: Collection[Item]) -> Iterator[tuple[Item, str]]:
    """Splits the text at the headings that name a server. Other headings belong to its instructions."""
    headings = list(HEADING.finditer(text))
    starts = headings[:1] + [heading for heading in headings[1:] if server(heading[1]) in servers]
    ends = [*(heading.start() for heading in starts[1:]), len(text)]
    for heading, end in zip(starts, ends, strict=False):
        yield server(heading[1]), text[heading.start() : end]


def count_uses(blocks: Iterable[Block], items: Collection[Item]) -> Counter[Item]:
    """Counts the blocks that call each tool or server, or that invoke or read each skill."""
    # A plugin's skill is listed as "plugin:name", and its folder is just "name".
    skills = {item.name.rpartition(":")[2]: item for item in items if item.kind == "skill"}
    skills |= {item.name: item for item in items if item.kind == "skill"}
    uses = Counter[Item]()
    for block in blocks:
        uses.update({*_tools_used(block), *(skills[name] for name in _skills_used(block) if name in skills)})
    return uses


def _tools_used(block: Block) -> Iterator[Item]:
    if block.kind != "tool_call":
        return
    yield server_of(block.tool) or Item("tool", block.tool)
    yield from map(server, MCP_CALL_IN_SCRIPT.findall(block.text))
    if "mcp" in block.tool.lower() and "resource" in block.tool.lower():
        yield from map(server, _arguments(block, "server"))


def _skills_used(block: Block) -> Iterator[str]:
    if block.kind == "tool_call":
        yield from SKILL_FILE.findall(block.text)
        if block.tool.lower() in SKILL_TOOLS:
            yield from (name.lstrip("/") for name in _arguments(block, "skill", "name", "id", "command"))
    elif block.kind in ("user", "injected"):
        yield from (typed or injected for typed, injected in SKILL_COMMAND.findall(block.text))


def _arguments(call: Block, *keys: str) -> list[str]:
    arguments = arguments_of(call)
    return [str(arguments[key]) for key in keys if key in arguments] if isinstance(arguments, dict) else []
