"""Reads, replays and resumes recordings, and holds the sessions that the proxy and the adapters record."""
