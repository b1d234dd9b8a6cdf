"""Puts a replay's results into words, the same on every page, in reports and in the terminal."""
