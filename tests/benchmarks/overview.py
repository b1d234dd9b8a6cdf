"""Times the Sessions page in Chromium, with 4 audited sessions and with 10,000."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import pyarrow

from ctxlab.audit.library import LibraryAudit
from ctxlab.audit.results import AuditOptions
from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from ctxlab.store.rows import SESSION_TABLES
from ctxlab.text import counted
from tests.benchmarks.logs import show
from tests.browser.driving import Dashboard, chromium, serving
from tests.browser.logs import write_log
from tests.overview.libraries import run_audits

SIZES, ORIGINALS, TURNS = (4, 10_000), 4, 40
ROUNDS = 3
IS_OPEN = """(audited) =>
    document.querySelector("[data-testid=stDataFrame] tbody tr") &&
    document.querySelector("[class*=st-key-top-finding-]") &&
    document.querySelectorAll(".js-plotly-plot .barlayer .trace").length === 2 &&
    document.body.textContent.includes(audited)
"""
CHANGES = {
    "sessions": "id || '-' || copy AS id, started - INTERVAL (copy * 3) HOUR AS started",
    "turns": "session_id || '-' || copy AS session_id, call_key || copy AS call_key, "
    "reply_id || copy AS reply_id, time - INTERVAL (copy * 3) HOUR AS time",
    "audits": """session_id || '-' || copy AS session_id, [
        struct_update(part, name := part.name || if(part.dimension = 'file_or_command', copy % 100 || '', ''))
        FOR part IN spending] AS spending""",
}
"""What sets a copy apart, besides its `session_id`. The copies span ten months and name 4,000 files."""


def make_library(home, size):
    """Imports and audits four sessions, and copies their rows until there are `size`."""
    for number in range(ORIGINALS):
        write_log(home / "logs" / f"{number}.jsonl", TURNS, session=f"s{number}", lines=200 + 40 * number)
    import_logs(store := Store(home / "ctxlab.duckdb"), [home / "logs"])
    run_audits(store)
    with store.database.writing() as connection:
        for table in (*(name for name in SESSION_TABLES if name != "blocks"), "audits"):
            changes = CHANGES.get(table, "session_id || '-' || copy AS session_id")
            copies = f"range(1, {size // ORIGINALS}) AS copies(copy), {table}"
            connection.execute(f"INSERT INTO {table} SELECT {table}.* REPLACE ({changes}) FROM {copies}")
    audits = LibraryAudit(store, summaries(store, store.prices()), store.prices(), AuditOptions())
    with store.database.writing() as connection:
        ids, fingerprints = zip(*audits.fingerprints.items(), strict=True)
        connection.register("new", pyarrow.table({"id": ids, "fingerprint": fingerprints}))
        connection.execute("UPDATE audits SET fingerprint = new.fingerprint FROM new WHERE id = session_id")
    store.database.vacuum()


def processor_seconds():
    """Of the servers and the browser so far, by process."""
    seconds = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def visit(browser, address, size):
    """Returns the elapsed and the processor time until the findings, both charts and the list are drawn."""
    with Dashboard(browser, address) as app:
        app.page.set_default_timeout(180_000)
        before, start = processor_seconds(), time.perf_counter()
        app.page.goto(address)
        app.page.wait_for_function(IS_OPEN, arg=f"Audited {size:,} of {size:,} sessions.", polling=50)
        elapsed = time.perf_counter() - start
        return elapsed, sum(seconds - before.get(pid, 0) for pid, seconds in processor_seconds().items())


def main(rounds=ROUNDS):
    first, later = ({size: [] for size in SIZES} for _ in range(2))
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        homes = {size: Path(folder, str(size)) for size in SIZES}
        for size, home in homes.items():
            make_library(home, size)
        for size in SIZES * rounds:  # the sizes take turns, so that a busy moment falls on both
            with serving(homes[size]) as address:
                first[size].append(visit(browser, address, size))
                later[size].append(visit(browser, address, size))
    rows = []
    for name, times in {"First after a start": first, "Later": later}.items():
        for index, clock in enumerate(["Elapsed", "Processor"]):
            few, many = (median(each[index] for each in times[size]) for size in SIZES)
            rows.append([name, clock, f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.2f}×"])
    title = f"Medians of {counted(rounds, 'round')}"
    show(title, ["Visit", "Time", *(f"{size:,} sessions" for size in SIZES), "Ratio"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
