"""Blocks and edits in a few words. What these functions return may hold log text."""

from ctxlab.assembler.policy import STRATEGIES
from ctxlab.assembler.window import Edit
from ctxlab.model import Block, Kind, Thread
from ctxlab.tool_calls import arguments_of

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


def name_of(block: Block) -> str:
    name = f"{block.tool} {KINDS[block.kind].lower()}" if block.tool else KINDS[block.kind]
    return name + " (failed)" * block.is_error + " (pinned)" * block.pinned


def preview(block: Block, thread: Thread) -> str:
    """A result is best known by what was asked for."""
    if block.kind == "tool_result" and block.answers is not None:
        return f"{_arguments(thread.blocks[block.answers])[:70]} → {one_line(block.text, 60)}"
    text = _arguments(block) if block.kind == "tool_call" else one_line(block.text)
    return f"{block.source}: {text}" if block.source else text or WITHOUT_TEXT.get(block.kind, "")


def one_line(text: str, length: int = PREVIEW_CHARACTERS) -> str:
    words = " ".join(text[: 4 * length].split())
    return words if len(words) <= length else f"{words[: length - 1]}…"


def _arguments(call: Block) -> str:
    arguments = arguments_of(call)
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    # The end of a path says more than its start.
    texts = [str(it) for it in values if not isinstance(it, bool)]
    return one_line(
        " · ".join("…/" + "/".join(it.split("/")[-2:]) if _is_long_path(it) else it for it in texts)
    )


def _is_long_path(text: str) -> bool:
    return text.startswith("/") and text.count("/") > 3 and " " not in text


def first_turns(thread: Thread) -> dict[int, int]:
    """For each block, the first turn whose window held it."""
    return {block: turn.number for turn in reversed(thread.turns) for block in turn.entered}


def reason_for(edit: Edit) -> str:
    if edit.reason.logged:
        return CAUSES[edit.reason.logged]
    rule, detail = edit.rule, edit.reason.detail
    if rule == "budget":
        return f"Over the {detail.replace('_', ' ')} budget"
    return RULES.get(rule, rule.capitalize()) + (f": {detail}" if detail else "")
