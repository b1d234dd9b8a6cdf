"""What embedders and rerankers gave for a session's texts, kept so that none is computed twice."""

from collections.abc import Container, Mapping
from functools import partial

import numpy as np

from ctxlab.model import Session
from ctxlab.ranking.cache import VectorCache, Vectors
from ctxlab.ranking.models import Model, Vector
from ctxlab.replay import Replayer
from ctxlab.store.rows import IN_LIST, insert
from ctxlab.store.store import Store

STORED_AS = np.dtype("<f4")
OF_MODEL = "FROM vectors WHERE session_id = ? AND model = ?"


def stored_vectors(store: Store, session_id: str, asked: Container[Model] | None = None) -> VectorCache:
    """Returns a cache that reads and writes the session's vectors. See `VectorCache` for `asked`."""
    return VectorCache(partial(_load, store, session_id), partial(_save, store, session_id), asked)


def stored_replayer(store: Store, session: Session) -> Replayer:
    """Returns a replayer with the store's prices, which keeps the session's vectors there."""
    return Replayer(session, store.prices(), stored_vectors(store, session.id))


def _load(store: Store, session_id: str, model: Model) -> Vectors:
    rows = store.database.rows(f"SELECT input, vector {OF_MODEL}", [session_id, str(model)])
    return {key: np.frombuffer(vector, STORED_AS) for key, vector in rows}


def _save(store: Store, session_id: str, model: Model, vectors: Mapping[str, Vector]) -> None:
    """Saves only for a stored session: a vector reveals its text, so `delete` must be able to find it."""
    columns: dict[str, list[str] | list[bytes]] = {
        "session_id": [session_id] * len(vectors),
        "model": [str(model)] * len(vectors),
        "input": list(vectors),
        "vector": [vector.astype(STORED_AS).tobytes() for vector in vectors.values()],
    }
    with store.database.writing() as connection:
        if connection.execute("SELECT 1 FROM sessions WHERE id = ?", [session_id]).fetchall():
            # Another process may have saved the same texts meanwhile.
            connection.execute(
                f"DELETE {OF_MODEL} AND input {IN_LIST}", [session_id, str(model), list(vectors)]
            )
            insert(connection, "vectors", [columns])
