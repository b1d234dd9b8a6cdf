"""Where replays run: this process, the local cores, or a Dask cluster. Each is a standard executor."""

import gc
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

import loky  # type: ignore[import-untyped]

from ctxlab.errors import CtxlabError

CONNECT_SECONDS = 10
WORKER_ENV = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
"""Stops loky from taking the prepared sessions for a leak and restarting the worker."""
ENDED = "A worker ended, perhaps for lack of memory. Tune again to go on from what was saved."


def workers(count: int | None = None, scheduler: str | None = None) -> AbstractContextManager[Executor]:
    """Returns an executor: by default one process for each usable core, started on first use."""
    return _cluster(scheduler) if scheduler else _local(count or loky.cpu_count())


@contextmanager
def _local(count: int) -> Iterator[Executor]:
    # The standard pool would run `__main__` again in each worker, and under Streamlit that is the page.
    pool: Executor = (
        loky.ProcessPoolExecutor(count, initializer=_prepare, initargs=(os.getpid(),), env=WORKER_ENV)
        if count > 1
        else ThreadPoolExecutor(1)
    )
    try:
        yield pool
    except BrokenExecutor as error:
        raise CtxlabError(ENDED) from error
    finally:
        pool.shutdown()


def _prepare(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl+C means
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.set_threshold(200_000)  # replays make many objects and few cycles


def _end_with(parent: int) -> None:
    """Exits this worker once its parent has gone, since a killed parent cannot shut its pool down."""
    while os.name == "nt" or os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise CtxlabError("--scheduler needs Dask. In ctxlab's clone: pip install '.[cluster]'.") from error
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
            raise CtxlabError(ENDED) from error
