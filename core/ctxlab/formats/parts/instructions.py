"""Finds the instruction files that an agent pasted into a longer piece of its prompt."""

import re

from msgspec.structs import replace

from ctxlab.model import Block


def with_notes(block: Block, opening: re.Pattern[str], closing: str) -> list[Block]:
    """Splits a block into a `note` for each instruction file and the text around them.

    `opening` captures a file's path. `closing` ends the file, and may name that path as `{path}`.
    """
    blocks, position = [], 0
    while start := opening.search(block.text, position):
        marker = closing.format(path=start[1])
        if (found := block.text.find(marker, start.end())) < 0:
            break
        blocks.append(replace(block, text=block.text[position : start.start()]))
        position = found + len(marker)
        blocks.append(Block("note", block.text[start.start() : position], source=start[1]))
    blocks.append(replace(block, text=block.text[position:]))
    return [piece for piece in blocks if piece.text.strip()]
