"""Reads a recording strictly and with its own block ids, so that it can be assembled again."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from ctxlab.formats.native import LoggedThread, Native, read_threads
from ctxlab.formats.records import read_records
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.model import Block, Thread, Turn
from ctxlab.runtime.recording import Supplied
from ctxlab.runtime.tracker import MatchNote

SESSION_LINE = b'{"ctxlab":'
DAMAGE = (ValueError, LookupError, UnreadableError)
"""What is raised on a recording that is not whole."""


class RecordedTurn(NamedTuple):
    line: int
    turn: Turn
    note: MatchNote
    supplied: Supplied | None
    """None if the call did not run under a policy."""


@dataclass
class RecordedThread:
    header: Thread
    blocks: dict[int, Block]
    turns: list[RecordedTurn]
    summaries: list[Block]
    """What the policy's summarisers wrote for it."""


def read_recording(session: bytes) -> tuple[dict[str, Any], list[RecordedThread]]:
    """Returns a session's first line, and its threads other than the summarisers'."""
    report = Report()
    lines = read_records("", io.BufferedReader(io.BytesIO(session)), report)
    sources = list(Native().split("", lines, report))
    if len(sources) != 1:
        raise ValueError(report.problems[0].reason if report.problems else f"it has {len(sources)} sessions")
    (_, header), *records = sources[0].records(dict[str, Any], report)
    threads = list(read_threads(records, "", report).values())
    if report.problems:
        raise ValueError(report.problems[0].reason)
    summarisers = [logged for logged in threads if logged.thread.role == "summariser"]
    return header, [
        _recorded(logged, summarisers) for logged in threads if logged.thread.role != "summariser"
    ]


def _recorded(logged: LoggedThread, summarisers: list[LoggedThread]) -> RecordedThread:
    turns = []
    for number, (line, record) in enumerate(logged.turn_lines.items(), 1):
        turn, note = msgspec.convert(record, Turn), msgspec.convert(record, MatchNote)
        if not turn.parent < turn.number == number:
            raise ValueError(f"turn {number} is missing")
        supplied = msgspec.convert(record, Supplied) if "corrections" in record else None
        turns.append(RecordedTurn(line, turn, note, supplied))
    unlogged = (
        block for *_, supplied in turns if supplied for block in (*supplied.corrections, *supplied.learned)
    )
    blocks = {block.id: block for block in (*logged.blocks, *unlogged)}
    own = (summariser for summariser in summarisers if summariser.thread.parent == logged.thread.id)
    return RecordedThread(logged.thread, blocks, turns, [block for thread in own for block in thread.blocks])
