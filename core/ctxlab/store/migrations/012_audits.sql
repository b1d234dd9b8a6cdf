CREATE TABLE audits (
    session_id VARCHAR NOT NULL,
    is_stored BOOLEAN NOT NULL,
    options VARCHAR NOT NULL,
    fingerprint VARCHAR NOT NULL,
    problem VARCHAR NOT NULL,
    findings STRUCT(
        rule VARCHAR, title VARCHAR, concern VARCHAR, summary VARCHAR, advice VARCHAR, stake VARCHAR,
        turn INTEGER, tokens BIGINT, cost_usd DOUBLE
    )[] NOT NULL,
    fixes STRUCT(
        rule VARCHAR, label VARCHAR, policy VARCHAR, is_offered BOOLEAN, is_lossless BOOLEAN,
        saving_usd DOUBLE, misses BIGINT, needs BIGINT
    )[] NOT NULL,
    checklist STRUCT(id VARCHAR, status VARCHAR, evidence VARCHAR)[] NOT NULL,
    spending STRUCT(dimension VARCHAR, name VARCHAR, tokens BIGINT, cost_usd DOUBLE)[] NOT NULL,
    gaps STRUCT(missing VARCHAR, message VARCHAR)[] NOT NULL,
    unchecked VARCHAR[] NOT NULL,
    rereads BIGINT
);
