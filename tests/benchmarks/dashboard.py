"""Times the dashboard in Chromium: `python -m tests.benchmarks.dashboard`."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from playwright.sync_api import expect

from ctxlab.importer import import_logs
from ctxlab.store import Store
from tests.benchmarks.logs import SHARED, show
from tests.browser.driving import Dashboard, chromium, free_port, listening, serving
from tests.browser.logs import write_log

REAL_LOG = SHARED / "corpus" / "claude-code" / "git-sync"
ROUNDS, CHANGES, STEPS = 5, 9, 40
PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));"
SCRUB = f"""async () => {{
    const start = performance.now(), before = document.querySelector(".ctx-cursor").style.left;
    document.body.dispatchEvent(new KeyboardEvent("keydown", {{ key: "ArrowRight", bubbles: true }}));
    {PAINTED}
    if (document.querySelector(".ctx-cursor").style.left === before) throw new Error("no movement");
    return performance.now() - start;
}}"""
WATCH_REDRAW = f"""() => {{
    const drawn = () => document.querySelector(".js-plotly-plot")?._fullData
        ?.reduce((sum, trace) => (trace.y ?? []).reduce((a, b) => a + b, sum), 0);
    const before = drawn();
    window.redrawn = new Promise((done) => addEventListener("keydown", async (event) => {{
        while (!drawn() || drawn() === before) {{ {PAINTED} }}
        {PAINTED}
        done(performance.now() - event.timeStamp);
    }}, {{ once: true, capture: true }}));
}}"""


def change_ms(app):
    """From a key press on the slider until the new chart is painted. No value comes twice."""
    times = []
    for _ in range(CHANGES + 1):
        slider = app.settle().page.get_by_role("slider", name="Threshold")
        slider.focus()
        app.page.evaluate(WATCH_REDRAW)
        slider.press("ArrowLeft")
        times.append(app.page.evaluate("window.redrawn"))
    return median(times[1:])


def bare_ms(browser, home):
    port = free_port()
    flags = [f"--server.port={port}", "--server.address=127.0.0.1", "--server.headless=true"]
    script = str(Path(__file__).with_name("bare_fragment.py"))
    command = [sys.executable, "-m", "streamlit", "run", script, *flags, "--browser.gatherUsageStats=false"]
    with listening(command, port, home) as address, Dashboard(browser, address, height=900) as app:
        expect(app.open().page.locator(".js-plotly-plot")).to_be_visible()
        return change_ms(app)


def feel(browser, home, log):
    store = Store(home / "ctxlab.duckdb")
    session = import_logs(store, [log]).session_ids[0]
    with serving(home) as address, Dashboard(browser, address, height=900) as app:
        app.open("replay", session=session, turn=200, view="Window")
        expect(app.page.locator(".ctx-cursor")).to_be_visible()
        steps = [app.page.evaluate(SCRUB) for _ in range(STEPS)]
        app.open("what-if", session=session, policy='{"compaction":{"threshold":300000}}')
        return len(store.load(session).main.turns), median(steps), max(steps), change_ms(app)


def main():
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:

        def home():
            return Path(tempfile.mkdtemp(dir=folder))

        logs = {"generated": write_log(home() / "long.jsonl", 5000, lines=8)}
        if REAL_LOG.is_dir():
            logs = {"git-sync": REAL_LOG} | logs
        # The yardstick varies by a third from one server to the next, so all take turns.
        bares, rounds, rows = [], [], []
        for _ in range(ROUNDS):
            bares.append(bare_ms(browser, home()))
            rounds.append({name: feel(browser, home(), log) for name, log in logs.items()})
        bare = median(bares)
        for name in logs:
            turns, step, slowest, change = map(median, zip(*(each[name] for each in rounds), strict=True))
            rows.append([name, f"{turns:,}", *map(_ms, (step, slowest, change)), f"{change / bare:.2f}×"])
        columns = [
            "Log",
            "Turns",
            "Scrub step",
            "Slowest step",
            "What-if change",
            "Against the bare fragment",
        ]
        show(f"Medians, beside a bare fragment that takes {_ms(bare)}", columns, rows)


def _ms(milliseconds):
    return f"{milliseconds:,.0f} ms"


if __name__ == "__main__":
    main()
