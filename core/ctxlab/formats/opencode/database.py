"""The sessions in `opencode.db`, each in the form of an export."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from ctxlab.formats.opencode.flat import INSTRUCTION_FILES, MCP_SERVERS, SKILLS
from ctxlab.formats.opencode.snapshots import START
from ctxlab.formats.report import Report
from ctxlab.formats.sqlite import Schema
from ctxlab.json_text import decoded
from ctxlab.wire.types import Json

# Version 2 keeps version 1's tables when it migrates them, so one file can hold a session in both forms.
SESSION_TABLES = ("session", "session_v2")
SESSION_COLUMNS = {"id", "parent_id", "project_id", "directory", "title", "time_created"}
MESSAGE_TABLES = ("message", "session_message")
TABLES = frozenset(
    {
        *SESSION_TABLES,
        *MESSAGE_TABLES,
        "part",
        "session_part",
        "event",
        "instruction_state",
        "instruction_blob",
    }
)


def is_opencode(schema: Schema) -> bool:
    has_sessions = any(schema.get(table, set()) >= SESSION_COLUMNS for table in SESSION_TABLES)
    return has_sessions and any(
        schema.get(table, set()) >= {"session_id", "data"} for table in MESSAGE_TABLES
    )


class OpenCodeDatabase:
    def __init__(self, path: str, connection: sqlite3.Connection, schema: Schema, report: Report) -> None:
        self._path, self._connection, self._schema, self._report = path, connection, schema, report

    def exports(self) -> Iterator[tuple[str, Json]]:
        """Yields each session that has messages, with the id of the topmost session above it."""
        old, new = ({row["id"]: dict(row) for row in self._rows(table, "TRUE")} for table in SESSION_TABLES)
        sessions = old | new
        for key, row in sessions.items():
            root, info = _root(key, sessions), _info(row)
            nested, reverted = self._nested_messages(key), self._reverted(key)
            if nested or reverted:
                yield root, {"info": info, "messages": nested, "reverted": reverted}
            # Some releases of version 1 write flat messages too, as a second copy.
            if (key in new or not nested) and (flat := self._flat_messages(key)):
                yield root, {"info": info, "messages": flat, "instructions": self._instructions(key)}

    def _nested_messages(self, session_id: str) -> list[Json]:
        parts = defaultdict(list)
        for row, part in self._data("part", "session_id = ? ORDER BY id", session_id):
            parts[row["message_id"]].append(part)
        rows = self._data("message", "session_id = ? ORDER BY time_created, id", session_id)
        return [{"info": info | {"id": row["id"]}, "parts": parts[row["id"]]} for row, info in rows]

    def _flat_messages(self, session_id: str) -> list[Json]:
        """Returns version 2's messages, with the content that is kept apart while a reply streams."""
        contents = defaultdict(list)
        for row, item in self._data("session_part", "session_id = ? ORDER BY ordinal", session_id):
            contents[row["message_id"]].append(item)
        order = "seq" if "seq" in self._schema.get("session_message", ()) else "time_created, id"
        return [
            message
            | {"id": row["id"], "type": row["type"]}
            | ({"content": contents[row["id"]]} if row["id"] in contents else {})
            for row, message in self._data("session_message", f"session_id = ? ORDER BY {order}", session_id)
        ]

    def _reverted(self, session_id: str) -> list[Json]:
        """Returns the billed messages that a revert deleted, from version 1's event log."""
        of_type = "aggregate_id = ? AND type LIKE ? ORDER BY seq"
        removed = {
            str(event.get("messageID"))
            for _, event in self._data("event", of_type, session_id, "message.removed%")
        }
        if not removed:
            return []
        live: dict[str, None] = {START: None}
        follows: dict[str, str] = {}
        infos: dict[str, Json] = {}
        parts: dict[str, dict[str, Json]] = defaultdict(dict)
        for row, event in self._data("event", of_type, session_id, "message.%"):
            match event:
                case {"info": {"id": str(key)} as info}:
                    if key not in follows:
                        follows[key] = next(reversed(live))
                        live[key] = None
                    if key in removed:
                        infos[key] = info
                case {"part": {"id": str(part_id), "messageID": str(key)} as part} if key in removed:
                    parts[key][part_id] = part
                case {"messageID": str(key)} if key and row["type"].startswith("message.removed"):
                    live.pop(key, None)
        return [
            {"info": info, "parts": list(parts[key].values()), "follows": follows[key]}
            for key, info in infos.items()
        ]

    def _instructions(self, session_id: str) -> Json:
        """Returns version 2's instructions as of the last compaction. Later changes are messages."""
        return {
            name: decoded(blob["value"])
            for state in self._rows("instruction_state", "session_id = ?", session_id)
            if isinstance(hashes := decoded(state["initial_values"]), dict)
            for name in (INSTRUCTION_FILES, SKILLS, MCP_SERVERS)
            for blob in self._rows("instruction_blob", "hash = ?", str(hashes.get(name)))
        }

    def _rows(self, table: str, condition: str, *values: str) -> Iterator[sqlite3.Row]:
        """Yields the matching rows, or none if this version of OpenCode lacks the table."""
        if table in self._schema:
            yield from self._connection.execute(f"SELECT * FROM {table} WHERE {condition}", values)

    def _data(self, table: str, condition: str, *values: str) -> Iterator[tuple[sqlite3.Row, Json]]:
        for row in self._rows(table, condition, *values):
            if isinstance(data := decoded(row["data"]), dict):
                yield row, data
            else:
                self._report.skip(self._path, f"{table} {row[0]}: its data is not a JSON object")


def _root(session_id: str, sessions: dict[str, Json]) -> str:
    """Returns the id of the topmost session, even if it was deleted. A cycle gives its least id."""
    above: dict[str, None] = {}
    while parent := sessions.get(session_id, {}).get("parent_id"):
        if session_id in above:
            return min(list(above)[list(above).index(session_id) :])
        above[session_id], session_id = None, parent
    return session_id


def _info(row: Json) -> Json:
    """Returns a session's row as an export has it, without the address at which it is shared."""
    counts = {name: row.get(f"tokens_{name}") or 0 for name in ("input", "output", "reasoning")}
    cache = {name: row.get(f"tokens_cache_{name}") or 0 for name in ("read", "write")}
    return {
        "id": row["id"],
        "parentID": row["parent_id"],
        "title": row["title"],
        "directory": row["directory"] or "",
        "time": {"created": row["time_created"] or 0, "updated": row.get("time_updated") or 0},
        "cost": row.get("cost"),
        "tokens": counts | {"cache": cache},
    }
