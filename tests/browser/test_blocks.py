"""Tells what a block is without opening it: in the treemap, the largest jumps and Changes."""

import pytest
from playwright.sync_api import expect

from ctxlab.formats.native import write_native
from ctxlab.importer import import_logs
from ctxlab.store import Store
from tests.browser.driving import Dashboard, RestartableServer, eventually
from tests.ui.scripted import scripted_session


@pytest.fixture
def server(browser, home):
    (home / "scripted.jsonl").write_bytes(b"".join(write_native(scripted_session())))
    import_logs(Store(home / "ctxlab.duckdb"), [home / "scripted.jsonl"])
    with RestartableServer(home) as running:
        yield running


def tile(app, name):
    return app.page.locator(".ctx-tiles span").get_by_text(name, exact=True).first


@pytest.mark.slow
def test_tiles_jumps_and_changes_name_the_file_or_command(browser, server):
    with Dashboard(browser, server.address) as app:
        content = app.page.locator(".st-key-block-content")
        app.open("replay", session="scripted", turn=15, view="Window")
        for name in ("cat", "pytest -q", "src/parser.py", "src/<b>lexer.py"):
            expect(tile(app, name)).to_be_visible()
        expect(tile(app, "exec")).to_have_count(0)
        tile(app, "src/<b>lexer.py").click(force=True)  # the click passes through the label, to its tile
        expect(content).to_have_text("Output 13.")

        app.page.get_by_role("radio", name="File", exact=True).click()
        eventually(lambda: app.query.get("group") == "File")
        server.restart(app)
        for name in ("parser.py", "No single file"):
            expect(tile(app, name)).to_be_visible()

        assert next(trace["x"] for trace in app.traces() if trace["name"] == "Largest jumps") == [8, 15, 2]
        expect(app.page.locator(".st-key-jumps")).to_contain_text("pytest -q")
        app.click("on turn 8").see("From turn 7 to turn 8")
        expect(content).to_have_text("Output 6.")

        # The call entered first, and its result is larger.
        app.fill("Turn number", 14)
        expect(content).to_have_text("Output 12.")
        assert app.foreign == app.crashes == []
