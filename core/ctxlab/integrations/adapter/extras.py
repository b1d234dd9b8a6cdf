"""Says which extra to install when a framework is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ctxlab.extras import install_command


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{error}. This adapter needs an extra: {install_command(extra)}") from error
