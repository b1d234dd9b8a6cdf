"""Follows text and blocks through a replayed thread, whether it is the log or a what-if.

Turns are numbered as in `ThreadResult.window`, and every `block` is an id.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter

from ctxlab.assembler.window import Edit, Entry
from ctxlab.audit.block_costs import Lifetime, priced_lifetimes, turn_rates
from ctxlab.audit.timeline import BlockChange, WindowLayout, place, timeline
from ctxlab.model import Block, Thread, Turn
from ctxlab.prices import Prices
from ctxlab.replay.results import ThreadResult
from ctxlab.replay.values import held_values, named_values, used_values, values_in
from ctxlab.search import Search

LOGGED_REASONS = {
    "compaction": "Summarised by the agent's own compaction",
    "clearing": "Cleared by the agent",
    "truncation": "Dropped by the agent, with no summary or marker",
    "shrink": "Probably dropped: the billed prompt shrank, and the log does not say what left",
    "thinking": "Dropped by the provider, which does not keep earlier thinking for this model",
    "refresh": "Exchanged for newer content by the agent",
}
VERBS = {"trimmed": "Cut off", "stored": "Moved to the scratch store", "isolated": "Kept from a sub-agent"}


@dataclass(frozen=True)
class Sighting:
    """An unbroken run of turns on which one block showed the text."""

    block: int
    """Its id. A block that a policy made has a negative one, and is found only in `entry`."""
    entry: Entry
    entered: int
    left: int | None = None
    """The first turn without it. Equal to `entered` if it was cut before the model saw it."""
    reason: str = "Still in the window on the last turn"


@dataclass(frozen=True)
class TextPosition:
    turn: int
    present: bool
    depth: float | None
    """Of the copy nearest the end, from 0 at the start of the window to 1 at its end."""
    block: int | None
    """The block that holds that copy."""
    copies: int
    """Blocks that hold the text."""


@dataclass(frozen=True)
class Absence:
    """An unbroken run of turns whose windows lacked a text that had come in before."""

    first: int
    last: int
    has_unknown_summary: bool
    """Whether the first of those windows held a summary that may have kept the text."""


@dataclass(frozen=True)
class Repeat:
    turn: int
    block: int
    values: tuple[str, ...]


def _shows(entry: Entry | None, search: Search) -> bool:
    return entry is not None and search.within(entry.block.text) is not None


def trace(result: ThreadResult, text: str) -> list[Sighting]:
    """Returns each run of turns on which a block showed the text, earliest first."""
    search = Search(text)
    sightings: list[Sighting] = []
    showing: dict[int, int] = {}
    for number, changes in enumerate(timeline(result), 1):
        for change in changes:
            is_shown = _shows(change.after, search)
            entry = change.after if is_shown else change.supplied
            if entry and change.block not in showing and _shows(entry, search):
                showing[change.block] = len(sightings)
                sightings.append(Sighting(change.block, entry, number))
            if not is_shown and (at := showing.pop(change.block, None)) is not None:
                reason = _reason(change, search, result.thread.turn(number).parent)
                if sightings[at].entered == number:
                    reason += ", before the model saw it"
                sightings[at] = replace(sightings[at], left=number, reason=reason)
    return sorted(sightings, key=lambda sighting: (sighting.entered, place(sighting.entry)))


def _reason(change: BlockChange, search: Search, parent: int) -> str:
    for edit in change.edits:
        if _shows(edit.before, search) and not _shows(edit.after, search):
            return edit_in_words(edit)
    return f"Left behind by a rewind to turn {parent:,}" if parent else "Left behind by a fresh start"


def edit_in_words(edit: Edit) -> str:
    if edit.reason.logged:
        return LOGGED_REASONS[edit.reason.logged]
    return f"{VERBS.get(edit.action, edit.action.capitalize())} by the policy ({edit.reason})"


def positions(result: ThreadResult, text: str) -> list[TextPosition]:
    """Returns where the text was on each turn. Assumes that a block's tokens are spread evenly."""
    search, steps = Search(text), timeline(result)
    layout, found = WindowLayout(steps), []
    holders: dict[int, Entry] = {}
    last: Entry | None = None
    for number, changes in enumerate(steps, 1):
        layout.follow(changes)
        arrived = [change.after for change in changes if change.after and _shows(change.after, search)]
        for change in changes:
            holders.pop(change.block, None)
        holders.update((entry.block.id, entry) for entry in arrived)
        is_unmoved = last is not None and holders.get(last.block.id) is last
        last = max([last, *arrived] if last and is_unmoved else holders.values(), key=place, default=None)
        depth = layout.depth(last, search.within(last.block.text) or 0) if last else None
        found.append(TextPosition(number, bool(last), depth, last.block.id if last else None, len(holders)))
    return found


def absences(result: ThreadResult, text: str) -> list[Absence]:
    """Returns the runs of turns that lacked the text, from when it first came in."""
    if not (sightings := trace(result, text)):
        return []
    since = positions(result, text)[sightings[0].entered - 1 :]
    runs = (list(run) for is_present, run in groupby(since, attrgetter("present")) if not is_present)
    return [Absence(run[0].turn, run[-1].turn, has_unknown_summary(result, run[0].turn)) for run in runs]


def has_unknown_summary(result: ThreadResult, turn: int) -> bool:
    """Whether a window holds a summary without text: a simulated one, or one that the log hides."""
    return any(entry.block.kind == "summary" and not entry.block.text for entry in result.window(turn))


def lifetimes(result: ThreadResult, prices: Prices) -> list[Lifetime]:
    """Returns each block's stays in the window, with costs that add up to those of the prompts."""
    return priced_lifetimes(result, timeline(result), turn_rates(result, prices))


def costliest_first(result: ThreadResult, prices: Prices) -> list[Lifetime]:
    """Returns the lifetimes by cost, and the unpriced ones by their tokens over all turns."""
    return sorted(lifetimes(result, prices), key=lambda stay: (-(stay.cost_usd or 0), -stay.token_turns))


def spread(result: ThreadResult, block_id: int) -> list[Repeat]:
    """Finds where the model or a summary later repeated the values that a block introduced.

    If it brought in none, all its values are followed. A paraphrase is not seen.
    """
    thread = result.thread
    if not 0 <= block_id < len(thread.blocks):
        return []
    values = _own_values(thread, thread.blocks[block_id])
    repeats = []
    for number, block in _written_after(thread, block_id):
        said = used_values(block) if block.kind == "tool_call" else values_in(block.text)
        if repeated := tuple(value for value in dict.fromkeys(said) if value in values):
            repeats.append(Repeat(number, block.id, repeated))
    return repeats


def _own_values(thread: Thread, block: Block) -> set[str]:
    values = set(named_values(block))
    new = set(values)
    for earlier in thread.blocks[: block.id]:
        if not new:
            break
        new -= held_values(earlier)
    return new or values


def _written_after(thread: Thread, block_id: int) -> Iterator[tuple[int, Block]]:
    for turn in turns_that_saw(thread, block_id):
        summaries = [block for block in thread.of_kind(turn.entered, "summary") if block.id != block_id]
        written = (*summaries, *map(thread.blocks.__getitem__, turn.output))
        yield from ((turn.number, block) for block in written)


def turns_that_saw(thread: Thread, block_id: int) -> Iterator[Turn]:
    """Yields the turn on which a block entered, and all its descendants, even if the block has left."""
    exposed: set[int] = set()
    for turn in thread.turns:
        if turn.parent in exposed or block_id in turn.entered:
            exposed.add(turn.number)
            yield turn
