CREATE TABLE jobs (
    id VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    session_id VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    settings VARCHAR NOT NULL,
    started TIMESTAMP NOT NULL,
    status VARCHAR NOT NULL,
    problem VARCHAR NOT NULL,
    progress DOUBLE NOT NULL
);

CREATE TABLE job_entries (
    job_id VARCHAR NOT NULL,
    session_id VARCHAR NOT NULL,
    position BIGINT NOT NULL,
    entry VARCHAR NOT NULL
);

CREATE TABLE preferences (
    session_id VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    value VARCHAR NOT NULL
);
