"""Where work runs: threads, the local cores, or a Dask cluster. Each is a standard executor."""

import atexit
import hashlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

import loky  # type: ignore[import-untyped]

from ctxlab.errors import CtxlabError
from ctxlab.extras import install_command
from ctxlab.interpreter import collect_garbage_less_often

PACKAGE = Path(__file__).parent
WORKER_ENV = {
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # or loky would take a worker's caches for a leak, and restart it
    "OPENBLAS_NUM_THREADS": "1",  # the other cores have workers of their own
    # With glibc, freed memory is used again, which is quicker than having the system clear new pages.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
WORKER_ENDED = "A worker ended, perhaps for lack of memory. Try again to go on from what was saved."
EXITING = "ctxlab was stopped before this had finished. What was saved until then is kept."
OTHER_VERSION = (
    "A worker runs another version of ctxlab. Restart ctxlab; on a cluster, first install the same version "
    "everywhere."
)
CONNECT_SECONDS = 10


def workers(count: int | None = None, scheduler: str | None = None) -> AbstractContextManager[Executor]:
    """Returns an executor: by default one process for each usable core, started on first use."""
    return _cluster(scheduler) if scheduler else local_pool(count or usable_cores())


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise CtxlabError(f"--scheduler needs Dask: {install_command('cluster')}") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise CtxlabError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_SECONDS)
        except TimeoutError as error:
            raise CtxlabError(f"The Dask scheduler at {address} has no workers.") from error
        try:
            # Not pure, or Dask would hash every packed session to name its task.
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except KilledWorker as error:
            raise CtxlabError(WORKER_ENDED) from error


@cache
def code_version(*patterns: str) -> str:
    """Hashes these files of the package, so that a change to them invalidates what they computed."""
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    code = "".join(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def usable_cores() -> int:
    return int(loky.cpu_count())


class _ProcessPool(loky.ProcessPoolExecutor):  # type: ignore[misc]
    """Loky's pool, with the standard `cancel_futures`.

    The standard pool would run `__main__` again in each worker, and under Streamlit that is the page.
    """

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for item in list(self._pending_work_items.values()) if cancel_futures else ():
            item.future.cancel()
        super().shutdown(wait)


@contextmanager
def local_pool(count: int, processes: bool = True) -> Iterator[Executor]:
    """Yields a pool of processes, or else of threads. Leaving it cancels the work that has not started."""
    pool: Executor = ThreadPoolExecutor(count)
    if processes and count > 1:
        pool = _ProcessPool(count, initializer=_prepare, initargs=(os.getpid(),), env=WORKER_ENV)
    try:
        yield pool
    except BrokenExecutor as error:
        raise CtxlabError(WORKER_ENDED) from error
    except RuntimeError as error:  # a pool has no class of error for work that a thread submits during exit
        if not str(error).startswith("cannot schedule new futures"):
            raise
        raise CtxlabError(EXITING) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl+C means
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    collect_garbage_less_often()
    atexit.register(os._exit, 0)  # or it would free its vocabulary token by token


def _end_with(parent: int) -> None:
    """Exits this worker once its parent has gone, since a killed parent cannot shut its pool down."""
    if os.name == "nt" and (process := multiprocessing.parent_process()):
        process.join()  # on Windows, an orphan keeps its parent's id
    while os.name != "nt" and os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
