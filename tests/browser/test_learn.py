"""Gives the whole class as a teacher would: a demo, in presenter mode, on a projector."""

import json

import pytest
from playwright.sync_api import expect

from ctxlab.importer import import_logs
from ctxlab.learn.lessons import lessons
from ctxlab.store import Store
from tests.browser.driving import Dashboard, RestartableServer, eventually
from tests.browser.logs import write_log
from tests.learn.conftest import samples as samples

SECRET = "The teacher's own tax return"


def shows(app, samples, name, **setting):
    """The page has the takeaway and figures that the lesson gives. tests/learn checks those."""
    lesson = lessons()[name]
    scene = lesson.play(samples[lesson.sample], **lesson.defaults | setting)
    expect(app.page.locator(".st-key-takeaway")).to_have_text(lesson.takeaway.format(**scene.facts))
    expect(app.page.get_by_test_id("stMetricValue")).to_have_text([figure.value for figure in scene.figures])
    expect(app.page.locator(".js-plotly-plot .legend")).to_be_visible()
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


def test_the_whole_class(browser, address, samples):
    with Dashboard(browser, address, height=720) as app:
        app.open("learn").switch("Present")
        for name, lesson in lessons().items():
            if name == "adoption":
                expect(app.headline).to_contain_text("Four moves take one turn from 16k tokens")
                app.page.wait_for_function(
                    "() => document.getAnimations().some(it => it.animationName == 'journey-edit')"
                )
                press(app, "PageDown")
            expect(app.main.locator("h1")).to_have_text(lesson.title)
            press(app, "ArrowRight")
            shows(app, samples, name)
            eventually(lambda: fits(app))
            press(app, "ArrowRight")

        app.see("2 of 4 goals met")
        app.switch("Cap tool output on entry").choose("Keep", "both")
        while app.query["attempt"].find('"tokens":1000') < 0:
            app.slide("Tokens a result", "ArrowLeft")
        app.see("3 of 4 goals met")
        app.page.get_by_text("Model, cache and logged edits").click()
        app.choose("Cache lifetime", "1h").see("Solved.")
        assert app.foreign == app.crashes == []


def test_keys_turn_the_lesson_after_a_slider_is_touched(app, server, samples):
    app.open("learn", lesson="cache", guess="none", present="1")
    app.slide("Wait until this much can go", "ArrowUp")
    shows(app, samples, "cache", at_least=2000)
    app.see("at the question's setting")
    server.restart(app)
    shows(app, samples, "cache", at_least=2000)
    for label, key, title in (
        ("Wait until this much can go", "PageDown", "The playbook"),
        ("Tasks done", "ArrowLeft", "The cache trap"),
        ("Wait until this much can go", "PageUp", "Lost in the middle"),
        ("Place the instruction", "ArrowRight", "The cache trap"),
    ):
        app.slide(label, key)
        expect(app.main.locator("h1")).to_have_text(title)
        press(app, "PageDown")

    # Outside presenter mode, the arrows are the slider's again.
    app.switch("Present").slide("Wait until this much can go", "ArrowRight")
    shows(app.reload(), samples, "cache", at_least=2000)


def test_deleting_the_system_prompt_fails_the_challenge_and_the_what_if(app):
    attempt = {"cap_tool_output": {"tokens": 1000, "keep": "both"}, "cache": {"lifetime": "1h"}}
    app.open("learn", lesson="challenge", attempt=json.dumps(attempt | {"budget": {"system": 0}}))
    app.reload().see("3 of 4 goals met")
    expect(app.page.get_by_test_id("stMetricValue").nth(2)).to_have_text("System prompt")
    app.click("Open in What-if")
    expect(app.headline).to_contain_text("It would break the agent: the system prompt is cut on 128 turns.")


def test_a_guess_a_control_and_the_link_to_the_same_state(app, samples):
    app.open("learn", lesson="compress").click("None").see("In fact: Some, but under a quarter")
    figures = shows(app.slide("Compact at", "ArrowLeft"), samples, "compress", threshold=30_000)
    app.page.get_by_role("combobox", name="another session").click()
    expect(app.page.get_by_role("option")).to_have_count(4)
    expect(app.page.get_by_text(SECRET)).to_have_count(0)
    app.page.keyboard.press("Escape")

    app.click("Open in What-if")
    expect(app.headline).to_contain_text("peak 30k")
    eventually(lambda: app.figure("Cost, with re-fetching") == figures["Cost"])
    shows(app.click("Learn", "link"), samples, "compress", threshold=30_000)
