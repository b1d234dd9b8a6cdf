"""Blocks and edits in a few words. What these functions return may hold log text."""

from ctxlab.assembler.policy import STRATEGIES
from ctxlab.assembler.window import RECORDED, Edit
from ctxlab.model import Block, Kind, Thread
from ctxlab.names import tool_name
from ctxlab.subjects import subject_of
from ctxlab.text import clipped, without_terminal_codes

KINDS: dict[Kind, str] = {
    "system": "System prompt",
    "tool_schema": "Schema",
    "note": "Note",
    "summary": "Summary",
    "chunk": "Chunk",
    "user": "User",
    "injected": "Injected",
    "image": "Image",
    "assistant": "Assistant",
    "thinking": "Thinking",
    "tool_call": "Call",
    "tool_result": "Result",
    "overhead": "Start-up overhead",
    "earlier": "Earlier history",
    "residual": "Unlogged",
}
WITHOUT_TEXT: dict[Kind, str] = {
    "overhead": "Billed from the first turn, but not in the log: usually the system prompt and tool schemas.",
    "earlier": "History from before this log begins. Only its size is known.",
    "residual": "Billed with the blocks before it, but not in the log: reminders, or re-injected files.",
    "thinking": "The log does not hold this thinking's text. Its size comes from the bill.",
    "summary": "The log does not hold this summary's text.",
}
CAUSES = {
    "compaction": "The agent compacted",
    "clearing": "The agent cleared old results",
    "truncation": "Silent truncation",
    "shrink": "Shrink, inferred",
    "thinking": "Provider drops thinking",
    "refresh": "The agent exchanged it",
}
RULES = {strategy.rule: strategy.title for strategy in STRATEGIES}
PREVIEW_CHARACTERS = 110
TOPIC_CHARACTERS = 70


def name_of(block: Block) -> str:
    """Names a block by its kind and tool, as in "Read result"."""
    name = f"{tool_name(block.tool)} {KINDS[block.kind].lower()}" if block.tool else KINDS[block.kind]
    return name + " (failed)" * block.is_error + " (pinned)" * block.pinned


def title_of(block: Block, thread: Thread) -> str:
    """Names a block and its topic, as in "Read result: src/app.py"."""
    topic = topic_of(block, thread)
    return f"{name_of(block)}: {one_line(topic, TOPIC_CHARACTERS)}" if topic else name_of(block)


def topic_of(block: Block, thread: Thread) -> str:
    """A call's or result's file, command or query. Of any other block, its source or its first words."""
    if block.kind == "tool_schema":
        return tool_name(block.tool)
    # A policy may have cut a call's arguments.
    logged = thread.blocks[block.id] if block.kind == "tool_call" and block.id >= 0 else block
    return subject_of(logged, thread).name or one_line(block.text)


def preview(block: Block, thread: Thread) -> str:
    """One line on a block's content. A result starts with what was asked for."""
    if block.kind == "tool_call":
        return one_line(topic_of(block, thread))
    subject = subject_of(block, thread).name
    if block.kind == "tool_result" and subject:
        return f"{one_line(subject, TOPIC_CHARACTERS)} → {one_line(block.text, 60)}"
    text = one_line(block.text)
    return f"{block.source}: {text}" if block.source else text or WITHOUT_TEXT.get(block.kind, "")


def one_line(text: str, length: int = PREVIEW_CHARACTERS) -> str:
    return clipped(" ".join(without_terminal_codes(text)[: 4 * length].split()), length)


def reason_for(edit: Edit) -> str:
    if edit.reason.detail == RECORDED:
        return "The policy that it ran under"
    if edit.reason.logged:
        return CAUSES[edit.reason.logged]
    rule, detail = edit.rule, edit.reason.detail
    if rule == "budget":
        return f"Over the {detail.replace('_', ' ')} budget"
    return RULES.get(rule, rule.capitalize()) + (f": {detail}" if detail else "")
