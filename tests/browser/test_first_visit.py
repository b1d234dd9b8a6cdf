import tomllib

import pytest
from playwright.sync_api import expect

from tests.browser.logs import write_log


def peak(app, axis):
    stacks = [
        it["y"]
        for it in app.traces()
        if it["yaxis"] == axis and len(it["y"]) == 60 and it["name"] != "Events"
    ]
    return max(map(sum, zip(*stacks, strict=True)))


def test_from_an_upload_to_a_lower_threshold(app, home):
    app.open()
    expect(app.headline).to_contain_text("5 scripted samples")

    app.upload(write_log(home / "tidy.jsonl", 60))
    expect(app.headline).to_contain_text("60 turns cost")
    assert app.settle().figure("Peak window") == "107k"

    app.tab("Window").fill("Turn number", 12)
    app.see("Window: 27k tokens")
    app.choose("Block", "Read result: src/module_7.py")
    expect(app.page.locator(".st-key-block-content")).to_contain_text("def step_7_99(rows)")
    assert app.query["turn"] == "12"

    app.click("What-if", "link")
    assert app.query["turn"] == "12"
    assert app.figure("Peak window") == "59k"
    cost, before = app.figure("Cost, with re-fetching"), peak(app, "y2")
    app.slide("Threshold", "ArrowLeft").slide("Threshold", "ArrowLeft")
    expect(app.headline).to_contain_text("peak 39k instead of 107k")
    assert app.figure("Cost, with re-fetching") != cost
    assert peak(app, "y2") <= 40_000 < before
    assert peak(app, "y") == 9000 + 59 * 1660

    policy = tomllib.loads(app.tab("Policy file").download("Download policy.toml").decode())
    assert policy["compaction"]["threshold"] == 40_000


def test_a_reload_keeps_session_turn_tab_and_policy(app):
    app.open("what-if", session="sample-support").choose("Preset", "shares-32k").tab("Cost")
    app.fill("Turn number", 7)
    verdict = app.headline.inner_text()
    app.page.reload()
    expect(app.headline).to_have_text(verdict)
    expect(app.page.get_by_label("Turn number")).to_have_value("7")
    expect(app.page.get_by_role("tab", name="Cost")).to_have_attribute("aria-selected", "true")
    assert app.query == {"session": "sample-support", "turn": "7", "view": "Cost", "policy": "shares-32k"}


@pytest.mark.slow
def test_a_policy_can_be_uploaded_and_a_wrong_one_names_its_fault(app, home):
    app.open("what-if", session="sample-coding", view="Policy file")
    (home / "wrong.toml").write_text("[compaction]\ntreshold = 30_000\n")
    app.upload(home / "wrong.toml")
    app.see("Did you mean compaction.threshold?")
    (home / "right.toml").write_text("[compaction]\r\nthreshold = '30k'\r\n", encoding="utf-8-sig")
    app.upload(home / "right.toml")
    expect(app.headline).to_contain_text("peak 30k instead of 133k")


@pytest.mark.slow
def test_the_scrubber_moves_while_dragging_and_reports_on_release(app):
    app.open("replay", session="sample-coding", turn=5, view="Changes")
    number, box = app.page.get_by_label("Turn number"), app.page.locator(".nsewdrag").first.bounding_box()
    app.page.mouse.move(box["x"] + 10, box["y"] + 20)
    app.page.mouse.down()
    app.page.mouse.move(box["x"] + box["width"] * 85.5 / 128, box["y"] + 20, steps=5)
    expect(number).to_have_value("86")
    app.see("Window: 133k tokens")
    assert app.settle().query["turn"] == "5"
    app.page.mouse.up()
    app.see("From turn 85 to turn 86")

    app.page.keyboard.press("ArrowRight")
    app.see("From turn 86 to turn 87")
    assert any("The agent compacted" in row for row in app.settle().cells())
    app.page.get_by_role("button", name="Play", exact=True).click()
    expect(number).to_have_value("128")
    app.see("From turn 127 to turn 128")


def test_back_returns_to_the_last_page_in_one_press(app):
    app.open().click("Open the first").click("What-if", "link")
    app.page.go_back()
    expect(app.headline).to_contain_text("The window peaked")
    app.settle().page.go_back()
    expect(app.page.get_by_role("button", name="Open the first")).to_be_visible()


@pytest.mark.slow
def test_the_foot_of_each_page_leads_through_the_four_steps(app):
    app.page.set_viewport_size({"width": 1280, "height": 720})
    steps = app.open("replay", session="sample-coding").page.locator(".st-key-steps")
    expect(app.click("What-if", within=steps).headline).to_contain_text("cheaper")
    assert app.main.evaluate("main => main.scrollTop") == 0
    app.click("Run it", within=steps).see("ctxlab run")
    assert app.query["session"] == "sample-coding"
    expect(steps.get_by_role("button", name="Run it")).to_be_disabled()
    app.click("Compare", within=steps).see("ctxlab import old-logs")
    assert app.main.evaluate("main => main.scrollTop") == 0
    expect(app.page.get_by_test_id("stSidebar")).to_be_hidden()
    app.click("Tune", within=steps).see("See under the chart above")
    expect(steps.get_by_role("button", name="Run it")).to_have_count(0)  # it has What-if's policy
