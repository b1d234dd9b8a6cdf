ALTER TABLE sessions ADD COLUMN proxied BOOLEAN DEFAULT false;
ALTER TABLE sessions ADD COLUMN labels JSON DEFAULT '{}';

-- Empty in older rows, whose calls were made before there was a proxy to record them.
ALTER TABLE turns ADD COLUMN reply_id VARCHAR DEFAULT '';
ALTER TABLE turns ADD COLUMN agent_edits STRUCT(cause VARCHAR, removed INTEGER[], added INTEGER[])[] DEFAULT [];
