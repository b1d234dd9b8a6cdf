ALTER TABLE sessions ADD COLUMN stated JSON DEFAULT '[]';

ALTER TABLE turns ADD COLUMN tier VARCHAR DEFAULT '';
ALTER TABLE turns ADD COLUMN side_calls STRUCT(
    purpose VARCHAR,
    model VARCHAR,
    usage STRUCT(
        input BIGINT, cache_write BIGINT, cache_read BIGINT, output BIGINT, cache_write_1h BIGINT, reasoning BIGINT
    )
)[] DEFAULT [];
ALTER TABLE turns ADD COLUMN server_tools STRUCT(tool VARCHAR, uses BIGINT)[] DEFAULT [];
ALTER TABLE turns ADD COLUMN cache_miss_reason VARCHAR DEFAULT '';
ALTER TABLE turns ADD COLUMN events VARCHAR[] DEFAULT [];

CREATE TABLE price_table (
    source VARCHAR NOT NULL,
    fetched TIMESTAMP NOT NULL,
    providers BLOB NOT NULL
);

-- A row for every turn and part grew with their product. A part's size seldom changes, so runs are kept.
CREATE TABLE part_runs (
    session_id VARCHAR NOT NULL,
    thread INTEGER NOT NULL,
    first_turn INTEGER NOT NULL,
    last_turn INTEGER NOT NULL,
    component VARCHAR NOT NULL,
    tool VARCHAR NOT NULL,
    tokens BIGINT NOT NULL,
    new_tokens BIGINT NOT NULL
);

INSERT INTO part_runs
SELECT session_id, thread, min(number), max(number), component, tool, tokens, sum(new_tokens)
FROM (
    SELECT *, sum(starts_run::INTEGER) OVER (PARTITION BY session_id, thread, component, tool ORDER BY number) AS run
    FROM (
        SELECT *, new_tokens != 0 OR lag(tokens) OVER part IS DISTINCT FROM tokens
            OR lag(number) OVER part != number - 1 AS starts_run
        FROM turn_parts WINDOW part AS (PARTITION BY session_id, thread, component, tool ORDER BY number)
    )
)
GROUP BY session_id, thread, component, tool, tokens, run
ORDER BY ALL;

DROP TABLE turn_parts;

CREATE VIEW turn_parts AS
SELECT session_id, thread, number::INTEGER AS number, component, tool, tokens,
    if(number = first_turn, new_tokens, 0) AS new_tokens
FROM (SELECT *, unnest(generate_series(first_turn, last_turn)) AS number FROM part_runs);
