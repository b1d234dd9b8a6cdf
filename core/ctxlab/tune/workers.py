"""Where replays run: this process, the local cores, or a Dask cluster. Each is a standard executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager

from ctxlab.errors import CtxlabError
from ctxlab.workers import WORKER_ENDED, local_pool, usable_cores

CONNECT_SECONDS = 10


def workers(count: int | None = None, scheduler: str | None = None) -> AbstractContextManager[Executor]:
    """Returns an executor: by default one process for each usable core, started on first use."""
    return _cluster(scheduler) if scheduler else local_pool(count or usable_cores())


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
            raise CtxlabError(WORKER_ENDED) from error
