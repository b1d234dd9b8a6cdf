"""The labels that the user gives. They stand over the log's own, and outlast imports and rebuilds."""

from collections.abc import Collection, Mapping

from ctxlab.store.store import IN_LIST, Store


def set_labels(store: Store, session_ids: Collection[str], labels: Mapping[str, str | None]) -> None:
    """Gives each session these labels. None takes a label away."""
    with store.database.writing() as connection:
        for key, value in labels.items():
            ids = list(set(session_ids))
            connection.execute(f"DELETE FROM user_labels WHERE key = ? AND session_id {IN_LIST}", [key, ids])
            connection.execute("INSERT INTO user_labels SELECT unnest(?::VARCHAR[]), ?, ?", [ids, key, value])


def add_labels(store: Store, session_ids: Collection[str], labels: Mapping[str, str]) -> set[str]:
    """Like `set_labels`, but a value that the user gave earlier stays. Returns the ids where one did."""
    kept: set[str] = set()
    for key, value in labels.items():
        query = f"SELECT session_id FROM user_labels WHERE key = ? AND session_id {IN_LIST} AND value != ?"
        others = {session for (session,) in store.database.rows(query, [key, list(session_ids), value])}
        set_labels(store, set(session_ids) - others, {key: value})
        kept |= others
    return kept
