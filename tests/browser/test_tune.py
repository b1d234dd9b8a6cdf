import json

import pytest
from playwright.sync_api import expect

from tests.browser.driving import RestartableServer, eventually
from tests.browser.logs import write_log


@pytest.fixture(scope="module")
def server(browser, home):
    logs = [
        write_log(
            home / f"{name}.jsonl", turns, session=name, request=f"Tidy {name}.", lines=150, chained=True
        )
        for name, turns in (("alpha", 70), ("beta", 5), ("gamma", 68))
    ]
    with RestartableServer(home, *logs) as started:
        yield started


@pytest.fixture(scope="module")
def address(server):
    return server.address


def click_point(app, point):
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    app.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)


def open_first_row(app):
    """Opens the dialog's first session in What-if, and returns the cells of its row."""
    rows = app.settle().page.get_by_role("dialog").get_by_test_id("stDataFrame")
    cells = eventually(rows.locator("tbody tr").first.locator("td").all_text_contents)
    rows.click(position={"x": 99, "y": 50})
    expect(app.headline).to_contain_text("later-used values")
    app.settle()
    return cells


def test_from_choosing_sessions_to_an_export_and_its_sessions(app, server):
    app.open("tune", trials=20, misses=0.2, sessions="alpha,gone").see("no such session here: gone")
    app.choose("Sessions", "Tidy gamma").page.keyboard.press("Escape")
    app.choose("Run it with", "Claude Code")
    expect(app.main.locator("code").filter(has_text="AUTO_COMPACT")).to_be_visible()
    app.settle().see("the same 2 sessions")
    assert app.query["sessions"] == "alpha,gamma"
    notes = app.page.get_by_test_id("stMetricDelta").locator("*")
    clipped = notes.evaluate_all("all => all.map((it) => it.scrollWidth > it.clientWidth)")
    assert clipped and not any(clipped)

    window = int(json.loads(app.download("Download"))["env"]["CLAUDE_CODE_AUTO_COMPACT_WINDOW"])
    assert 100_000 <= window <= 200_000
    drawn = {trace["name"] for trace in app.traces() if trace["x"]}
    assert {"Frontier", "Presets", "Recency", "Random", "Hindsight", "Tuned"} <= drawn

    click_point(app, app.page.locator(".scatterlayer .trace").last.locator(".point"))
    app.see("Over 2 sessions, against the agent's defaults")
    eventually(lambda: app.query.get("point"))
    server.restart(app)
    app.see("Over 2 sessions, against the agent's defaults")
    title, _, _, cost, *_ = open_first_row(app)
    assert title == f"Tidy {app.query['session']}."
    assert app.figure("Cost, with re-fetching") == f"${float(cost.lstrip('$')):.2f}"
    assert json.loads(app.query["policy"])["compaction"]["threshold"] == window


@pytest.mark.slow
def test_a_sweep_is_sorted_and_marked_and_its_values_open_their_sessions(app):
    app.open("tune", trials=20, misses=0.2, sessions="alpha,gamma", target="claude-code", view="Sweep")
    app.see("Held fixed")
    app.settle().fill("Values", "112,500, 80k, 40k")
    eventually(lambda: app.traces(1)[0]["x"] == ["40k", "80k", "112500"])
    app.see("Best within the limit of 20% missed: compaction.threshold=80k")
    charts = app.settle().page.locator(".js-plotly-plot")
    assert charts.nth(1).evaluate("plot => plot.data[0].marker.symbol") == ["circle", "star", "circle"]
    expect(charts.nth(3).get_by_text("your limit")).to_be_visible()

    click_point(app, charts.nth(1).locator(".point").nth(1))
    app.see("Over 2 sessions, against the log")
    open_first_row(app)
    assert json.loads(app.query["policy"])["compaction"]["threshold"] == 80_000

    app.click("Tune", role="link").choose("Against", "compaction.summary_tokens")
    expect(app.page.get_by_label("Values", exact=True)).to_have_value("112,500, 80k, 40k")
    expect(app.page.locator(".heatmaplayer .hm")).to_have_count(3)
    box = app.page.get_by_role("combobox", name="Against")
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth")
