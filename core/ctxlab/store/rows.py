"""Inserts rows into tables, and builds a session from its rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxlab.model import COMPONENT_OF, Block, Session, Turn, Usage
from ctxlab.store.database import Connection

Row = dict[str, Any]
Columns = Mapping[str, Sequence[Any]]

IN_LIST = "IN (SELECT unnest(?::VARCHAR[]))"
SESSION_TABLES = ("sessions", "threads", "blocks", "turns", "part_runs", "sources")
USAGE_COLUMNS = [f"{name}_tokens" for name in Usage.__struct_fields__]
BLOCK_COLUMNS = ", ".join(Block.__struct_encode_fields__[: Block.__struct_fields__.index("position")])
"""A stored thread is renumbered, so its blocks need no position."""


def rows_of(connection: Connection, query: str, parameters: Any = None) -> list[Row]:
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def insert(connection: Connection, table: str, runs: Sequence[Columns]) -> None:
    """Appends runs of rows, each given by column. Columns that the table lacks are ignored."""
    names = [column[0] for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]
    with connection.appender(table) as appender:
        for run in runs:
            appender.append_rows(zip(*(run[name] for name in names), strict=True))


def insert_labels(connection: Connection, session_ids: Collection[str], labels: Mapping[str, str]) -> None:
    """Gives each session the labels for whose keys the user has given it no value yet."""
    ids = list(session_ids)
    for key, value in labels.items():
        hidden = f"key = ? AND value IS NULL AND session_id {IN_LIST}"
        connection.execute(f"DELETE FROM user_labels WHERE {hidden}", [key, ids])
        lacking = f"id {IN_LIST} AND id NOT IN (SELECT session_id FROM user_labels WHERE key = ?)"
        connection.execute(
            f"INSERT INTO user_labels SELECT id, ?, ? FROM sessions WHERE {lacking}", [key, value, ids, key]
        )


def session_from_rows(
    about: Row, threads: list[Row], blocks: Iterable[tuple[Any, ...]], turns: list[Row]
) -> Session:
    """Builds a session. Each of `blocks` is its thread's index, then `BLOCK_COLUMNS`."""
    blocks_of, turns_of = defaultdict(list), defaultdict(list)
    for thread, *fields in blocks:
        block = Block(*fields)
        budgeted_as = None if block.budgeted_as == COMPONENT_OF[block.kind] else block.budgeted_as
        blocks_of[thread].append(replace(block, budgeted_as=budgeted_as, embedding=tuple(block.embedding)))
    for row in turns:
        usage = Usage(*(row[column] for column in USAGE_COLUMNS))
        row["usage"] = None if row["usage_source"] == "simulated" else usage
        row["time"] = row["time"] and row["time"].replace(tzinfo=UTC)
        row["server_tools"] = [(entry["tool"], entry["uses"]) for entry in row["server_tools"]]
        turns_of[row["thread"]].append(msgspec.convert(row | {"limit": row["window_limit"]}, Turn))
    for row in threads:
        row["total_usage"] = row["total_usage"] and msgspec.json.decode(row["total_usage"])
        row |= {"blocks": blocks_of[row["thread"]], "turns": turns_of[row["thread"]], "sized": True}
    decoded = {name: msgspec.json.decode(about[name]) for name in ("stated", "gaps")}
    decoded["labels"] = decoded_labels(about["labels"])
    return msgspec.convert(about | decoded | {"threads": threads}, Session)


def decoded_labels(column: str) -> dict[str, str]:
    return dict(sorted(msgspec.json.decode(column).items()))
