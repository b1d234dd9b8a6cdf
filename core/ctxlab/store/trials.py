"""The tuner's results, kept so that no policy is replayed twice on the same session."""

from collections.abc import Collection, Sequence
from typing import Any

from ctxlab.store.rows import IN_LIST, insert
from ctxlab.store.store import Store

Row = tuple[Any, ...]
"""In the order of the columns of `tuning_scores`."""


def saved_scores(store: Store, fingerprints: Collection[str]) -> list[Row]:
    query = f"SELECT * FROM tuning_scores WHERE fingerprint {IN_LIST}"
    return store.database.rows(query, [list(fingerprints)])


def save_scores(store: Store, rows: Sequence[Row]) -> None:
    """Stores scores, and deletes what these sessions scored under other fingerprints."""
    if not rows:
        return
    sessions, fingerprints = ([*{row[at] for row in rows}] for at in (0, 1))
    with store.database.writing() as connection:
        stale = f"DELETE FROM tuning_scores WHERE session_id {IN_LIST} AND fingerprint NOT {IN_LIST}"
        connection.execute(stale, [sessions, fingerprints])
        names = connection.sql("SELECT * FROM tuning_scores").columns
        columns = map(list, zip(*rows, strict=True))
        insert(connection, "tuning_scores", [dict(zip(names, columns, strict=True))])
