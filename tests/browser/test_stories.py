import re

import pytest
from playwright.sync_api import expect

from tests.browser.logs import write_log

RULE = "never book anything non-refundable"


def card(app, title):
    return app.page.locator("[class*=st-key-finding-]").filter(has_text=title)


def dollars(text):
    return float(text.strip("$").replace(",", ""))


@pytest.mark.slow
def test_fine_early_and_lost_later(app):
    app.open().fill("Search", "island").click("Open the first")
    expect(app.page.locator(".st-key-block-content mark").first).to_have_text("island", ignore_case=True)
    app.tab("Findings")
    dropped = card(app, "dropped silently")
    expect(dropped).to_contain_text(RULE)

    app.click("Show turn 39", within=dropped).see("This block is not in the window on this turn")
    expect(app.page.locator(".st-key-block-content")).to_contain_text(RULE)
    app.tab("Trace").fill("Trace", RULE).fill("Turn number", 3).see("Yes, the model saw it on turn 3")
    app.fill("Turn number", 53).see("No, the model did not see it on turn 53. It left on turn 39")

    app.tab("Findings").click("Try:", within=dropped)
    expect(app.headline).to_contain_text("later-used values")
    app.tab("Trace").see("Yes, the model would see it on turn 53")


@pytest.mark.slow
def test_why_did_this_cost_so_much(app, home):
    app.open().upload(write_log(home / "dear.jsonl", 300, session="dear", lines=150))
    expect(app.headline).to_contain_text("300 turns cost")
    logged = app.settle().figure("Cost")
    first = app.page.locator("[class*=st-key-finding-]").first
    expect(first).to_contain_text("Past the usable window")
    promised = re.search(r"\d+% cheaper", first.inner_text())[0]

    app.tab("Costliest blocks")
    expect(app.page.locator(".js-plotly-plot")).to_have_count(2)
    assert app.cells()[1][0] == "Read result"
    app.tab("Findings").click("Try:", within=first)
    expect(app.headline).to_contain_text(promised)
    assert dollars(app.figure("Cost, with re-fetching")) < dollars(logged) / 2

    report = app.click("Report").download("Download the report").decode()
    assert promised in report
    assert "Tidy the parser" not in report
    assert b"Tidy the parser" in app.switch("Include text from the log").download("Download the report")
