import json

from playwright.sync_api import expect

from tests.browser.driving import Dashboard, serving
from tests.browser.logs import write_log


def test_from_choosing_sessions_to_a_downloaded_export(browser, home):
    names = ("alpha", "beta", "gamma")
    logs = [
        write_log(home / f"{name}.jsonl", 70, session=name, request=f"Tidy {name}.", lines=150)
        for name in names
    ]
    with serving(home, *logs) as address, Dashboard(browser, address) as app:
        app.open("tune", trials=20, misses=0.2)
        app.choose("Sessions", "Tidy alpha").page.keyboard.press("Escape")
        app.choose("Sessions", "Tidy gamma").page.keyboard.press("Escape")
        app.choose("Run it with", "Claude Code")
        expect(app.main.locator("code").filter(has_text="AUTO_COMPACT")).to_be_visible()
        app.settle().see("the same 2 sessions")
        assert app.query["sessions"] == "alpha,gamma"

        window = int(json.loads(app.download("Download"))["env"]["CLAUDE_CODE_AUTO_COMPACT_WINDOW"])
        assert 100_000 <= window <= 200_000
        drawn = {it["name"] for it in app.traces() if it["x"]}
        assert {"Frontier", "Presets", "Recency", "Random", "Hindsight", "Tuned"} <= drawn

        star = app.page.locator(".scatterlayer .trace").last.locator(".point").bounding_box()
        app.page.mouse.click(star["x"] + star["width"] / 2, star["y"] + star["height"] / 2, delay=100)
        app.see("Over 2 sessions, against the agent's defaults")
        app.settle().page.get_by_role("dialog").get_by_test_id("stDataFrame").click(
            position={"x": 99, "y": 50}
        )
        expect(app.headline).to_contain_text("later-used values")
        assert json.loads(app.settle().query["policy"])["compaction"]["threshold"] == window
        assert app.query["session"] in ("alpha", "gamma")
        assert (app.foreign, app.crashes) == ([], [])


def test_a_sweep_draws_its_maps_and_shows_the_settings_whole(browser, home):
    log = write_log(home / "alpha.jsonl", 20, session="alpha", lines=150)
    axes = {"x": "clear_tool_results.at_least", "y": "compaction.summary_tokens"}
    with serving(home, log) as address, Dashboard(browser, address) as app:
        app.open("tune", trials=20, view="Sweep", **axes)
        expect(app.page.locator(".heatmaplayer .hm")).to_have_count(3)
        for label, key in zip(("Setting", "Against"), axes.values(), strict=True):
            box = app.page.get_by_role("combobox", name=label)
            expect(box).to_have_value(key)
            assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
