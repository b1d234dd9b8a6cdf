"""Decides which session owns a call that several hold. Nothing here depends on the order of imports."""

from ctxlab.formats.source import CONTENT_ID

# The calls of clients' own logs that the proxy recorded too, with the recording's id. They are matched by
# the reply's id and the prompt's size. Mocks and gateways reuse short ids, so those must be close in time.
# A call that the log gives no id, such as for a summary, goes with the call before it.
RECORDED_CALLS = """
WITH calls AS (
    SELECT session_id, thread, number, time, call_key, reply_id, prompt_tokens, proxied
    FROM turns JOIN sessions ON sessions.id = session_id
), matches AS (
    SELECT log.session_id, log.thread, log.number, min(proxy.session_id) AS recording
    FROM calls AS log JOIN calls AS proxy USING (reply_id, prompt_tokens)
    WHERE proxy.proxied AND NOT log.proxied AND reply_id != ''
        AND (length(reply_id) >= 20 OR abs(epoch(log.time - proxy.time)) <= 600)
    GROUP BY ALL
)
SELECT session_id, thread, number, call_key,
    last_value(if(reply_id = '', NULL, coalesce(matches.recording, '')) IGNORE NULLS) OVER (
        PARTITION BY session_id ORDER BY time, thread, number
    ) AS recorded_as
FROM calls LEFT JOIN matches USING (session_id, thread, number)
WHERE call_key != '' AND session_id IN (SELECT session_id FROM matches)
QUALIFY recorded_as != ''
"""

# A call belongs to the proxy's recording, which has the true window. Without one, it belongs to the earliest
# session that holds it, and to a fragment without an id only if no other does.
ASSIGN_OWNERS = f"""
UPDATE turns SET inherited = ranked.is_repeat
FROM (
    SELECT session_id, thread, number, inherited, recorded_as IS NOT NULL OR 1 < row_number() OVER (
        PARTITION BY call_key
        ORDER BY NOT proxied, recorded_as IS NULL, copied, regexp_matches(session_id, '{CONTENT_ID}'),
            started NULLS LAST, ended, session_id, thread, number
    ) AS is_repeat
    FROM turns JOIN sessions ON sessions.id = session_id
    LEFT JOIN ({RECORDED_CALLS}) USING (session_id, thread, number, call_key)
    WHERE call_key IN (SELECT call_key FROM touched_calls)
) AS ranked
WHERE ranked.is_repeat != ranked.inherited
    AND turns.session_id = ranked.session_id AND turns.thread = ranked.thread AND turns.number = ranked.number
"""
