"""What the user chose survives a reload, Back, a restart and other pages. A bad link says so."""

import tomllib

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Dashboard, RestartableServer, eventually
from tests.browser.logs import claude_code_lines, write_log

COST_HEADING = {"x": 585, "y": 17}


@pytest.fixture(scope="module")
def server(browser, home):
    logs = [
        write_log(home / f"{name}.jsonl", turns, session=name, request=f"Tidy {name}.", lines=150)
        for name, turns in (("brief", 2), ("growing", 4), ("long", 60), ("middling", 25))
    ]
    with RestartableServer(home, *logs) as started:
        yield started


@pytest.fixture(scope="module")
def address(server):
    return server.address


def go(app, page):
    return app.click(page, role="link")


def has(app, **query):
    eventually(lambda: query.items() <= app.query.items())


@pytest.mark.slow
def test_sort_filters_tabs_and_sections_are_kept(app, server):
    app.open(session="brief", agent="claude-code").see("Filters (1)")
    app.main.get_by_test_id("stDataFrame").click(position=COST_HEADING)
    has(app, sort="-Cost")
    app.settle().main.get_by_test_id("stDataFrame").hover()
    expect(app.page.get_by_role("button", name="Fullscreen")).to_have_count(0)  # it would cover Prices
    app.settle().main.get_by_test_id("stDataFrame").click(position=COST_HEADING)
    has(app, sort="Cost")
    app.back()
    has(app, sort="-Cost")
    app.tab("By tool").click("Tokens", role="radio").click("Open the first")
    expect(app.headline).to_contain_text("60 turns cost")

    go(app.tab("Changes").switch("Follow"), "What-if").tab("Cost")
    has(app, view="Cost")
    server.restart(app)
    go(app, "Replay")
    expect(app.page.get_by_role("tab", name="Changes")).to_have_attribute("aria-selected", "true")
    expect(app.page.get_by_label("Follow", exact=True)).to_be_checked()
    go(app, "Sessions").reload().see("Filters (1)")
    expect(app.page.get_by_role("radio", name="Tokens")).to_be_checked()
    expect(app.page.get_by_role("tab", name="By tool")).to_have_attribute("aria-selected", "true")
    eventually(lambda: [row[0] for row in app.cells()][:2] == ["Tidy long.", "Tidy middling."])


def test_the_top_finding_leads_to_its_worst_session_and_back(app):
    app.open(project="/home/dev/parser").see("Audited 4 of 4 sessions")
    top = app.page.locator("[class*=st-key-top-finding-]").first
    expect(top).to_contain_text("Past the usable window")
    worth = top.locator("[class*=st-key-worst-]").first.get_by_role("button").locator("p").inner_text()
    app.click(worth, within=top)
    expect(app.page.locator(".st-key-finding-context-rot")).to_contain_text(worth)
    has(app, session="long", view="Findings")
    go(app, "Sessions").see("Filters (1)")


@pytest.mark.slow
def test_what_if_names_what_it_ignored_and_saves_what_it_shows(app):
    app.open("what-if", session="gone", policy='{"budget":{"to', view="Nowhere", row="x")
    for notice in ("no session gone here", 'policy={"budget":{"to is damaged', "view=Nowhere", "row=x"):
        app.see(notice)
    expect(app.headline).to_contain_text("cheaper")
    has(app, session="long")
    app.click("Dismiss")
    expect(app.page.get_by_text("no session gone here")).to_have_count(0)

    logged = go(app, "Replay").figure("Cost")
    report = app.click("Report").download("Download the report").decode()
    assert f"<b>{logged}</b>" in report
    assert "Simulated, under" not in report

    app.open("what-if", policy='{"budget":{"total":60000}}', view="Policy file")
    sidebar = app.page.get_by_test_id("stSidebar")
    for cap in ("System", "Tools", "Memory", "Retrieved", "History", "Tool output"):
        expect(sidebar.get_by_role("textbox", name=cap, exact=True)).to_be_visible()
    expect(sidebar.get_by_text("uses ")).to_have_count(7)
    sidebar.get_by_text("More settings").click()
    app.fill("Conversation", "40k").see("More settings (1 set)")
    app.reload().see("of 40k")

    box = app.page.get_by_role("textbox", name="Policy file")
    box.fill("[cap_tool_output]\ntokens = 777\n")
    assert tomllib.loads(app.download("Download policy.toml").decode())["cap_tool_output"]["tokens"] == 777
    report = go(app.settle(), "Replay").click("Report").download("Download the report").decode()
    assert "Simulated, under a custom policy (cap" in report


@pytest.mark.slow
def test_follow_leaves_a_dialog_open_and_a_deleted_session_deleted(app, browser, home):
    def grow(turns):
        lines = claude_code_lines(turns, session="growing", request="Tidy growing.", lines=150)
        (home / "growing.jsonl").write_text("".join(lines))

    app.open("replay", session="growing", follow=1).click("Prices")
    app.page.get_by_label("Input", exact=True).fill("12")
    with Dashboard(browser, app.address) as other:
        other.open("replay", session="growing", follow=1)
        for turns in (5, 6):  # by the second, the first tab has had its turn to poll too
            grow(turns)
            expect(other.headline).to_contain_text(f"{turns} turns cost")
        expect(app.page.get_by_label("Input", exact=True)).to_have_value("12")
        app.page.get_by_role("dialog").get_by_role("button", name="Close").click()
        expect(app.headline).to_contain_text("6 turns cost")

        other.open(search="Tidy growing").click_row(0, row_height=34, x=17)
        other.click("Delete").click("Delete 1 session")
        grow(7)
        app.see("There is no session growing here")
        expect(other.open().headline).to_contain_text("3 sessions")
