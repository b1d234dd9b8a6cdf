"""The providers' protocols: parses requests, replies and streams, and writes edits back."""
