"""Finds runs that are stored twice, from logs of two formats that share no call ids."""

from ctxlab.store.store import Store

# Several calls with the very same usage, begun at about the same time, are no coincidence.
STORED_TWICE = """
WITH bills AS (
    SELECT session_id AS id, count(*) AS calls, sum(hash(prompt_tokens, output_tokens)) AS bill
    FROM turns WHERE usage_source = 'logged' AND NOT inherited GROUP BY session_id HAVING calls > 1
)
SELECT list(id ORDER BY id) AS ids FROM bills JOIN sessions USING (id) GROUP BY calls, bill
HAVING count(DISTINCT format) > 1 AND coalesce(epoch(max(started) - min(started)), 0) <= 600 ORDER BY ids
"""


def runs_stored_twice(store: Store) -> list[list[str]]:
    """Returns the ids of the sessions of each such run."""
    return [ids for (ids,) in store.database.rows(STORED_TWICE)]
