CREATE TABLE vectors (
    session_id VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    input VARCHAR NOT NULL,
    vector BLOB NOT NULL
);
