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
