"""A session that the proxy records, from its first call to the command for the next run."""

import pytest
from playwright.sync_api import expect

from ctxlab.importer import import_logs
from ctxlab.proxy_files import ProxyFiles
from ctxlab.store import Store
from tests.browser.driving import eventually
from tests.proxy import ledgers


@pytest.mark.slow
def test_a_recording_appears_grows_and_shows_what_the_policy_did(app, home):
    database, calls = home / "ctxlab.duckdb", ledgers.steps(home)
    app.open()
    app.see("scripted samples")
    next(calls)
    import_logs(Store(database), [ProxyFiles(database).recordings])
    expect(app.headline).to_contain_text("1 session: 1 turn")
    eventually(lambda: "Check the fees" in app.settle().cells()[0])

    app.click("Open the first")
    app.see("Recorded by the proxy from Claude Code, under a policy")
    app.see("Labels: quay=east")
    app.switch("Follow")
    list(calls)
    expect(app.headline).to_contain_text("9 turns")
    app.switch("Follow").tab("Policy edits")
    app.see("The policy edited 6 blocks")
    app.see("■ Policy edit")
    assert [row[0] for row in app.cells()] == ["5", "6", "7"]
    eventually(lambda: app.click_row(2).query.get("miss", "").startswith("7-"))
    app.reload()
    app.see("From turn 3, the model got")
    expect(app.main.locator("mark")).to_have_text(ledgers.INVOICE)

    app.open("what-if", session=app.query["session"], policy="recommended", view="Run it")
    app.see("ctxlab run --policy recommended -- claude")
    app.see("Through the proxy, simulated")
    app.click("Open the proxy's version of the policy")
    eventually(lambda: '"recall"' in app.query["policy"])
    expect(app.page.get_by_role("textbox", name="Folder")).to_be_visible()
