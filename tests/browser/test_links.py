"""Links land on their text, highlighted and in view, in a window too low to show it without scrolling."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Dashboard, RestartableServer, eventually
from tests.browser.logs import module
from tests.formats.claude_logs import Log, agent, use

LINE = 'raise Refusal("the ledger is <b>closed</b>")'
ANSWERS = {"ada": "Ada counted the otters.", "bo": "Bo weighed the herons."}
CAP = json.dumps({"cap_tool_output": {"tokens": 1000}})


def write_logs(folder):
    """Two sub-agents, a long read whose last lines are used in an edit, a compaction and a last answer."""
    log = Log("ledger")
    log.user("Reopen the ledger.")
    log.reply(9000, "Planning.")
    log.user("Go on.")
    log.reply(9100, *(use(name, "Task", description=f"Ask {name}", prompt=name) for name in ANSWERS))
    for minute, (name, answer) in enumerate(ANSWERS.items()):
        helper = agent(name, "ledger", minute)
        helper.user(name)
        helper.reply(500 + len(name), f"Only {name} saw the\nkingfisher.", use(f"{name}-read"))
        helper.result(f"{name}-read", "feathers")
        helper.reply(600 + len(name), answer)
        helper.save(folder / "ledger" / "subagents" / f"agent-{name}.jsonl")
        log.result(name, answer, toolUseResult={"agentId": name})
    log.reply(9300, use("read", file_path="ledger.py"))
    log.result("read", f"{module(1, 400)}\n{LINE}\n{module(2, 100)}")
    log.reply(17_000, use("edit", "Edit", file_path="ledger.py", old_string=f"{module(2, 12)}\n{LINE}"))
    log.result("edit", "ok")
    log.reply(17_400, "Edited.")
    log.compact("The ledger was edited.")
    log.reply(9200, "Filler.\n" * 80 + "It’s open\nagain at last.")
    log.save(folder / "ledger.jsonl")
    return folder


def pane(app):
    return app.page.locator(".st-key-block-content")


def lands_on(app, text):
    mark = pane(app).locator("mark").first
    expect(mark).to_have_text(text)
    uncovered = """mark => {
        const { left, top } = mark.getClientRects()[0];
        return document.elementFromPoint(left + 2, top + 4) === mark;
    }"""
    eventually(lambda: mark.evaluate(uncovered))


def shows_the_miss(app):
    excerpts = app.main.get_by_test_id("stColumn").locator("mark")
    expect(excerpts).to_have_text([LINE] * 3)
    eventually(lambda: [LINE] in [row[:1] for row in app.cells()])


def shows_what_went_in(app):
    expect(app.page.get_by_role("radio", name="What went in")).to_be_checked()


def shows_the_evidence(app):
    expect(app.page.locator("[class*=st-key-finding-]").get_by_test_id("stDataFrame")).to_have_count(1)


def follow_search_hits(app):
    app.fill("Search", "it's OPEN again").see("Found in 1 block of 1 session")
    expect(app.page.locator("[class*=st-key-hit-] mark")).to_have_text("It’s open again")
    app.click("Go to").see("The model wrote this on turn 6")
    lands_on(app, "It’s open again")
    app.tab("Trace").see("The model wrote that text on turn 6")

    app.click("Sessions", "link").fill("Search", "saw the kingfisher").see("Found in 2 blocks of 1 session")
    app.click("Go to", within=app.page.locator("[class*=st-key-hit-]").filter(has_text="Only ada"))
    lands_on(app, "saw the kingfisher")
    app.tab("Trace").fill("Trace", "bo saw the kingfisher").see("another thread has it")
    lands_on(app.click_row(0), "bo saw the kingfisher")


def follow_a_sub_agent_to_its_launch(app):
    expect(pane(app.tab("Sub-agents"))).to_have_text(ANSWERS["bo"])
    expect(app.choose("Thread", "Main thread").headline).to_contain_text("in 3 threads")
    expect(app.page.get_by_label("Turn number")).to_have_value("2")
    expect(pane(app.click_row(0))).to_have_text(ANSWERS["ada"])
    app.click_row(1).click("Replay this sub-agent").see("The page now replays this sub-agent")
    expect(app.headline).to_contain_text("2 turns cost")
    expect(pane(app)).to_have_text(ANSWERS["bo"])
    expect(pane(app.click("Launched on turn 2"))).to_contain_text("Ask bo")


def look_without_choosing(app):
    """A table opens a row by itself, and that must not count as a click."""
    before = app.query
    app.tab("Start-up").tab(before["view"])
    eventually(lambda: app.query == before)


def follow_a_finding(app):
    app.tab("Findings").main.get_by_text("Evidence", exact=True).first.click()
    shows_the_evidence(app)
    app.settle().click("Show turn 4")
    expect(pane(app)).to_contain_text(LINE)
    expect(pane(app)).to_be_in_viewport()


def choose_a_sub_view(app):
    app.tab("Compactions").click("What went in", "radio").click("What was read again", "radio")
    eventually(lambda: app.query.get("part") == "What was read again")
    shows_what_went_in(app.back())


def follow_a_miss(app):
    app.click("What-if", "link").tab("Lost evidence").click_row(1)
    app.page.keyboard.press("Control+ArrowDown")  # the last row, which is out of view
    shows_the_miss(app)
    app.settle().click("Used on turn 4").see("The model wrote this on turn 4")
    lands_on(app, LINE)
    shows_the_miss(app.back())
    lands_on(app.click("Removed on turn 4"), LINE)
    app.tab("Lost evidence").click("Came in on turn 4").see("Shown as logged")
    lands_on(app, LINE)


@pytest.mark.slow
def test_links_land_on_their_text_and_every_choice_outlasts_a_reload_and_a_restart(browser, home):
    with (
        RestartableServer(home, write_logs(home / "logs")) as server,
        Dashboard(browser, server.address, height=720) as app,
    ):
        follow_search_hits(app.open(policy=CAP))
        lands_on(app.reload(), "bo saw the kingfisher")
        follow_a_sub_agent_to_its_launch(app)
        look_without_choosing(app)
        follow_a_finding(app)
        choose_a_sub_view(app)
        follow_a_miss(app)

        server.restart(app)
        lands_on(app, LINE)
        shows_the_miss(app.tab("Lost evidence"))
        shows_what_went_in(app.click("Replay", "link"))
        shows_the_evidence(app.tab("Findings"))
        expect(pane(app.tab("Sub-agents"))).to_have_text(ANSWERS["bo"])
        app.click("Sessions", "link").see("Found in 2 blocks of 1 session")
    assert app.foreign == app.crashes == []
