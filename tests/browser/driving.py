"""Starts the real dashboard on loopback, and drives it in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from urllib.parse import parse_qs, urlencode

from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect, sync_playwright

# The first has no windows or toolbars to draw, and so is the quickest.
BROWSERS = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "msedge",
)
BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    # Nothing leaves loopback. Playwright's own interception would also turn off the browser's cache.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # An emulated graphics card takes a fifth of the tests' time.
    "--disable-gpu",
    "--disable-software-rasterizer",
]
PATIENCE_MS = 40_000
PRIVATE = ("ANTHROPIC_", "CTXLAB_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "PI_")
expect.set_options(timeout=PATIENCE_MS)

# A page looks at rest until the server begins the rerun that it asked for, which on a busy machine is late.
TRACK_REQUESTS = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (message) {
    window.unansweredSince = Date.now();
    this.addEventListener("message", () => (window.unansweredSince = 0), { once: true });
    send.call(this, message);
};
"""
WAIT_FOR_REST = """async () => {
    const app = document.querySelector("[data-testid=stApp]");
    for (let quiet = 0; quiet < 8; ) {
        await new Promise((done) => setTimeout(done, 40));
        const isBusy =
            app.dataset.testScriptState !== "notRunning" ||
            Date.now() - window.unansweredSince < 5000 ||
            document.querySelector("[data-testid=stSkeleton], [data-stale=true]");
        quiet = isBusy ? 0 : quiet + 1;
    }
}"""


def browser_path():
    return next(filter(None, map(shutil.which, BROWSERS)), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path(), args=BROWSER_FLAGS)


def private_environment(home):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(PRIVATE)}
    return kept | {"HOME": str(home), "USERPROFILE": str(home), "CTXLAB_DB": str(home / "ctxlab.duckdb")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def listening(command, port, home, **variables):
    """Runs a server until the block ends, and gives its address."""
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=home, env=private_environment(home) | variables, stdout=log, stderr=log
        )
    try:
        while not _answers(port):
            assert server.poll() is None, (home / "server.log").read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def serving(home, *arguments, program=(sys.executable, "-m", "ctxlab"), port=None, **variables):
    port = port or free_port()
    command = [*program, "serve", *map(str, arguments), "--no-browser", "--port", str(port)]
    return listening(command, port, home, **variables)


class RestartableServer(ExitStack):
    """The dashboard's server, which can be killed and started again on the same address and store."""

    def __init__(self, home, *arguments, **variables):
        super().__init__()
        self._serving = partial(serving, home, *arguments, port=free_port(), **variables)

    def __enter__(self):
        self.address = self.enter_context(self._serving())
        return self

    def restart(self, *tabs):
        """Restarts the server, and reopens each tab at the address that it had."""
        urls = [tab.page.evaluate("location.href") for tab in tabs]
        for tab in tabs:
            tab.page.goto("about:blank")  # or it would reconnect, and send its widgets' state again
        self.close()
        self.enter_context(self._serving())
        for tab, url in zip(tabs, urls, strict=True):
            tab.visit(url)


def eventually(check):
    """Calls `check` until it gives a true value without failing an assertion, and returns that value."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while True:
        try:
            value = check()
            assert value, f"still {value!r}"
            return value
        except (AssertionError, PlaywrightTimeout):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Dashboard:
    """One browser tab. It notes every request to an address other than the app's."""

    def __init__(self, browser, address, width=1280, height=1400, scheme="light", **context):
        self.address, self.foreign, self.crashes = address, [], []
        self.page = browser.new_page(
            viewport={"width": width, "height": height}, color_scheme=scheme, **context
        )
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.add_init_script(TRACK_REQUESTS)
        self.page.on("request", self._note_if_foreign)
        self.page.on("pageerror", lambda error: self.crashes.append(str(error)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()

    def _note_if_foreign(self, request):
        if not request.url.startswith((f"{self.address}/", "blob:", "data:")):
            self.foreign.append(request.url)

    def open(self, path="", **query):
        return self.visit(f"{self.address}/{path}?{urlencode(query)}")

    def visit(self, url):
        self.page.goto(url)
        return self._loaded()

    def reload(self):
        self.page.reload()
        return self._loaded()

    def back(self):
        self.page.go_back()
        return self._loaded()

    def _loaded(self):
        expect(self.headline).to_be_visible()
        return self.settle()

    def settle(self):
        """Waits until the script has been at rest for a moment."""
        self.page.evaluate(WAIT_FOR_REST)
        expect(self.page.get_by_test_id("stException")).to_have_count(0)
        expect(self.page.get_by_text("hit a fault in ctxlab")).to_have_count(0)
        return self

    @property
    def headline(self):
        return self.main.locator("h3").first

    @property
    def main(self):
        return self.page.get_by_test_id("stMain")

    @property
    def query(self):
        # Asked of the page: `page.url` is only as new as the last event that Playwright has handled.
        search = self.page.evaluate("location.search.slice(1)")
        return {name: values[0] for name, values in parse_qs(search).items()}

    def see(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def click(self, name, role="button", within=None):
        (within or self.page).get_by_role(role, name=name).filter(visible=True).first.click()
        return self.settle()

    def tab(self, name):
        self.page.get_by_role("tab", name=name, exact=True).click()
        return self.settle()

    def switch(self, label):
        self.page.locator("label").get_by_text(label, exact=True).click()
        return self.settle()

    def fill(self, label, text):
        box = self.page.get_by_label(label, exact=True).and_(self.page.locator("input"))
        box.fill(str(text))
        box.press("Enter")
        return self.settle()

    def choose(self, label, option):
        box = self.page.get_by_role("combobox", name=label)
        wanted = self.page.get_by_role("option", name=option).first

        def open_list():
            # The list closes if the page moves under it, as it does while a section unfolds.
            box.blur()
            box.click()
            box.fill(option)
            wanted.click(timeout=PATIENCE_MS / 8)
            return True

        eventually(open_list)
        return self.settle()

    def slide(self, label, key):
        self.page.get_by_role("slider", name=label).press(key)
        return self.settle()

    def upload(self, path):
        self.page.locator("input[type=file]").first.set_input_files(path)

    def click_row(self, row, table=0, row_height=30, x=200):
        """Tables are drawn on a canvas."""
        grid = self.main.get_by_test_id("stDataFrame").filter(visible=True).nth(table)
        grid.click(position={"x": x, "y": 35 + row_height * (row + 0.5)})
        return self.settle()

    def cells(self, table=0):
        """The rows in view, as the table gives them to a screen reader."""
        grid = self.main.get_by_test_id("stDataFrame").filter(visible=True).nth(table)
        expect(grid.locator("tbody tr").first).to_be_attached()
        return [row.locator("td").all_text_contents() for row in grid.locator("tbody tr").all()]

    def figure(self, label):
        metric = self.page.get_by_test_id("stMetric").filter(has=self.page.get_by_text(label, exact=True))
        return metric.first.get_by_test_id("stMetricValue").inner_text()

    def traces(self, chart=0):
        plot = self.page.locator(".js-plotly-plot").nth(chart)
        return plot.evaluate("plot => plot.data.map(({ name, x, y, yaxis }) => ({ name, x, y, yaxis }))")

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).filter(visible=True).first.click()
        return download.value.path().read_bytes()
