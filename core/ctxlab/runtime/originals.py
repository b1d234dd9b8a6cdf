"""Writes the files that a policy's pointers name."""

from collections.abc import Iterable

from ctxlab.assembler.strategies.recall import Recall
from ctxlab.assembler.window import Edit
from ctxlab.model import Block
from ctxlab.private_files import make_private_folder, write_atomically
from ctxlab.tool_calls import arguments_of


def save_originals(recall: Recall, edits: Iterable[Edit]) -> None:
    """Saves the full text of each block that the edits shortened."""
    for original in (edit.after.original for edit in edits if edit.after and edit.after.original):
        if not (path := recall.path(original)).exists():
            make_private_folder(path.parent)
            write_atomically(path, _readable(original).encode(), sync=False)  # the agent is waiting


def _readable(block: Block) -> str:
    """Returns the text to save. A call's arguments are spelled out, as agents' read tools cut long lines."""
    arguments = arguments_of(block) if block.kind == "tool_call" else None
    if not isinstance(arguments, dict):
        return block.text
    return "".join(f"{name}:\n{value}\n" for name, value in arguments.items())
