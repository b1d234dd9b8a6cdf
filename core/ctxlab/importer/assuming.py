"""Gives a model to stored sessions whose logs name none, so that they can be priced."""

from collections.abc import Collection

from ctxlab.formats.report import Report
from ctxlab.labels import ASSUMED_MODEL
from ctxlab.store.rows import IN_LIST
from ctxlab.store.store import Store

LACKING = f"""
SELECT id FROM sessions WHERE id {IN_LIST}
AND ((labels->>'{ASSUMED_MODEL}') != ? OR id IN (SELECT session_id FROM turns WHERE model = '')) ORDER BY id
"""


def sessions_without_model(store: Store, session_ids: Collection[str]) -> int:
    """Counts those of the sessions in which no call names a model."""
    query = f"SELECT 1 FROM turns WHERE session_id {IN_LIST} GROUP BY session_id HAVING max(model) = ''"
    return len(store.database.rows(query, [list(session_ids)]))


def assume_model(store: Store, session_ids: Collection[str], model: str) -> list[str]:
    """Builds those that lack `model` again, as token counts and caching depend on it. Returns their ids."""
    from ctxlab.importer.batches import read_stored  # loads the pool of workers

    with store.database.exclusive():
        ids = [session for (session,) in store.database.rows(LACKING, [list(session_ids), model])]
        return read_stored(store, ids, Report(), lambda _: None, True, model)
