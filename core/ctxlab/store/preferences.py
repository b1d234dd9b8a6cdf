"""What the user has entered on a page, where a URL is no place for it. Never a credential."""

import json
from typing import Any

from ctxlab.store.store import Store

VERSION = 1
EVERY_SESSION = ""


def load_preferences(store: Store, session_id: str) -> dict[str, Any]:
    """Returns the session's values, and those for every session."""
    query = "SELECT name, value FROM preferences WHERE session_id IN (?, ?) AND version = ?"
    rows = store.database.rows(query, [session_id, EVERY_SESSION, VERSION])
    return {name: json.loads(value) for name, value in rows}


def save_preference(store: Store, session_id: str, name: str, value: Any) -> None:
    with store.database.writing() as connection:
        connection.execute("DELETE FROM preferences WHERE session_id = ? AND name = ?", [session_id, name])
        connection.execute(
            "INSERT INTO preferences VALUES (?, ?, ?, ?)", [session_id, name, VERSION, json.dumps(value)]
        )
