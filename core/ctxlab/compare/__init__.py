"""Sets groups of sessions side by side, to tell whether a change worked."""
