"""Runs `ctxlab collect` as a process."""

from contextlib import contextmanager

from tests.browser.driving import free_port
from tests.proxy.test_commands import started


@contextmanager
def collecting(database, *options):
    """Yields the process and its address, once it listens."""
    port = free_port()
    with started("collect", "--port", port, "--db", database, *options) as process:
        address = f"http://127.0.0.1:{port}"
        assert address in process.stderr.readline()
        yield process, address


def stopped(process):
    """Stops the collector as a service manager would, and returns what it said."""
    process.terminate()
    said = process.stderr.read()
    assert process.wait() == 0, said
    return said
