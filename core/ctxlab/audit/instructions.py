"""Finds standing instructions in user messages, and the text by which to pin one."""

import re

from ctxlab.model import Block

STANDING_RULE = re.compile(
    r"(?:^|[.:;!\n] *|\b(?:please|you|and|but) )((?:never(?! mind)|always|do not|don't|must)\b[^.!?\n]{8,})",
    re.I,
)
PIN_CHARACTERS = 80


def standing_rule(block: Block) -> str:
    """Returns the first lasting instruction ("never ...", "always ...") in a user message, or ""."""
    match = STANDING_RULE.search(block.text) if block.kind == "user" else None
    return match[1] if match else ""


def pin_for(block: Block) -> str:
    """Returns a text by which `placement.pin` finds the block."""
    return (standing_rule(block) or block.text.strip())[:PIN_CHARACTERS].strip()
