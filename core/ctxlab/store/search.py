"""Searches the text of every stored block."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxlab.location import Location
from ctxlab.model import Block
from ctxlab.search import Search
from ctxlab.store.store import Store

# A summariser's calls cannot be opened. What it read and wrote is in the thread that it served.
MATCHES = """
SELECT session_id, list((thread, blocks.id) ORDER BY thread, blocks.id)
FROM blocks JOIN threads USING (session_id, thread)
WHERE role != 'summariser' AND regexp_matches(text, ?, 'i') GROUP BY session_id
"""

BLOCKS = """
WITH own AS (FROM blocks WHERE session_id = $session AND id IN $ids)
SELECT thread, own.id, threads.id, role, title, kind, tool, is_error, answers, source, text
FROM own JOIN threads USING (session_id, thread)
"""

Match = tuple[int, int]
"""A thread's position in its session, and a block's id."""


@dataclass(frozen=True)
class Hit:
    location: Location
    """Without a turn, which only the loaded session gives."""
    subagent: str
    """The title of the thread. Empty for the main one."""
    block: Block
    call: Block | None
    """The tool call that the block is or answers."""


def find_matches(store: Store, search: Search) -> dict[str, list[Match]]:
    """Returns the blocks that hold a text, by session, in the order of the log."""
    if not search.pattern:
        return {}
    return dict(store.database.rows(MATCHES, [search.pattern]))


def read_hits(store: Store, session_id: str, matches: Sequence[Match], search: Search) -> list[Hit]:
    """Reads the blocks of some matches, without loading their session."""
    blocks: dict[Match, Block] = {}
    threads: dict[int, tuple[str, str]] = {}
    with store.database.reading() as connection:

        def read(ids: Sequence[int]) -> None:
            rows = connection.execute(BLOCKS, {"session": session_id, "ids": ids}).fetchall()
            for at, block, thread, role, title, kind, tool, is_error, answers, source, text in rows:
                blocks[at, block] = Block(
                    kind, text, block, tool=tool, is_error=is_error, answers=answers, source=source
                )
                threads[at] = ("", "") if role == "main" else (thread, title or thread)

        read([block for _, block in matches])
        if calls := [block.answers for block in blocks.values() if block.answers is not None]:
            read(calls)
    hits = []
    for at, block_id in filter(blocks.__contains__, matches):
        (thread, title), block = threads[at], blocks[at, block_id]
        call = blocks[at, block_id if block.answers is None else block.answers]
        location = Location(session_id, thread, None, block_id, search.text)
        hits.append(Hit(location, title, block, call if call.kind == "tool_call" else None))
    return hits
