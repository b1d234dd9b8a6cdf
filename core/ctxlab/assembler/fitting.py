"""Brings a component, or the whole window, within a limit."""

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field

from ctxlab.assembler.history import is_conversation
from ctxlab.assembler.strategy import PolicyTable
from ctxlab.assembler.trimming import MIN_TRIM_TOKENS, Side, can_trim, trim
from ctxlab.assembler.window import Entry, Reason, Window
from ctxlab.model import Component

Excess = Callable[[], int]
End = Annotated[Side, Field(description="Which end to keep.")]


class Fit(PolicyTable):
    """Which end of each component to keep when it is cut."""

    system: End = "head"
    tools: End = "head"
    memory: End = "tail"
    history: End = "tail"
    tool_output: End = "head"

    def side(self, component: Component) -> Side:
        side: Side = getattr(self, component, "tail")
        return side


def fit_component(
    window: Window, components: Sequence[Component], limit: int, fit: Fit, reason: Reason
) -> None:
    """Cuts these components until together they are within the limit, or only protected blocks are left."""

    def excess() -> int:
        return sum(map(window.tokens.__getitem__, components)) - limit

    if excess() <= 0:
        return
    if components[0] not in ("history", "tool_output"):
        _cut_component(window, components[0], excess, fit, reason)
        return
    lane = window.lanes[components[0]] if len(components) == 1 else window.entries
    _drop_old(window, lane, lambda entry: entry.component in components, excess, reason)
    if excess() > 0:
        _cut_new(window, [entry for entry in lane if entry.component in components], excess, fit, reason)


def fit_total(window: Window, limit: int, fit: Fit, reason: Reason) -> None:
    """Cuts in this order: old conversation, chunks, this turn's blocks, memory, tools, system prompt."""

    def excess() -> int:
        return window.total - limit

    def is_history(entry: Entry) -> bool:
        return is_conversation(entry) and entry.component != "memory"

    _drop_old(window, window.entries, is_history, excess, reason)
    if excess() > 0:
        _cut_component(window, "retrieved", excess, fit, reason)
        _cut_new(window, list(filter(is_history, window.entries)), excess, fit, reason)
        for component in ("memory", "tools", "system"):
            _cut_component(window, component, excess, fit, reason)


def _drop_old(
    window: Window,
    lane: Sequence[Entry],
    is_eligible: Callable[[Entry], bool],
    excess: Excess,
    reason: Reason,
) -> None:
    """Drops earlier turns' entries, oldest first. `lane` is the window's own list, and shrinks meanwhile."""
    index = 0
    while index < len(lane) and (over := excess()) > 0:
        entry = lane[index]
        if entry.turn == window.turn or not is_eligible(entry) or not _may_go(window, entry):
            index += 1
        elif entry.block.kind == "earlier" and entry.tokens - over >= MIN_TRIM_TOKENS:
            trim(window, entry, reason, entry.tokens - over, "tail")  # many old blocks in one
        else:
            window.drop(entry, reason)


def _may_go(window: Window, entry: Entry) -> bool:
    return not window.is_protected(entry) and not window.host(entry)


def _cut_new(window: Window, entries: Sequence[Entry], excess: Excess, fit: Fit, reason: Reason) -> None:
    """Trims the largest blocks to one common size, dropping blocks first if that cannot free enough."""
    for next_to_drop in [*(entry for entry in entries if _may_go(window, entry)), None]:
        if excess() <= 0:
            return
        present = (entry for entry in entries if window.by_id.get(entry.block.id) is entry)
        trimmable = [entry for entry in present if can_trim(window, entry)]
        if (level := _level([entry.tokens for entry in trimmable], excess())) >= MIN_TRIM_TOKENS:
            for entry in (entry for entry in trimmable if entry.tokens > level):
                trim(window, entry, reason, level, fit.side(entry.component))
        elif next_to_drop:
            window.drop(next_to_drop, reason)


def _level(sizes: Sequence[int], excess: int) -> int:
    """Returns the largest cap on `sizes` that frees `excess`, or a negative number if none does."""
    descending = [*sorted(sizes, reverse=True), 0]
    total = 0
    for count, size in enumerate(descending[:-1], 1):
        total += size
        if (level := (total - excess) // count) >= descending[count]:
            return level
    return -1


def _cut_component(window: Window, component: Component, excess: Excess, fit: Fit, reason: Reason) -> None:
    """Cuts from the end that the component does not keep. Of chunks, the oldest and weakest go first."""
    entries, side = list(window.lanes[component]), fit.side(component)
    if component == "retrieved":
        entries.reverse()  # of equals, the last goes first
        entries.sort(key=lambda entry: (entry.turn, entry.block.score or 0))
    elif side == "head":
        entries.reverse()
    elif side == "both":
        from_middle = {entry: abs(2 * index + 1 - len(entries)) for index, entry in enumerate(entries)}
        entries.sort(key=from_middle.__getitem__)
    for entry in entries:
        if (over := excess()) <= 0:
            return
        if entry.block.id not in window.by_id or window.is_protected(entry):
            continue
        if can_trim(window, entry) and entry.tokens - over >= MIN_TRIM_TOKENS:
            trim(window, entry, reason, entry.tokens - over, side)
        elif entry.block.kind == "chunk":
            window.drop_alone(entry, reason)
        else:
            window.drop(entry, reason)
