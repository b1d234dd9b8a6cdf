"""What the filters need to know of the stored sessions, without pricing them."""

from dataclasses import dataclass
from datetime import datetime

from ctxlab.names import agent_name
from ctxlab.store.owners import RECORDED_CALLS
from ctxlab.store.rows import decoded_labels
from ctxlab.store.store import Store

FACTS = f"""
WITH owned AS (
    SELECT session_id, list(DISTINCT model) AS models FROM (
        SELECT session_id, model FROM turns WHERE NOT inherited
        UNION SELECT session_id, unnest(side_calls).model FROM turns WHERE NOT inherited
    ) GROUP BY session_id
)
SELECT id, agent, if(proxied, 'proxy', format), project,
    list_sort([model FOR model IN coalesce(models, []) IF model != '']), started, session_labels.labels,
    models IS NULL AND id IN (SELECT session_id FROM ({RECORDED_CALLS}))
FROM sessions JOIN session_labels ON session_id = id LEFT JOIN owned USING (session_id)
ORDER BY started DESC NULLS LAST, id
"""


@dataclass(frozen=True)
class SessionFacts:
    """What the filters look at, as in a `Summary`."""

    id: str
    agent_name: str
    project: str
    models: list[str]
    started: datetime | None
    labels: dict[str, str]
    is_duplicate: bool


def session_facts(store: Store) -> list[SessionFacts]:
    """Returns the facts of each stored session, newest first."""
    return [
        SessionFacts(
            key, agent_name(agent, source), project, models, started, decoded_labels(labels), is_copy
        )
        for key, agent, source, project, models, started, labels, is_copy in store.database.rows(FACTS)
    ]
