"""From a folder of logs to the top finding and its fix, then through the proxy's two arms to a comparison."""

import shlex

from playwright.sync_api import expect

from ctxlab.importer import import_logs
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store import Store
from tests.browser.driving import eventually
from tests.compare.logs import read_ledgers, two_arms
from tests.live.server import Server
from tests.proxy.agent import policy_of, proxy_to, read_next

SESSION_ROW = 34
LONG_LEDGER = 2000


def share(text):
    return float(text.replace("−", "-").removesuffix("%")) / 100


def test_a_finding_is_fixed_and_the_fix_is_measured(app, home, tmp_path):
    with Server(answer=read_next) as server:
        with proxy_to(server.url, tmp_path) as url:
            read_ledgers(server, url, (12, 13), LONG_LEDGER)
        folder = ProxyFiles(tmp_path / "ctxlab.duckdb").recordings
        app.open().fill("Import a file or folder on this machine", folder)
        top = app.main.locator("[class*=st-key-top-finding]").first
        expect(top).to_contain_text("Oversized tool output")
        expect(top).to_contain_text("in 2 sessions")

        app.click("Try:", within=top).tab("Run it")
        command = shlex.split(app.main.locator("code", has_text="ctxlab run").inner_text())
        assert set(command[2:-2:2]) == {"--set"}
        app.click("Compare", "link")
        expect(app.headline).to_contain_text("nothing to compare yet")
        with two_arms(server, home, policy_of(*command[3:-2:2])) as url:
            read_ledgers(server, url, range(12), LONG_LEDGER)

    import_logs(Store(database := home / "ctxlab.duckdb"), [ProxyFiles(database).recordings])
    eventually(lambda: app.settle().main.get_by_text("6 sessions, $").count() == 2)  # without a reload
    expect(app.headline).to_contain_text("lower than the baseline's")
    app.see("Randomised: each session's arm was drawn")
    measured, predicted = share(app.figure("Measured change")), share(app.figure("Predicted change"))
    assert measured < -0.3
    assert abs(measured - predicted) < 0.1

    app.choose("Baseline", "policy")
    expect(app.reload().headline).to_contain_text("higher than the baseline's")

    app.click("Sessions", "link").click_row(0, table=-1, row_height=SESSION_ROW, x=17).click("Label")
    app.page.get_by_label("One key=value a line").fill("arm=mine")
    app.click("Label 1 session").click("Compare", "link")
    eventually(lambda: "mine" in [row[0] for row in app.settle().cells(1)])
    app.see("Not randomised")
