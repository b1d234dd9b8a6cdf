"""Turns tracked calls into threads.

Every call first becomes a turn of the thread that the tracker matched. `settle` then decides what only later
calls can show. An import does both. A recording stores the first step, and its reader does the second.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace as replace_fields
from operator import itemgetter

from msgspec.structs import replace

from ctxlab.builder import Mark, ThreadBuilder, content, main_first
from ctxlab.model import Block, Thread, Turn, Usage, renumbered
from ctxlab.runtime.call import Call
from ctxlab.runtime.tracker import Match, MatchNote, Tracker
from ctxlab.wire.harness import with_commands

TurnKey = tuple[str, int]
"""A thread's id and a turn's number."""


def track(tracker: Tracker, call: Call) -> Match:
    """Adds an answered call to the history of its thread."""
    match = tracker.match(replace_fields(call, messages=with_commands(call.messages)))
    call, history = match.call, match.thread.history
    restate(history, call, match.parent_turn, match.previous_head)
    if call.compacted_to:
        history.compact(call.compacted_to)
    if call.earlier_passes:
        history.add(*call.earlier_passes)
    history.turn(call.output, **call.facts)
    tracker.add(match, len(history.turns))
    return match


def restate(history: ThreadBuilder, call: Call, parent: int, previous_head: Collection[int] | None) -> None:
    """Sets the history to a call's window, as changes to that of turn `parent`, or of none for 0.

    With a `previous_head` the call is an increment: its messages follow that turn's window and output.
    """
    history.mark = Mark(parent, history.turns[parent - 1].output) if parent else Mark()
    if previous_head is None:
        history.discard_output(keep=set(map(content, call.blocks)))
        history.restate([call.head, *call.messages])
        return
    if tuple(hash(content(block)) for block in call.head) != previous_head:
        history.restate([call.head, *_without(history.messages(), set(previous_head))])
    for message in call.messages:
        history.add(*message)


def _without(messages: Iterable[Sequence[Block]], hashes: Collection[int]) -> list[list[Block]]:
    return [[block for block in message if hash(content(block)) not in hashes] for message in messages]


def sort_calls(calls: Iterable[Call], keeps_unbilled: bool = False) -> tuple[Thread, ...]:
    """Sorts calls into threads. They must come in the order in which they were made."""
    tracker, notes, threads = Tracker(), {}, {}
    for call in calls:
        match = track(tracker, call)
        header, history = threads[match.thread] = match.thread.header, match.thread.history
        notes[header.id, len(history.turns)] = match.note
    built = (
        renumbered(replace(header, blocks=tuple(history.blocks), turns=tuple(history.turns)))
        for header, history in threads.values()
    )
    return settle(list(built), notes, keeps_unbilled)


def settle(
    threads: Sequence[Thread], notes: Mapping[TurnKey, MatchNote], keeps_unbilled: bool = False
) -> tuple[Thread, ...]:
    """Gives summarisers threads of their own, drops calls that were not billed, and picks the main thread.

    In a log with bills, a call billed as zero gets a thread of its own, or sizing would empty its window.
    `keeps_unbilled` is for logs in which a call without usage is known to have been answered.
    """
    declared = {key: key for key, note in notes.items() if note.summarises}
    quoted = {note.summarised_by: key for key, note in notes.items() if note.summarised_by}
    compacted_at = declared | quoted
    late = Counter(thread for thread, _ in declared.keys() - quoted.keys())
    has_bills = any(turn.usage and turn.usage.prompt for thread in threads for turn in thread.turns)
    agents, free_calls = [], []
    summarisers: list[tuple[int, Thread]] = []
    for thread in threads:
        if thread.role == "summariser":
            summarisers.append((0, thread))
            continue
        turns = []
        for turn in thread.turns:
            if key := compacted_at.get((thread.id, turn.number)):
                summarisers.append(
                    (key[1], replace(_single_turn_thread(thread, _without_zeros(turn)), parent=key[0]))
                )
            elif has_bills and turn.usage and not _is_billed(turn):
                free_calls.append(replace(_single_turn_thread(thread, turn), title=thread.title))
            else:
                turns.append(turn)
        billed = [turn for turn in turns if keeps_unbilled or _is_billed(turn)]
        turns = [_without_zeros(turn) for turn in billed or turns]
        if turns:
            kept = _keep_turns(thread, turns)
            made = (turn for turn in thread.turns if (thread.id, turn.number) not in compacted_at)
            lost = max(0, _compactions(made) - _compactions(kept.turns))
            agents.append(replace(kept, late_compactions=late[thread.id] + lost))
    return _with_names_and_roles(
        [*agents, *free_calls], [thread for _, thread in sorted(summarisers, key=itemgetter(0))]
    )


def _compactions(turns: Iterable[Turn]) -> int:
    return sum(turn.compactions for turn in turns)


def _is_billed(turn: Turn) -> bool:
    return turn.usage is not None and bool(turn.usage != Usage() or turn.extra_usage or turn.side_calls)


def _without_zeros(turn: Turn) -> Turn:
    return replace(turn, usage=None) if turn.usage == Usage() else turn


def _single_turn_thread(thread: Thread, turn: Turn) -> Thread:
    """Returns a thread that holds this turn and no other."""
    window = tuple(block.id for block in thread.window(turn.number))
    alone = replace(turn, number=1, parent=0, added=window, edits=(), agent_edits=())
    return _without_unused_blocks(Thread("", thread.blocks, (alone,)))


def _keep_turns(thread: Thread, kept: Sequence[Turn]) -> Thread:
    """Drops all other turns. What a dropped turn changed passes to the turns that continue it."""
    if len(kept) == len(thread.turns):
        return replace(thread, turns=tuple(kept))
    numbers = {0: 0} | {turn.number: number for number, turn in enumerate(kept, 1)}
    turns = []
    for turn in kept:
        while turn.parent not in numbers:
            dropped = thread.turn(turn.parent)
            turn = replace(
                turn,
                parent=dropped.parent,
                added=dropped.added + turn.added,
                edits=dropped.edits + turn.edits,
                agent_edits=dropped.agent_edits + turn.agent_edits,
                events=tuple(sorted({*dropped.events, *turn.events})),
            )
        turns.append(replace(turn, number=numbers[turn.number], parent=numbers[turn.parent]))
    return _without_unused_blocks(replace(thread, turns=tuple(turns)))


def _without_unused_blocks(thread: Thread) -> Thread:
    return renumbered(thread, {block for turn in thread.turns for block in (*turn.entered, *turn.output)})


def _with_names_and_roles(agents: Sequence[Thread], summarisers: Sequence[Thread]) -> tuple[Thread, ...]:
    """Names the threads. The main one is the largest of those that no tool call launched."""
    if not agents:
        return ()
    main = max(agents, key=lambda thread: (not thread.parent, _weight(thread)))
    names = ["main" if thread is main else f"thread-{at}" for at, thread in enumerate(agents, 1)]
    renamed = {thread.id: name for thread, name in zip(agents, names, strict=True) if thread.id}
    threads = []
    for thread, name in zip(agents, names, strict=True):
        role = "main" if thread is main else "subagent"
        threads.append(replace(thread, id=name, role=role, parent=renamed.get(thread.parent, "")))
        own = (summariser for summariser in summarisers if renamed.get(summariser.parent, "main") == name)
        threads += (
            replace(summariser, id=f"{name}/summary-{number}", role="summariser", parent=name)
            for number, summariser in enumerate(own, 1)
        )
    return main_first(threads)


def _weight(thread: Thread) -> int:
    """Returns the prompt tokens billed or, without bills, the characters of conversation sent."""
    if billed := [turn.usage.prompt for turn in thread.turns if turn.usage]:
        return sum(billed)
    sizes = (len(block.text) * (block.component not in ("system", "tools")) for block in thread.blocks)
    blocks = tuple(Block("user", tokens=size) for size in sizes)
    return sum(replace(thread, blocks=blocks).prompt_sizes())
