"""What the benchmarks share: third-party logs, loaded as the product loads them, and a table."""

import sys
from pathlib import Path

from msgspec.structs import replace

from ctxlab.importer import import_logs
from ctxlab.store import Store

SHARED = Path(__file__).resolve().parents[3] / "shared"
LONG_LOG_FOLDERS = ("claude-code", "codex", "pi")
LONG_LOG_TURNS = 40
REPOSITORY_OF_LOOSE_FILE = {"before-compaction.jsonl": "pi-mono"}


def shared(name):
    if not (SHARED / name).exists():
        sys.exit(f"This benchmark needs third-party data in ../shared/{name}.")
    return SHARED / name


def sessions_in(*paths):
    store = Store()
    return [store.load(session) for session in sorted(import_logs(store, list(paths)).session_ids)]


def every_session():
    return sessions_in(*(it for it in sorted(shared("corpus").iterdir()) if it.is_dir()))


def is_long(session):
    return session.format in LONG_LOG_FOLDERS and len(session.main.turns) >= LONG_LOG_TURNS


def long_logs():
    """Each session's `project` is its repository. The logs' own paths differ between people and worktrees."""
    places = [it for name in LONG_LOG_FOLDERS for it in shared(f"corpus/{name}").iterdir()]
    places += [it for it in shared("long-logs").iterdir() if it.is_dir()]
    sessions = [
        replace(session, project=REPOSITORY_OF_LOOSE_FILE.get(place.name, place.name))
        for place in places
        for session in filter(is_long, sessions_in(place))
    ]
    return sorted(sessions, key=lambda session: session.id)


def show(title, columns, rows):
    """As Markdown, which reads well enough in a terminal too."""
    cells = [[str(cell).strip().replace("|", "\\|") for cell in row] for row in (columns, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n**{title}**\n")
    for row in cells:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
