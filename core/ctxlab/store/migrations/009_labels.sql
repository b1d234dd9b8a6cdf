-- Apart from `sessions`, whose rows an import replaces. A NULL value hides the log's own label.
CREATE TABLE user_labels (
    session_id VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    value VARCHAR
);

CREATE VIEW session_labels AS
SELECT id AS session_id, if(given IS NULL, labels, json_merge_patch(labels, given)) AS labels
FROM sessions LEFT JOIN (
    SELECT session_id AS id, json_group_object(key, value) AS given FROM user_labels GROUP BY session_id
) USING (id);
