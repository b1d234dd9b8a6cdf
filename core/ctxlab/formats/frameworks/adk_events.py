"""ADK's events, from its JSON and from its SQLite stores, in one form and without credentials."""

import re
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec import Struct, field

from ctxlab.formats.sqlite import Schema
from ctxlab.json_text import decoded
from ctxlab.model import Count
from ctxlab.wire.blocks import seconds_of
from ctxlab.wire.gemini import GeminiUsage
from ctxlab.wire.types import Json

SESSION_KEYS = ("app_name", "user_id", "session_id")
OLDER_COLUMNS = (
    *("id", "invocation_id", "author", "branch", "content"),
    *("usage_metadata", "custom_metadata", "partial"),
)
"""The older schema also has `actions`, which is pickled and so never read."""
OWN_VALUES = ("args", "response", "customMetadata")
"""Under these keys the names are the application's."""
LATER_WORD = re.compile(r"_([a-z])")


class Content(Struct, omit_defaults=True):
    role: str = ""
    parts: list[Json] = []


class Compaction(Struct, rename="camel"):
    start_timestamp: float
    end_timestamp: float
    compacted_content: Content


class Actions(Struct, rename="camel", omit_defaults=True):
    compaction: Compaction | None = None
    rewind_before_invocation_id: str = ""


class Event(Struct, rename="camel", omit_defaults=True):
    """The fields that bear on a window. Others, such as state and auth configs, are not kept."""

    author: str
    id: str = ""
    invocation_id: str = ""
    timestamp: float = 0
    branch: str = ""
    isolation_scope: str = ""
    partial: bool = False
    content: Content = field(default_factory=Content)
    actions: Actions = field(default_factory=Actions)
    model_version: str = ""
    usage_metadata: GeminiUsage | None = None
    cache_creation_token_count: Count = 0
    custom_metadata: Json = {}


def camel_cased(value: Any) -> Any:
    """Returns a dump as ADK's server would send it: with keys in camel case, and without nulls."""
    if isinstance(value, list):
        return [camel_cased(item) for item in value]
    if not isinstance(value, dict):
        return value
    named = ((LATER_WORD.sub(lambda word: word[1].upper(), key), item) for key, item in value.items())
    return {key: item if key in OWN_VALUES else camel_cased(item) for key, item in named if item is not None}


def stored_sessions(database: sqlite3.Connection, schema: Schema) -> Iterator[Json]:
    """Yields each session of a `SqliteSessionService` or `DatabaseSessionService`, as its JSON would be."""
    is_current = "event_data" in schema["events"]
    columns = ["event_data"] if is_current else [name for name in OLDER_COLUMNS if name in schema["events"]]
    keys = ", ".join(SESSION_KEYS)
    query = f"SELECT {keys}, timestamp, {', '.join(columns)} FROM events ORDER BY {keys}, timestamp, rowid"
    for (app, user, name), rows in groupby(database.execute(query), itemgetter(*SESSION_KEYS)):
        events = [decoded(row["event_data"]) if is_current else _older_event(row, columns) for row in rows]
        yield {
            "id": name,
            "app_name": app,
            "user_id": user,
            "events": events,
            "lacks_actions": not is_current,
        }


def _older_event(row: sqlite3.Row, columns: list[str]) -> Json:
    return {name: decoded(row[name]) for name in columns} | {"timestamp": seconds_of(row["timestamp"])}
