"""Finds what the logged agent dropped from its window, and then fetched or asked for again."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ctxlab.model import UNDOABLE, Block, Cause, Thread, Turn, along_branches, forked
from ctxlab.replay.needs import Evidence
from ctxlab.replay.values import lines_or_text
from ctxlab.subjects import subject_of_call
from ctxlab.tool_calls import READING_COMMAND, reading_of

RESULTS = ("tool_result", "chunk")
REREAD_SHARE = 0.5
"""A read is a re-read if at least this share of its lines had been dropped."""
MIN_READ_TOKENS = 200
"""A shorter result may be a status message, which recurs without being read again."""
IDENTIFIER = re.compile(r"(?=(?:\D*\d){4})[\w-]{5,}|[\w.-]+@[\w-]+(?:\.[a-z]+)+")
"""An id or an e-mail address. Names and paths turn up again in any work on the same subject."""
USED_WITHIN_TURNS = 3
REQUEST = re.compile(r"[?？؟]|\bplease\b", re.IGNORECASE)


class Drop(NamedTuple):
    block: int
    turn: int
    """The first turn without it."""
    cause: Cause


@dataclass(frozen=True)
class Reread:
    turn: int
    """The turn that asked for it."""
    call: int
    """Id of the tool call, or of the answer that asked the user."""
    result: int
    """Id of the result as it was sent, which a policy may have shortened."""
    drop: Drop
    """Of the block that held most of it."""
    tokens: int
    """The size of the result."""
    ids: tuple[str, ...]
    """The dropped ids that it brought back, and that the agent then used."""


@dataclass
class _Contents:
    """The lines and ids in a window, and those that it has lost."""

    held: Counter[str] = field(default_factory=Counter)
    dropped: dict[str, Drop] = field(default_factory=dict)

    def add(self, parts: set[str]) -> None:
        self.held.update(parts)
        for part in parts & self.dropped.keys():
            del self.dropped[part]

    def remove(self, parts: set[str], drop: Drop) -> None:
        self.held.subtract(parts)
        if drop.cause in UNDOABLE:
            self.dropped.update((part, drop) for part in parts if not self.held[part])


def find_rereads(thread: Thread, evidence: Evidence) -> list[Reread]:
    """Finds re-reads by their content, since agents seldom repeat a read with the same arguments."""
    if not any(turn.removed_by(*UNDOABLE) for turn in thread.turns):
        return []

    @cache
    def parts(block: int) -> set[str]:
        return lines_or_text(thread.blocks[block]).union(filter(IDENTIFIER.fullmatch, evidence.holds[block]))

    found = []
    for turn, contents in along_branches(thread.turns, _Contents(), forked):
        for block in map(thread.blocks.__getitem__, turn.added):
            if contents.dropped and (call := _request_for(thread, turn, block)):
                back = {part: contents.dropped[part] for part in parts(block.id) & contents.dropped.keys()}
                if back and (reread := _reread(thread, evidence, turn, call, block, back)):
                    found.append(reread)
            contents.add(parts(block.id))
        for edit in turn.edits:
            for added in edit.added:
                contents.add(parts(added))
        for edit in turn.edits:
            for removed in edit.removed:
                contents.remove(parts(removed), Drop(removed, turn.number, edit.cause))
    return found


def _request_for(thread: Thread, turn: Turn, block: Block) -> Block | None:
    """Returns the call that a result answers, or the question that a user's message does."""
    if block.kind in RESULTS and not block.is_error and block.answers is not None:
        return thread.blocks[block.answers]
    if block.kind == "user" and turn.parent:
        answers = thread.of_kind(thread.turn(turn.parent).output, "assistant")
        return next((answer for answer in answers if REQUEST.search(answer.text)), None)
    return None


def _reread(
    thread: Thread, evidence: Evidence, turn: Turn, call: Block, result: Block, back: dict[str, Drop]
) -> Reread | None:
    """Decides whether a result, which brings `back` these dropped parts, was fetched for their sake."""
    sources = {part: drop for part, drop in back.items() if thread.blocks[drop.block].kind in RESULTS}
    subject = subject_of_call(call)
    is_same_lookup = not subject.command and any(
        _is_answer_to(thread, drop.block, call) for drop in set(sources.values())
    )
    # A script that runs a command shows it only in its subject.
    is_read = call.kind == "tool_call" and bool(reading_of(call) or READING_COMMAND.match(subject.command))
    lines = lines_or_text(result)
    repeated = sorted(lines & sources.keys())
    is_repeat = bool(repeated) and len(repeated) >= REREAD_SHARE * len(lines)
    ids: tuple[str, ...] = ()
    # Files share constants by chance, so only their lines show that they were read again.
    if result.kind == "user" or ((is_read or is_same_lookup) and not (subject.file or subject.command)):
        ids = _used_ids(thread, evidence, turn, back)
    if not (ids or (is_repeat and is_read and (is_same_lookup or result.tokens >= MIN_READ_TOKENS))):
        return None
    drop = Counter(back[part] for part in (repeated if is_repeat else ids)).most_common(1)[0][0]
    shortened = (thread.blocks[added] for edit in turn.edits for added in edit.added)
    sent = next((block for block in shortened if block.replaces == result.id), result)
    return Reread(turn.parent, call.id, sent.id, drop, sent.tokens, ids)


def _is_answer_to(thread: Thread, block: int, call: Block) -> bool:
    """Whether the block answers a call with the same tool and arguments as this one."""
    if (answers := thread.blocks[block].answers) is None:
        return False
    earlier = thread.blocks[answers]
    return (earlier.tool, earlier.text) == (call.tool, call.text)


def _used_ids(thread: Thread, evidence: Evidence, turn: Turn, parts: Iterable[str]) -> tuple[str, ...]:
    """Returns the ids among these parts that the window lacked, and that the next few turns used."""
    soon = evidence.needs[turn.number - 1 : turn.number - 1 + USED_WITHIN_TURNS]
    ids = {part for part in parts if IDENTIFIER.fullmatch(part)}
    used = ids & {need.value for needs in soon for need in needs}
    # A summary may have kept an id as part of a longer value, such as a URL.
    window = thread.window(turn.parent) if used else ()
    return tuple(sorted(value for value in used if not any(value in block.text for block in window)))
