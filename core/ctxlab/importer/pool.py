"""The workers of an import."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

from ctxlab.formats.report import Report
from ctxlab.importer.files import LogFile, find_files
from ctxlab.importer.sessions import get_ready
from ctxlab.workers import local_pool, usable_cores

WORKERS = min(8, usable_cores())
"""With more than eight, the one process that writes to the database is the limit."""
LARGE_BYTES = 16 << 20
"""What is worth starting processes for, apart from the largest file, which one worker reads alone."""


def is_large_import(files: Sequence[LogFile]) -> bool:
    sizes = [file.likely_size for file in files]
    return sum(sizes) - max(sizes, default=0) >= LARGE_BYTES


def holds_large_import(paths: Iterable[Path]) -> bool:
    return is_large_import(list(find_files(paths, Report())))


@contextmanager
def import_pool(processes: bool) -> Iterator[Executor]:
    """Yields threads, or processes that get ready at once, without waiting for their work."""
    with local_pool(WORKERS, processes) as pool:
        for _ in range(WORKERS if processes else 0):
            pool.submit(get_ready)
        yield pool


@contextmanager
def head_start(paths: Iterable[Path]) -> Iterator[bool | Executor]:
    """Yields `processes` for a first import. If it is large, its workers start while the store is created."""
    if holds_large_import(paths):
        with import_pool(True) as pool:
            yield pool
    else:
        yield True
