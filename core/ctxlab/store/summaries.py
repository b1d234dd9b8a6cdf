"""Summaries that a model wrote, kept so that none is paid for twice."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxlab.store.store import Store


class StoredSummary(NamedTuple):
    model: str
    prompt: str
    input: str
    """A digest of what was summarised, and of the size that was asked for."""
    text: str


def written_summaries(store: Store, session_id: str) -> tuple[StoredSummary, ...]:
    """Returns the stored summaries, the most recently saved last."""
    query = "SELECT model, prompt, input, text FROM summaries WHERE session_id = ? ORDER BY rank"
    return tuple(StoredSummary(*row) for row in store.database.rows(query, [session_id]))


def save_summaries(store: Store, session_id: str, summaries: Sequence[StoredSummary]) -> None:
    """Stores summaries, replacing any with the same model, prompt and input."""
    with store.database.writing() as connection:
        for summary in summaries:
            connection.execute(
                "DELETE FROM summaries WHERE session_id = ? AND model = ? AND prompt = ? AND input = ?",
                [session_id, summary.model, summary.prompt, summary.input],
            )
            connection.execute(
                "INSERT INTO summaries SELECT ?, ?, ?, ?, ?, coalesce(max(rank), 0) + 1 FROM summaries",
                [session_id, *summary],
            )


def forget_summaries(store: Store, session_id: str) -> None:
    with store.database.writing() as connection:
        connection.execute("DELETE FROM summaries WHERE session_id = ?", [session_id])
