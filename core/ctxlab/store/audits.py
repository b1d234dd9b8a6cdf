"""Keeps each session's audit, and adds them up. Audits are chosen by their fingerprints."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from ctxlab.store.rows import Row, insert, rows_of
from ctxlab.store.store import Store

# DuckDB takes ten thousand values far faster as one JSON text than as a list.
IN_JSON = "IN (SELECT unnest(from_json($1, '[\"VARCHAR\"]')))"
CHOSEN = f"FROM audits WHERE fingerprint {IN_JSON}"
SUMS = """
sum(tokens)::BIGINT AS tokens, sum(cost_usd) AS cost_usd,
count(cost_usd) BETWEEN 1 AND count(*) - 1 AS cost_is_partial
"""

CONTENTS = """
SELECT id, hash(sessions, logs) FROM sessions LEFT JOIN (
    SELECT session_id AS id, sum(hash(digest, reader, reader_version)) AS logs FROM sources GROUP BY ALL
) USING (id)
"""

# A rule's wording may differ between sessions. That of the sessions with the most at stake is kept.
FINDINGS = f"""
WITH found AS (
    SELECT session_id AS session, unnest(findings, recursive := true) {CHOSEN}
), ranked AS (
    SELECT *, (coalesce(cost_usd, 0), tokens, session) AS worth,
        (sum(coalesce(cost_usd, 0)) OVER worded, sum(tokens) OVER worded, advice, stake) AS wording_worth
    FROM found WINDOW worded AS (PARTITION BY rule, advice, stake)
)
SELECT rule, any_value(title) AS title, any_value(concern) AS concern, count(*) AS sessions, {SUMS},
    max(wording_worth)[3] AS advice, max(wording_worth)[4] AS stake,
    arg_max(struct_pack(session, turn, summary, tokens, cost_usd), worth, $2) AS worst
FROM ranked GROUP BY rule ORDER BY sum(cost_usd) DESC NULLS LAST, sum(tokens) DESC, rule
"""

# A fix's figures cover every session that it was tried on, including those without the finding.
FIXES = f"""
WITH found AS (
    SELECT session_id AS session, unnest(findings, recursive := true) {CHOSEN}
), tried AS (
    SELECT session_id AS session, unnest(fixes, recursive := true) {CHOSEN}
)
SELECT rule, label, bool_and(is_lossless) AS is_lossless, count(*) AS sessions,
    sum(saving_usd) AS saving_usd, count(*) FILTER (round(saving_usd, 4) < 0) AS costlier_sessions,
    sum(misses)::BIGINT AS misses, sum(needs)::BIGINT AS needs,
    unnest(arg_max(struct_pack(session, policy), (is_offered, coalesce(cost_usd, 0), tokens, session)))
FROM tried LEFT JOIN found USING (session, rule) GROUP BY rule, label HAVING bool_or(is_offered)
ORDER BY sum(cost_usd) FILTER (is_offered) DESC NULLS LAST, sum(tokens) FILTER (is_offered) DESC, label
"""

SPENDING = f"""
SELECT * FROM (
    SELECT dimension, name, {SUMS} FROM (SELECT unnest(spending, recursive := true) {CHOSEN}) GROUP BY ALL
)
QUALIFY row_number() OVER (PARTITION BY dimension ORDER BY cost_usd DESC NULLS LAST, tokens DESC, name) <= $2
    OR row_number() OVER (PARTITION BY dimension ORDER BY tokens DESC, name) <= $2
ORDER BY cost_usd DESC NULLS LAST, tokens DESC, name
"""


def content_hashes(store: Store) -> dict[str, int]:
    """Returns, for each session, a number that changes when its logs or their reader do."""
    return dict(store.database.rows(CONTENTS))


def audit_problems(store: Store) -> dict[str, str]:
    """Returns every saved audit's problem by its fingerprint. It is empty where the audit worked."""
    return dict(store.database.rows("SELECT fingerprint, problem FROM audits"))


def save_audits(store: Store, rows: Sequence[Row]) -> None:
    """Stores audits in place of those of the same sessions and options.

    Nothing is kept of a stored session that was deleted while it was being audited.
    """
    if not rows:
        return
    with store.database.writing() as connection:
        ids = [_json({row["session_id"] for row in rows})]
        found = connection.execute(f"SELECT id FROM sessions WHERE id {IN_JSON}", ids).fetchall()
        rows = [row for row in rows if not row["is_stored"] or (row["session_id"],) in found]
        keys = [_json([f"{row['options']} {row['is_stored']:d} {row['session_id']}" for row in rows])]
        replaced = f"concat_ws(' ', options, is_stored::INTEGER, session_id) {IN_JSON}"
        connection.execute(f"DELETE FROM audits WHERE {replaced}", keys)
        insert(connection, "audits", [{name: [value] for name, value in row.items()} for row in rows])


def saved_audits(store: Store, fingerprints: Collection[str], *columns: str) -> list[Row]:
    """Returns each audit's `session_id` and these columns."""
    with store.database.reading() as connection:
        return rows_of(connection, f"SELECT session_id, {', '.join(columns)} {CHOSEN}", [_json(fingerprints)])


def audit_totals(store: Store, fingerprints: Collection[str], worst: int, names: int) -> dict[str, Any]:
    """Adds up the findings, with the `worst` sessions of each, their fixes, and the largest `names`."""
    chosen = _json(fingerprints)
    with store.database.reading() as connection:
        return {
            "findings": rows_of(connection, FINDINGS, [chosen, worst]),
            "fixes": rows_of(connection, FIXES, [chosen]),
            "spending": rows_of(connection, SPENDING, [chosen, names]),
        }


def _json(values: Collection[str]) -> str:
    return msgspec.json.encode(list(values)).decode()
