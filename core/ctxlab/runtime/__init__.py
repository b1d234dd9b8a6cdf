"""Follows model calls as they happen: sorts them into threads, applies a policy, and records them."""
