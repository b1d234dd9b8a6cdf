"""`ctxlab collect`: receives an agent's OpenTelemetry traces."""

import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ctxlab.cli.options import Db, Labels, database_path, open_store, tell_about_store
from ctxlab.cli.proxy import POLL_SECONDS, Faults, Port
from ctxlab.cli.terminal import tell
from ctxlab.labels import parse_labels
from ctxlab.text import counted

OTLP_PORT = 4318
WORKERS = 2
REPORT_SECONDS = 10


def collect(port: Port = OTLP_PORT, labels: Labels = None, db: Db = None) -> None:
    """Receive OpenTelemetry traces and logs over OTLP/HTTP, and store them as sessions."""
    from ctxlab.cli.following import importing
    from ctxlab.integrations.collector.receiver import Receiver
    from ctxlab.integrations.collector.spool import Spool
    from ctxlab.integrations.loopback import LoopbackServer
    from ctxlab.proxy_files import ProxyFiles
    from ctxlab.runtime.log import logger

    given, database = parse_labels(labels), database_path(db)
    spool = Spool(ProxyFiles(database), given)
    logger.addHandler(Faults(tell))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with importing(spool.files.traces, database, spool.changed):
        with LoopbackServer(WORKERS) as server, suppress(KeyboardInterrupt):
            address = server.serve(Receiver(spool), port or OTLP_PORT)
            tell(f"Collecting traces at {address} (Ctrl+C stops it). Point an exporter at it:")
            tell(f"  OTEL_EXPORTER_OTLP_ENDPOINT={address}  OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
            _report_arrivals(spool.written)
        if spool.written:
            tell("Storing what was received.")
    _conclude(database, spool.written)


def _report_arrivals(traces: Collection[Path]) -> None:
    """Says how many traces have come, at the first and then now and again, until it is interrupted."""
    reported, due = 0, 0.0
    while True:
        if len(traces) > reported and time.monotonic() >= due:
            reported, due = len(traces), time.monotonic() + REPORT_SECONDS
            tell(f"Received {counted(reported, 'trace')} with model calls so far.")
        time.sleep(POLL_SECONDS)


def _conclude(database: Path, traces: Collection[Path]) -> None:
    """Says what was stored and what it lacks. Until now, a gap might have been a span on its way."""
    from ctxlab.explain.gaps import gap_warnings
    from ctxlab.store.gaps import gaps_of

    if not traces:
        tell("No call to a model was received.")
        return
    store = open_store(database)
    files = store.seen_files()
    ids = {key for path in map(str, traces) if path in files for key in files[path].session_ids}
    for warning in gap_warnings(gaps_of(store, ids).values()):
        tell(warning)
    tell_about_store(store)
    tell(f"Stored {counted(len(ids), 'session')} from {counted(len(traces), 'trace')}.")
