"""The labels that the user gives. They stand over the log's own, and outlast imports and rebuilds."""

from collections.abc import Collection, Mapping

from ctxlab.store.rows import IN_LIST, insert_labels
from ctxlab.store.store import Store


def set_labels(store: Store, session_ids: Collection[str], labels: Mapping[str, str | None]) -> None:
    """Gives each session these labels. None takes a label away."""
    ids = list(set(session_ids))
    with store.database.writing() as connection:
        for key, value in labels.items():
            connection.execute(f"DELETE FROM user_labels WHERE key = ? AND session_id {IN_LIST}", [key, ids])
            connection.execute("INSERT INTO user_labels SELECT unnest(?::VARCHAR[]), ?, ?", [ids, key, value])


def add_labels(store: Store, session_ids: Collection[str], labels: Mapping[str, str]) -> set[str]:
    """Like `set_labels`, but a value that the user gave earlier stays. Returns the ids where one did."""
    query = f"SELECT session_id FROM user_labels WHERE key = ? AND value != ? AND session_id {IN_LIST}"
    with store.database.writing() as connection:
        insert_labels(connection, session_ids, labels)
        return {
            session_id
            for label in labels.items()
            for (session_id,) in connection.execute(query, [*label, list(session_ids)]).fetchall()
        }
