"""Finds the first place where a turn's prompt differs from its parent's."""

from itertools import takewhile
from operator import eq
from typing import NamedTuple

from ctxlab.assembler.window import Edit, Entry
from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Difference
from ctxlab.audit.timeline import WindowLayout, place
from ctxlab.model import Turn

CHARACTERS_BEFORE = 40
CHARACTERS_AFTER = 120


class PromptChanges(NamedTuple):
    """The edits that turn the parent's window into this turn's."""

    edited: list[Edit]
    """Edits of blocks that the parent's window had."""
    inserted: list[Edit]
    """The blocks that are new or replace others, wherever they stand."""

    @classmethod
    def of(cls, context: AuditContext, turn: Turn, layout: WindowLayout) -> "PromptChanges":
        changes = context.replayed(turn.number).assembly.changes
        inserted = [
            edit for edit in changes if edit.after and layout.entries.get(edit.after.block.id) is edit.after
        ]
        return cls(_edits_of_old(context, turn), inserted)

    @property
    def first(self) -> Edit | None:
        return min([*self.edited, *self.inserted], key=lambda edit: place(edit.entry), default=None)

    def difference(self, first: Edit, layout: WindowLayout) -> Difference:
        """Pairs the first block that left with the first that entered, if no kept block lies between."""
        old = min((edit.before for edit in self.edited if edit.before), key=place, default=None)
        entered = [edit.after for edit in self.inserted if edit.after]
        new = min(entered, key=place, default=None)
        if old and new:
            kept_before_old = layout.offset(old) - sum(
                entry.tokens for entry in entered if place(entry) < place(old)
            )
            if kept_before_old < layout.offset(new):
                new = None
            elif kept_before_old > layout.offset(new):
                old = None
        before, after = (entry.block.text if entry else "" for entry in (old, new))
        at = sum(takewhile(bool, map(eq, before, after)))
        shown: Entry = new or old or first.entry
        return Difference(
            shown.block.id,
            shown.component,
            layout.offset(first.entry),
            _around(before, at),
            _around(after, at),
        )


def retained_tokens(context: AuditContext, turn: Turn) -> int:
    """Returns the tokens of the parent's prompt that are unchanged in this turn's."""
    return context.prompt(turn.parent) - sum(edit.entry.tokens for edit in _edits_of_old(context, turn))


def _edits_of_old(context: AuditContext, turn: Turn) -> list[Edit]:
    changes = context.replayed(turn.number).assembly.changes
    new = {edit.after for edit in changes}
    return [edit for edit in changes if edit.before and edit.before not in new]


def _around(text: str, at: int) -> str:
    start, end = max(0, at - CHARACTERS_BEFORE), at + CHARACTERS_AFTER
    return "…" * bool(start) + text[start:end] + "…" * (end < len(text))
