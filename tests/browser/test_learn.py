"""Gives the whole class as a teacher would: a demo, in presenter mode, on a projector."""

import json

import pytest
from playwright.sync_api import expect

from ctxlab.assembler.strategies.cap_tool_output import CapToolOutput
from ctxlab.importer import import_logs
from ctxlab.learn.lessons import lessons
from ctxlab.store import Store
from tests.browser.driving import Dashboard, RestartableServer, eventually
from tests.browser.logs import write_log
from tests.learn.conftest import samples as samples

SECRET = "The teacher's own tax return"
BATCH = "Wait until this much can go"
IS_UNFOLDED = "() => !document.getAnimations().some(move => move.effect.target.closest('details'))"


def shows(app, samples, name, **setting):
    """The page has the takeaway and figures that the lesson gives. tests/learn checks those."""
    lesson = lessons()[name]
    scene = lesson.play(samples[lesson.sample], **lesson.defaults | setting)
    expect(app.page.locator(".st-key-takeaway")).to_have_text(lesson.takeaway.format(**scene.facts))
    expect(app.page.get_by_test_id("stMetricValue")).to_have_text([figure.value for figure in scene.figures])
    expect(app.page.locator(".js-plotly-plot .legend")).to_be_visible()
    expect(app.page.get_by_role("button", name="Open in")).to_be_visible()
    return {figure.label: figure.value for figure in scene.figures}


@pytest.fixture(scope="module")
def server(browser, home):
    import_logs(Store(home / "ctxlab.duckdb"), [write_log(home / "own.jsonl", 2, request=SECRET)])
    with RestartableServer(home, "--demo") as running:
        yield running


@pytest.fixture(scope="module")
def address(server):
    return server.address


def press(app, key):
    app.page.keyboard.press(key)
    return app.settle()


def fits(app):
    return app.main.evaluate("main => main.scrollHeight <= main.clientHeight")


@pytest.mark.slow
def test_the_whole_class(browser, server, samples):
    with Dashboard(browser, server.address, height=720) as app:
        app.open("learn").switch("Present")
        for name, lesson in lessons().items():
            if name == "adoption":
                expect(app.headline).to_contain_text("Four moves take one turn from 16k tokens")
                app.page.wait_for_function(
                    "() => document.getAnimations().some(it => it.animationName == 'journey-edit')"
                )
                press(app, "PageDown")
            expect(app.main.locator("h1")).to_have_text(lesson.title)
            app.page.keyboard.press("ArrowRight")
            shows(app, samples, name)
            eventually(lambda: fits(app))
            if name == "cache":
                turn_with_a_slider_in_focus(app, server, samples)
            press(app, "ArrowRight")
        solve_the_challenge(app)
        delete_the_system_prompt(app)
        assert app.foreign == app.crashes == []


def turn_with_a_slider_in_focus(app, server, samples):
    """Starts and ends on the cache trap's answer."""
    app.slide(BATCH, "ArrowUp").see("not the question's setting")
    server.restart(app)
    shows(app, samples, "cache", at_least=2000)
    for slider, key, name in (
        (BATCH, "PageDown", "measure"),
        ("Tasks run in both arms", "ArrowLeft", "cache"),
        (BATCH, "PageUp", "placement"),
        ("Place the instruction", "ArrowRight", "cache"),
    ):
        expect(app.slide(slider, key).main.locator("h1")).to_have_text(lessons()[name].title)
        app.page.keyboard.press("PageDown")
        shows(app, samples, name)


def solve_the_challenge(app):
    def cap():
        return json.loads(app.query["attempt"])["cap_tool_output"].get("tokens", CapToolOutput().tokens)

    app.see("2 of 4 goals met")
    app.switch("Cap tool output on entry").choose("Keep", "both")
    while (before := cap()) > 1000:
        app.slide("Tokens a result", "ArrowLeft")
        eventually(lambda: cap() < before)
    app.see("3 of 4 goals met")
    # A list closes if the page moves under it, so the section must have unfolded and be in view.
    app.page.get_by_text("Model, cache and logged edits").click()
    lifetime = app.page.get_by_role("combobox", name="Cache lifetime")
    expect(lifetime).to_be_visible()
    app.settle().page.wait_for_function(IS_UNFOLDED)
    lifetime.scroll_into_view_if_needed()
    app.choose("Cache lifetime", "1h").see("Solved.")


def delete_the_system_prompt(app):
    """The peak and the cost stay within their goals."""
    app.switch("Budgets").fill("System", 0).see("3 of 4 goals met")
    expect(app.page.get_by_test_id("stMetricValue").nth(2)).to_have_text("System prompt")
    app.click("Open in What-if")
    expect(app.headline).to_contain_text("It would break the agent: the system prompt is cut on 128 turns.")


@pytest.mark.slow
def test_a_guess_a_control_and_the_link_to_the_same_state(app, samples):
    app.open("learn", lesson="compress").click("None").see("In fact: Some, but under a quarter")
    # Outside presenter mode, the arrows are the slider's.
    figures = shows(app.slide("Compact at", "ArrowLeft"), samples, "compress", threshold=30_000)
    app.page.get_by_role("combobox", name="another session").click()
    expect(app.page.get_by_role("option")).to_have_count(len(samples))
    expect(app.page.get_by_text(SECRET)).to_have_count(0)
    app.page.keyboard.press("Escape")

    app.click("Open in What-if")
    expect(app.headline).to_contain_text("peak 30k")
    eventually(lambda: app.figure("Cost, with re-fetching") == figures["Cost"])
    shows(app.click("Learn", "link"), samples, "compress", threshold=30_000)
