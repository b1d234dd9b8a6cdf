"""A window as text: what the model reads of each entry, and the whole as one prompt."""

from collections.abc import Sequence
from html import escape
from itertools import groupby

from ctxlab.assembler.summaries import text_of
from ctxlab.assembler.window import Entry


def shown_text(entry: Entry) -> str:
    """Returns an entry's text, with a line that says what it is where its role would not."""
    block, text = entry.block, text_of(entry)
    if block.kind == "summary" and entry.state != "stand-in":
        return f"[Summary of the conversation so far]\n{text or '(not available)'}"
    if block.kind == "chunk" and block.source and entry.state == "whole":
        return f"[Source: {block.source}]\n{text}"
    return text


def tagged_prompt(entries: Sequence[Entry]) -> str:
    """Writes the window as one text: a section for each run of a component, an element for each block.

    Text and attributes are escaped as in XML, so no block can close its element or forge another.
    """
    shown = [
        entry for entry in entries if entry.block.kind != "thinking" and entry.block.component != "unlogged"
    ]
    lines = []
    for section, members in groupby(shown, _section):
        lines += [f"<{section}>", *map(_element, members), f"</{section}>"]
    return "\n".join(lines)


def _section(entry: Entry) -> str:
    """Names an entry's section. A result stays beside its call, whatever it is budgeted under."""
    if entry.block.answers is not None or entry.component in ("history", "tool_output"):
        return "conversation"
    return "instructions" if entry.component == "system" else entry.component


def _element(entry: Entry) -> str:
    block = entry.block
    facts = {"tool": block.tool, "call": block.call_id, "source": block.source}
    facts["error"] = "true" if block.is_error else ""
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in facts.items() if value)
    return f"<{block.kind}{attributes}>{escape(text_of(entry), quote=False)}</{block.kind}>"
