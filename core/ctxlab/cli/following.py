"""Imports a folder of recordings while they grow."""

import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctxlab.runtime.log import logger

MIN_PAUSE_SECONDS = 1
PAUSE_FACTOR = 3
"""Each import is followed by a pause of this many times its length, which bounds the share of a core."""


@contextmanager
def importing(folder: Path, database: Path, changed: threading.Event) -> Iterator[None]:
    """Imports at the start, which takes in what a killed proxy left, after changes, and at the end."""
    stopping = threading.Event()

    def follow() -> None:
        while changed.wait() and not stopping.is_set():
            changed.clear()
            started = time.monotonic()
            _import(folder, database)
            if stopping.wait(max(MIN_PAUSE_SECONDS, PAUSE_FACTOR * (time.monotonic() - started))):
                return

    changed.set()
    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        has_news = changed.is_set()
        stopping.set()
        changed.set()
        follower.join()
        if has_news:
            _import(folder, database)


def _import(folder: Path, database: Path) -> None:
    """Runs in another process, so that it delays no call, and in a session that Ctrl+C does not reach."""
    if not any(folder.glob("*.jsonl")):
        return
    command = [sys.executable, "-P", "-m", "ctxlab", "import", str(folder), "--db", str(database)]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, start_new_session=True
    )
    if result.returncode:
        cause = "".join(result.stderr.strip().splitlines()[-1:])
        logger.warning("The recordings in %s are not in the database yet. %s", folder, cause)
