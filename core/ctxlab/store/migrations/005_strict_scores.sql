-- Null in scores saved before the strict measure. Their fingerprints name another engine, so none is reused.
ALTER TABLE tuning_scores ADD COLUMN name_only BIGINT;
ALTER TABLE tuning_scores ADD COLUMN edited_lines BIGINT;
ALTER TABLE tuning_scores ADD COLUMN edited_line_misses BIGINT;
ALTER TABLE tuning_scores ADD COLUMN turns BIGINT;
