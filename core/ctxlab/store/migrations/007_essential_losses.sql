-- Null in older scores. Their fingerprints name another engine, so none is reused.
ALTER TABLE tuning_scores ADD COLUMN essential_losses BIGINT;
