"""Turns a session into the columns of the store's tables. `store.rows` reads them back."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from ctxlab.formats.source import StoredSources
from ctxlab.model import Session, Thread, Usage, along_branches

Columns = dict[str, Sequence[Any]]
Tables = dict[str, list[Columns]]
"""Runs of rows, by table name."""

Part = tuple[str, str]
"""A component and a tool."""

SPARKLINE_POINTS = 40


class _PartRun(msgspec.Struct, order=True, gc=False):
    first_turn: int
    last_turn: int
    component: str
    tool: str
    tokens: int
    new_tokens: int


def source_tables(kept: StoredSources) -> Tables:
    read_by = {"reader": kept.reader, "reader_version": kept.reader_version}
    rows = [
        vars(source) | read_by | {"records": source.count, "piece": number, "data": piece}
        for source in kept.sources
        for number, piece in enumerate(source.pieces)
    ]
    return {"sources": [_row(row) for row in rows]}


def session_tables(session: Session) -> Tables:
    times = [_naive(turn.time) for thread in session.threads for turn in thread.turns if turn.time]
    span = {"started": min(times, default=None), "ended": max(times, default=None)}
    about = asdict(session) | span | {"threads": (), "sparkline": _sparkline(session.main.prompt_sizes())}
    about |= {name: msgspec.json.encode(about[name]).decode() for name in ("stated", "labels", "gaps")}
    tables: Tables = defaultdict(list, sessions=[_row(about)])
    for position, thread in enumerate(session.threads):
        total = thread.total_usage and msgspec.json.encode(thread.total_usage).decode()
        own = {
            "threads": _row(asdict(thread) | {"blocks": (), "turns": (), "total_usage": total}),
            "blocks": _fields(thread.blocks) | {"component": [block.component for block in thread.blocks]},
            "turns": _turn_columns(thread),
            "part_runs": _part_runs(thread),
        }
        for table, columns in own.items():
            if count := len(next(iter(columns.values()))):
                key: Columns = {"session_id": [session.id] * count, "thread": [position] * count}
                tables[table].append(columns | key)
    return tables


def _row(row: dict[str, Any]) -> Columns:
    return {name: [value] for name, value in row.items()}


def _fields(records: Sequence[msgspec.Struct]) -> Columns:
    names = records[0].__struct_fields__ if records else ()
    return dict(zip(names, zip(*map(astuple, records), strict=True), strict=True))


def _naive(time: datetime) -> datetime:
    return time.astimezone(UTC).replace(tzinfo=None)


def _sparkline(sizes: Sequence[int]) -> list[int]:
    step = math.ceil(len(sizes) / SPARKLINE_POINTS)
    return [max(sizes[start : start + step]) for start in range(0, len(sizes), step)]


def _usages(thread: Thread) -> list[Usage]:
    """Returns usage as logged, or else as replay simulates it, so that the store and a replay agree."""
    if all(turn.usage for turn in thread.turns):
        return [turn.usage for turn in thread.turns if turn.usage]
    from ctxlab.replay import billed_usages  # the assembler is slow to load, and most logs have usage

    return billed_usages(thread)


def _turn_columns(thread: Thread) -> Columns:
    turns, usages, stated = thread.turns, _usages(thread), "shared" if thread.total_usage else "logged"
    columns = _fields(turns) | {f"{name}_tokens": column for name, column in _fields(usages).items()}
    del columns["usage"]
    return columns | {
        "usage_source": [stated if turn.usage else "simulated" for turn in turns],
        "prompt_tokens": [usage.prompt for usage in usages],
        "extra_usage": [turn.extra_usage and asdict(turn.extra_usage) for turn in turns],
        "side_calls": [
            [asdict(call) | {"usage": asdict(call.usage)} for call in turn.side_calls] for turn in turns
        ],
        "server_tools": [
            [{"tool": tool, "uses": uses} for tool, uses in turn.server_tools] for turn in turns
        ],
        "edits": [[asdict(edit) for edit in turn.edits] for turn in turns],
        "agent_edits": [[asdict(edit) for edit in turn.agent_edits] for turn in turns],
        "compactions": [turn.compactions for turn in turns],
        "time": [turn.time and _naive(turn.time) for turn in turns],
        "window_limit": columns["limit"],
    }


def _part_runs(thread: Thread) -> Columns:
    """Counts the window's tokens by component and tool, in a row for each run of turns with one count."""
    part_of = [(block.component, block.tool) for block in thread.blocks]
    runs: list[_PartRun] = []
    current: dict[Part, _PartRun] = {}
    for turn, held in along_branches(thread.turns, Counter[Part](), Counter.copy):
        entered, left, new = set(turn.entered), set(turn.left), Counter[Part]()
        for block in entered - left:
            new[part_of[block]] += thread.blocks[block].tokens
        held.update(new)
        for block in left - entered:
            held[part_of[block]] -= thread.blocks[block].tokens
        is_rewind = turn.parent != turn.number - 1
        for part in {*held, *current} if is_rewind else {*new, *(part_of[block] for block in left)}:
            if run := current.get(part):
                if run.tokens == held[part] and not new[part]:
                    continue
                current.pop(part).last_turn = turn.number - 1
            if held[part]:
                current[part] = _PartRun(turn.number, len(thread.turns), *part, held[part], new[part])
                runs.append(current[part])
    return _fields(sorted(runs)) if runs else {"tokens": []}
