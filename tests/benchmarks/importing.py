"""Times `ctxlab import` beside agentsview and ccusage: python -m tests.benchmarks.importing --help"""

import argparse
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ctxlab.store import Store
from ctxlab.text import counted
from tests.benchmarks.logs import SHARED, show

PARTS = ("first", "tenfold", "large")
COPIES = 10
LARGE_LOG_BYTES = 500 * 10**6
SESSION_ID = re.compile(rb'"sessionId": ?"[^"]*"')
SAMPLE_SECONDS = 0.05
POLL_SECONDS = 0.01
OFFLINE = ["unshare", "-n" if os.geteuid() == 0 else "-rn"] if shutil.which("unshare") else []


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str = ""

    def row(self, name):
        return name, f"{self.seconds:.1f} s", f"{self.cpu_seconds:.1f} s", f"{self.peak_mb:,.0f} MB"


def measured(command, environment):
    """Memory is the peak of the resident sizes of the process and all its descendants, added up."""
    before, start, peak = os.times(), time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=errors)
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(it.memory_info().rss for it in (root, *root.children(True))))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        seconds, after = time.perf_counter() - start, os.times()
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()}")
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(seconds, cpu, peak / 1e6, output.read())


def median(runs):
    return Run(*(statistics.median(getattr(it, name) for it in runs) for name in list(vars(runs[0]))[:3]))


def ctxlab(home, *arguments):
    command = [sys.executable, "-m", "ctxlab", *map(str, arguments), "--db", str(home / "db"), "--json"]
    return measured(command, {"HOME": str(home), "PATH": os.defpath})


def agentsview(program, home, logs):
    environment = {
        "HOME": str(home),
        "PATH": os.defpath,
        "CLAUDE_PROJECTS_DIR": str(logs),
        "AGENTSVIEW_DATA_DIR": str(home / "data"),
        "AGENTSVIEW_TELEMETRY_ENABLED": "0",
        "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
        "AGENTSVIEW_NO_DAEMON": "1",
    }
    return measured([*OFFLINE, str(program), "sync"], environment)


def ccusage_seconds(program, home, logs):
    """Its report by session. It ends too soon for its memory to be sampled without slowing it."""
    node = Path(shutil.which("node")).parent
    environment = {"HOME": str(home), "PATH": f"{node}:{os.defpath}", "CLAUDE_CONFIG_DIR": str(logs.parent)}
    command = [*OFFLINE, str(program), "claude", "session", "--offline", "--json"]
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - start
    if not json.loads(done.stdout)["sessions"]:
        sys.exit(f"ccusage found no session in {logs}.")
    return seconds


def seconds_to_first_session(home, logs):
    """From starting `ctxlab import` until this process has loaded a session, with all its sized blocks."""
    path, looked_at = home / "db", None
    command = [sys.executable, "-m", "ctxlab", "import", str(logs), "--db", str(path)]
    environment, start = {"HOME": str(home), "PATH": os.defpath}, time.perf_counter()
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(POLL_SECONDS)
            if path.exists() and looked_at != (looked_at := path.stat().st_mtime_ns):
                store = Store(path)
                for (session,) in store.database.rows(
                    "SELECT id FROM sessions ORDER BY started DESC LIMIT 1"
                ):
                    store.load(session)
                    seconds = time.perf_counter() - start
                    process.send_signal(signal.SIGINT)
                    return seconds
    sys.exit("The import ended before any session could be opened.")


def first_sessions(options, folder, rows, ratios):
    logs, ours, peer = scaled(options.scaler, folder, COPIES), [], []
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory(dir=folder) as home:
            ours.append(seconds_to_first_session(Path(home), logs))
        if options.ccusage:
            with tempfile.TemporaryDirectory(dir=folder) as home:
                peer.append(ccusage_seconds(options.ccusage, Path(home), logs))
    rows.append(("The same, until a session can be opened", f"{statistics.median(ours):.2f} s", "", ""))
    if peer:
        rows.append(("The same, totalled by ccusage", f"{statistics.median(peer):.2f} s", "", ""))
        ratio = statistics.median(ours) / statistics.median(peer)
        ratios.append(("The first session, against ccusage's totals", f"{ratio:.1f}×"))
    else:
        print("ccusage was not found, so there is no comparison. Name it with --ccusage.", file=sys.stderr)


def scaled(scaler, folder, copies):
    out = folder / f"copies-{copies}"
    if not out.exists():
        subprocess.run([sys.executable, scaler, out, str(copies)], check=True)
    return out / "projects"


def one_large_log(logs, path):
    """The main logs end to end, as one session."""
    with path.open("wb") as large:
        for log in sorted(logs.rglob("*.jsonl")):
            if large.tell() < LARGE_LOG_BYTES and not log.name.startswith("agent-"):
                large.write(SESSION_ID.sub(b'"sessionId":"large"', log.read_bytes()).rstrip() + b"\n")
    return path


def imported(folder, logs):
    """A first import, the same again, and what was read."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        first, again = (ctxlab(Path(name), "import", logs) for _ in range(2))
        listing = ctxlab(Path(name), "sessions")
    turns = [it["turns"] for it in json.loads(listing.output)]
    size = sum(it.stat().st_size for it in ([logs] if logs.is_file() else logs.rglob("*.jsonl")))
    sessions = counted(len(turns), "session")
    return first, again, f"{size / 1e6:,.0f} MB, {sum(turns):,} turns, {sessions}"


def first_import(options, folder, rows, ratios):
    logs, ours, peer = scaled(options.scaler, folder, COPIES), [], []
    for _ in range(options.runs):
        ours.append(imported(folder, logs))
        if options.agentsview:
            with tempfile.TemporaryDirectory(dir=folder) as home:
                peer.append(agentsview(options.agentsview, Path(home), logs))
    first, again = (median([run[at] for run in ours]) for at in (0, 1))
    rows += [first.row(ours[0][2]), again.row("The same again, unchanged")]
    if peer:
        rows.append(median(peer).row("The same, with agentsview sync"))
        ratios.append(
            ("A first import, against agentsview's", f"{first.seconds / median(peer).seconds:.1f}×")
        )
    else:
        print(
            "agentsview was not found, so there is no comparison. Name it with --agentsview.", file=sys.stderr
        )
    ratios.append(("Unchanged logs, against their first import", f"{again.seconds / first.seconds:.2f}×"))
    return first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agentsview", default=shutil.which("agentsview"), help="default: on PATH")
    parser.add_argument("--ccusage", default=shutil.which("ccusage"), help="default: on PATH")
    parser.add_argument(
        "--scaler",
        type=Path,
        default=SHARED / "tools" / "scale_corpus.py",
        help="a script, run as `SCALER OUT COPIES`, that writes distinct copies of logs to OUT/projects",
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the logs between runs")
    options = parser.parse_args()
    if not options.scaler.is_file():
        sys.exit(f"There are no logs to import: {options.scaler} was not found. Name one with --scaler.")
    parts = options.only or PARTS
    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        if "first" in parts or "tenfold" in parts:
            first = first_import(options, folder, rows, ratios)
            first_sessions(options, folder, rows, ratios)
        if "tenfold" in parts:
            run, _, amount = imported(folder, scaled(options.scaler, folder, 10 * COPIES))
            rows.append(run.row(amount))
            ratios.append(("Ten times the logs", f"{run.seconds / first.seconds:.1f}×"))
        if "large" in parts:
            log = one_large_log(scaled(options.scaler, folder, 10 * COPIES), folder / "large.jsonl")
            run, _, amount = imported(folder, log)
            rows.append(run.row(amount))
    show(f"First imports, on {os.cpu_count()} cores", ["logs", "time", "processor time", "memory"], rows)
    show("The same times as ratios", ["", "time"], ratios)


if __name__ == "__main__":
    main()
