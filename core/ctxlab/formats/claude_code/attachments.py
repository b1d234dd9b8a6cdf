"""The blocks that an attachment puts into the window."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctxlab.model import Block, Kind
from ctxlab.wire.anthropic.content import content_blocks
from ctxlab.wire.blocks import as_text

# Older logs hold an attachment's data, not the text that was sent. These fields stand for that text.
DATA_FIELDS: dict[str, tuple[Kind, str]] = {
    "queued_command": ("user", "prompt"),
    "nested_memory": ("note", "content"),
    "skill_listing": ("injected", "content"),
    "deferred_tools_delta": ("injected", "addedNames"),
    "agent_listing_delta": ("injected", "addedLines"),
    "mcp_instructions_delta": ("injected", "addedBlocks"),
    "hook_additional_context": ("injected", "content"),
    "edited_text_file": ("injected", "snippet"),
    "file": ("injected", "content"),
    "task_reminder": ("injected", "content"),
    "todo_reminder": ("injected", "content"),
    "date_change": ("injected", "newDate"),
    "diagnostics": ("injected", "files"),
}
# Unless they are rendered, these were not sent, or were sent as a text that the log lacks.
WITHOUT_TEXT = {
    *("hook_success", "hook_system_message", "hook_non_blocking_error", "hook_cancelled"),
    *("command_permissions", "session_context", "goal_status", "instructions"),
    *("plan_mode", "plan_mode_exit", "plan_mode_reentry", "auto_mode", "auto_mode_exit"),
    *("prompt_snapshot", "deferred_tools_record", "model_call"),
}
KNOWN_ATTACHMENTS = DATA_FIELDS.keys() | WITHOUT_TEXT


def attachment_blocks(attachment: dict[str, Any], rendered: Sequence[Any]) -> list[Block]:
    """Returns an attachment's blocks. `rendered` is what was sent for it, if the log has that."""
    source = as_text(attachment.get("type"))
    if not rendered:
        return _from_data(source, attachment)
    blocks = [block for content in rendered for block in content_blocks(content, "injected")]
    quoted = _from_data(source, attachment) if source == "queued_command" else _files(attachment)
    return [part for block in blocks for part in _cut(block, quoted, source)]


def _from_data(source: str, attachment: dict[str, Any]) -> list[Block]:
    if files := _files(attachment):
        return files
    if source not in DATA_FIELDS:
        return []
    kind, field = DATA_FIELDS[source]
    if kind == "user":
        return content_blocks(attachment.get(field), kind)
    return [Block(kind, _strings(attachment.get(field)), source=source)]


def _files(attachment: dict[str, Any]) -> list[Block]:
    """Returns the instruction files, such as CLAUDE.md, that an attachment holds."""
    match attachment:
        case {"type": "instructions", "files": list(files)}:
            pass
        case {"type": "nested_memory", "content": file}:
            files = [file]
        case _:
            return []
    return [
        Block("note", as_text(file.get("content")).strip(), source=as_text(file.get("path")))
        for file in files
        if isinstance(file, dict)
    ]


def _cut(block: Block, quoted: Sequence[Block], source: str) -> Iterator[Block]:
    """Cuts rendered text into the blocks that it quotes and Claude Code's own words around them."""
    if block.kind != "injected":
        yield block
        return
    text, start = block.text, 0
    for quote in quoted:
        # A file follows the heading that names it, which may well contain a short file's text.
        heading = text.find(quote.source, start) if quote.source else -1
        at = text.find(quote.text, start if heading < 0 else max(start, text.find("\n", heading)))
        if quote.text and at >= 0:
            if text[start:at].strip():
                yield Block("injected", text[start:at], source=source)
            yield quote
            start = at + len(quote.text)
    if text[start:].strip():
        yield Block("injected", text[start:], source=source)


def _strings(value: Any) -> str:
    if isinstance(value, dict):
        return _strings([item for key, item in value.items() if key not in ("type", "base64")])
    if isinstance(value, list):
        return "\n".join(filter(None, map(_strings, value)))
    return value if isinstance(value, str) else ""
