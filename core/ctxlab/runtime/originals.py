"""Writes the files that a policy's pointers name."""

import os
import tempfile
from collections.abc import Iterable

from ctxlab.assembler.strategies.recall import Recall
from ctxlab.assembler.window import Edit
from ctxlab.model import Block
from ctxlab.tool_calls import arguments_of


def save_originals(recall: Recall, edits: Iterable[Edit]) -> None:
    """Saves the full text of each block that the edits shortened. No file is ever seen half-written."""
    for original in (edit.after.original for edit in edits if edit.after and edit.after.original):
        if not (path := recall.path(original)).exists():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".part")
            with os.fdopen(descriptor, "wb") as file:
                file.write(_readable(original).encode())
            os.replace(temporary, path)  # noqa: PTH105


def _readable(block: Block) -> str:
    """A call's arguments are spelled out, as agents' read tools cut the one long line that JSON would be."""
    arguments = arguments_of(block) if block.kind == "tool_call" else None
    if not isinstance(arguments, dict):
        return block.text
    return "".join(f"{name}:\n{value}\n" for name, value in arguments.items())
