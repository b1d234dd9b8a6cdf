"""A place in a session: what every link, search hit and bookmark points at."""

from dataclasses import dataclass, replace

from ctxlab.model import Session, Thread
from ctxlab.search import Search
from ctxlab.text import counted


@dataclass(frozen=True)
class Location:
    session: str
    thread: str = ""
    """Empty for the main thread."""
    turn: int | None = None
    block: int | None = None
    """An id in the thread. A block that a policy made has a negative one."""
    text: str = ""
    """What to highlight in the block."""


def resolve(location: Location, session: Session) -> tuple[Location, str]:
    """Returns the nearest location that exists, and a sentence on what did not, or else an empty one.

    A block that is named without a turn gets its own. The sentence may quote the location.
    """
    thread = thread_of(session, location.thread)
    if thread is None:
        problem = f"This session has no thread {location.thread}. Showing the main thread."
        return Location(session.id), problem
    turn, last, problem = location.turn, len(thread.turns), ""
    if turn is not None and not 1 <= turn <= last:
        turn = min(last, max(1, turn))
        problem = (
            f"This thread has {counted(last, 'turn')}, so there is no turn {location.turn:,}. "
            f"Showing turn {turn:,}."
        )
    elif turn is None and location.block is not None and 0 <= location.block < len(thread.blocks):
        turn = turn_of(thread, location.block)
    return replace(location, thread="" if thread is session.main else thread.id, turn=turn), problem


def thread_of(session: Session, thread_id: str) -> Thread | None:
    """Finds the main thread, which an empty id names too, or a sub-agent."""
    return next((thread for thread in session.agents if thread_id in ("", thread.id)), None)


def thread_name(session: Session, thread: Thread) -> str:
    """Returns the name to show for a thread. It may quote the log."""
    if thread is session.main:
        return "Main thread"
    number = [agent.id for agent in session.agents].index(thread.id)
    return f"Sub-agent {number}: {thread.title or thread.id}"


def holders(session_id: str, thread: Thread, search: Search) -> list[Location]:
    """Returns the location of every block that holds a text, whether or not a window held the block."""
    turns, last = _first_turns(thread), len(thread.turns)
    found = (block.id for block in thread.blocks if search.first(block.text))
    return [Location(session_id, thread.id, turns.get(block, last), block, search.text) for block in found]


def turn_of(thread: Thread, block: int) -> int:
    """Returns the first turn that wrote a block or was given it. If none did, the last turn."""
    return _first_turns(thread).get(block, len(thread.turns))


def _first_turns(thread: Thread) -> dict[int, int]:
    """Like `Thread.first_turns`, but a reply counts from the turn that wrote it."""
    return {block: turn.number for turn in reversed(thread.turns) for block in turn.entered + turn.output}
