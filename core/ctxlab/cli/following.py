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
RETRY_SECONDS = 30


@contextmanager
def importing(folder: Path, database: Path, changed: threading.Event) -> Iterator[None]:
    """Imports at the start, which takes in what a killed proxy left, after changes, and at the end.

    An import that fails is tried again. It is reported if it fails twice running, or at the end.
    """
    stopping, failure = threading.Event(), ""

    def catch_up(is_last: bool = False) -> None:
        nonlocal failure
        earlier, failure = failure, _import(folder, database)
        if failure and (earlier or is_last):
            logger.warning("The recordings in %s are not in the database yet. %s", folder, failure)

    def follow() -> None:
        while (failure or changed.wait()) and not stopping.is_set():
            changed.clear()
            started = time.monotonic()
            catch_up()
            pause = max(MIN_PAUSE_SECONDS, PAUSE_FACTOR * (time.monotonic() - started))
            if stopping.wait(RETRY_SECONDS if failure else pause):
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
        if has_news or failure:
            catch_up(is_last=True)


def _import(folder: Path, database: Path) -> str:
    """Returns why the import failed, or "".

    It runs in another process, so that it delays no call, and in a session that Ctrl+C does not reach.
    """
    command = [sys.executable, "-P", "-m", "ctxlab", "import", str(folder), "--db", str(database)]
    try:
        if not any(folder.glob("*.jsonl")):
            return ""
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
        )
    except OSError as error:
        return str(error)
    last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (last_line or f"The import ended with status {result.returncode}.") if result.returncode else ""
