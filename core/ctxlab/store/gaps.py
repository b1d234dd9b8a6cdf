"""Looks up what stored sessions' logs lack, without loading the sessions."""

from collections.abc import Collection

import msgspec

from ctxlab.model import Gap
from ctxlab.store.rows import IN_LIST
from ctxlab.store.store import Store


def gaps_of(store: Store, session_ids: Collection[str]) -> dict[str, tuple[Gap, ...]]:
    """Returns the gaps of those of the sessions that have any, by id."""
    query = f"SELECT id, gaps FROM sessions WHERE gaps != '[]' AND id {IN_LIST} ORDER BY id"
    return {key: decoded_gaps(gaps) for key, gaps in store.database.rows(query, [list(session_ids)])}


def decoded_gaps(column: str) -> tuple[Gap, ...]:
    return msgspec.json.decode(column, type=tuple[Gap, ...])
