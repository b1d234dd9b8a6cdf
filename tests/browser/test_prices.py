import re

import pytest
from playwright.sync_api import expect

from ctxlab.model import StatedTotal, Usage
from tests.browser.driving import Dashboard, serving
from tests.prices.serving import price_server
from tests.prices.sessions import call, session_of, stored

NEW = "claude-opus-4-9"
ASSUMED = "assumed from claude-opus-4-8"


@pytest.mark.slow
def test_one_click_corrects_an_assumed_price(app, home):
    main, stated = call(NEW, Usage(100_000)), (StatedTotal("", None, 0.75),)
    stored(session_of(main, helper=[call("home-made", Usage(9))], stated=stated), path=home / "ctxlab.duckdb")
    for page, headline in {"": "1 session", "what-if": "log|cost", "replay": "2 turns in"}.items():
        expect(app.open(page, session="s").headline).to_contain_text(re.compile(headline))
        app.see(ASSUMED)
        app.see("at least $0.50")
    app.see("The agent's own total is $0.75.")
    app.click("Correct")
    expect(app.page.get_by_label("Input", exact=True)).to_have_attribute("placeholder", "5")
    for label, figure in {"Input": "8", "Output": "40", "Window, tokens": "400000"}.items():
        app.page.get_by_label(label, exact=True).fill(figure)
    assert app.click("Save").figure("Cost") == "at least $0.80"
    app.see("25% of the 400k limit")
    expect(app.page.get_by_text(ASSUMED)).to_have_count(0)


@pytest.mark.slow
def test_the_button_refreshes_prices_and_a_failure_changes_nothing(browser, tmp_path):
    stored(session_of(call(NEW, Usage(100_000))), path=tmp_path / "ctxlab.duckdb")
    with (
        price_server() as source,
        serving(tmp_path, CTXLAB_PRICES_URL=source.url) as address,
        Dashboard(browser, address) as app,
    ):
        app.open("replay", session="s").click("Prices").page.get_by_text("Price table").click()
        expect(app.page.get_by_label("Refresh from")).to_have_value(source.url)
        assert source.asked == []
        source.status = 500
        app.click("Refresh prices").see("HTTP 500")
        assert app.figure("Cost") == "$0.50"
        source.status = 200
        app.click("Refresh prices").see("cost $0.70")
        expect(app.page.get_by_text(ASSUMED)).to_have_count(0)
