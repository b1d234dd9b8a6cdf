"""Thin adapters that connect an agent or a client to the runtime."""
