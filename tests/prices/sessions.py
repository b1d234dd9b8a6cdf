"""Sessions that are only a bill."""

from datetime import UTC, datetime

from msgspec.structs import replace

from ctxlab.importer.tables import session_tables
from ctxlab.model import Block, Session, Thread, Turn
from ctxlab.store import Store

WHEN = datetime(2026, 12, 1, tzinfo=UTC)


def call(model, usage, **facts):
    return Turn(0, model=model, usage=usage, **{"time": WHEN} | facts)


def thread_of(*turns, name="main"):
    """Each turn has a window of its own, as large as its bill or else of 1,000 tokens."""
    sizes = [turn.usage.prompt if turn.usage else 1_000 for turn in turns]
    blocks = tuple(Block("user", f"question {at}", at, size) for at, size in enumerate(sizes))
    numbered = tuple(replace(turn, number=at + 1, added=(at,)) for at, turn in enumerate(turns))
    return Thread(name, blocks, numbered, "main" if name == "main" else "subagent", sized=True)


def session_of(*turns, helper=(), **facts):
    threads = (thread_of(*turns), *([thread_of(*helper, name="helper")] if helper else []))
    return Session(facts.pop("id", "s"), threads=threads, **facts)


def stored(*sessions, path=None):
    store = Store(path)
    store.save({session.id: session_tables(session) for session in sessions})
    return store
