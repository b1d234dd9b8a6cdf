"""What happened in each stored session, apart from its bill."""

from collections.abc import Collection
from typing import NamedTuple

from ctxlab.labels import ARM
from ctxlab.store.rows import IN_LIST
from ctxlab.store.store import Store

ADAPTERS = ("langchain", "pydantic-ai", "openai-agents")
"""The agents that the adapters' recordings name. They draw arms as the proxy does."""
ACTIVITY = f"""
WITH chosen AS (SELECT * FROM sessions WHERE id {IN_LIST}), arrivals AS (
    SELECT session_id, thread, min(number) AS number, id FROM (
        SELECT session_id, thread, number, unnest(added) AS id FROM turns
        WHERE NOT inherited AND session_id IN (SELECT id FROM chosen)
    ) GROUP BY ALL
), counts AS (
    SELECT session_id,
        count(DISTINCT if(message = 0, -1 - id, message)) FILTER (kind = 'user' AND thread = 0) AS messages,
        count(DISTINCT (thread, coalesce(answers, id))) FILTER (is_error) AS errors,
        md5(string_agg(text, '' ORDER BY id) FILTER (kind = 'user' AND thread = 0 AND number = 1)) AS request
    FROM blocks JOIN arrivals USING (session_id, thread, id)
    WHERE kind = 'user' OR (kind = 'tool_result' AND is_error) GROUP BY session_id
)
SELECT session_id, coalesce(messages, 0), coalesce(errors, 0), coalesce(request, ''), policy,
    if(proxied OR (format = 'native' AND agent IN {ADAPTERS}), coalesce(labels->>'{ARM}', ''), '')
FROM threads JOIN chosen ON chosen.id = session_id LEFT JOIN counts USING (session_id) WHERE thread = 0
"""


class Activity(NamedTuple):
    """What `compare` counts in a session, without the turns that another session owns."""

    user_messages: int
    tool_errors: int
    first_request: str
    """A digest of what the user wrote before the first turn. Empty if nothing."""
    policy: str
    """The policy that the main thread was recorded under, as TOML."""
    drawn_arm: str
    """The arm that the proxy or an adapter drew, whatever the user has labelled the session since."""


def activities(store: Store, session_ids: Collection[str]) -> dict[str, Activity]:
    return {key: Activity(*row) for key, *row in store.database.rows(ACTIVITY, [list(session_ids)])}


def recorded_under_a_policy(store: Store) -> set[str]:
    """Returns the ids of the sessions whose main thread had a policy while it was recorded."""
    rows = store.database.rows("SELECT session_id FROM threads WHERE thread = 0 AND policy != ''")
    return {session_id for (session_id,) in rows}
