"""From a log that a real client is still writing to a Tune export, which the same client then runs."""

import json
import re
import time
import tomllib

import pytest
from playwright.sync_api import expect

from ctxlab.assembler.policy_files import validated
from tests.browser.conftest import browser  # noqa: F401 (a fixture)
from tests.browser.driving import Dashboard, serving
from tests.browser.test_tune import open_first_row
from tests.clients.availability import require
from tests.clients.long_task import Trail, assert_as_predicted, observed, predicted
from tests.clients.programs import CLAUDE_CODE, CODEX

# Outputs that a cap shortens, enough that none does to fill a window, and then turns that repay a summary.
TASK = Trail((9_000, 9_900, 9_800, 9_500, 45_000, 9_900, 18_000) * 4 + (2_000,) * 14, delegated=3)
HELD = [("main", 3), ("subagent", 2), ("subagent", 4)]
PARSERS = {CLAUDE_CODE: json.loads, CODEX: tomllib.loads}
DOLLARS = re.compile(r"\$\d+\.\d\d")


@pytest.mark.parametrize(
    "client", [CLAUDE_CODE, pytest.param(CODEX, marks=pytest.mark.slow)], ids=lambda client: client.name
)
def test_a_client_runs_the_export_from_its_own_log_as_predicted(client, browser, tmp_path):  # noqa: F811
    with TASK.start(require(client), tmp_path / "fresh", HELD) as fresh:
        wait_for_turn(fresh, 3)
        with serving(tmp_path, fresh.logs) as address, Dashboard(browser, address) as app:
            follow(app, fresh)
            cost = app.figure("Cost")
            assert DOLLARS.fullmatch(cost)

            # The preset stands for the client's defaults, so under it the session costs what it did.
            app.click("What-if", role="link").choose("Preset", client.name)
            expect(app.headline).to_contain_text("No difference from the log")
            assert app.figure("Cost, with re-fetching") == cost

            export, policy = tune(app, client.name)
            assert (app.foreign, app.crashes) == ([], [])

    assert not observed(fresh).compactions
    tuned = TASK.run(client, tmp_path / "tuned", settings=PARSERS[client](export))
    assert_as_predicted(observed(tuned), predicted(fresh, policy))
    assert longest_output(tuned) < 0.7 * longest_output(fresh)


def follow(app, run):
    """Opens the log during its third turn, and sees the sub-agent's and the later turns arrive."""
    expect(app.open("replay").headline).to_contain_text("2 turns cost $")
    app.settle().switch("Follow")

    (run.folder / "main-3").touch()
    expect(app.headline).to_contain_text("in 2 threads")
    app.page.reload()
    app.choose("Thread", "Sub-agent 1")
    expect(app.headline).to_contain_text("1 turn cost")

    (run.folder / "subagent-2").touch()  # only the sub-agent's file grows now
    expect(app.headline).to_contain_text("3 turns cost")
    app.choose("Thread", "Main thread")

    (run.folder / "subagent-4").touch()
    turns = len(run.wait().billed("main", "subagent"))
    expect(app.headline).to_contain_text(f"{turns} turns in 2 threads cost $")
    expect(app.page.get_by_label("Turn number")).to_have_attribute("max", str(len(run.billed("main"))))
    app.settle()


def wait_for_turn(run, turn):
    while len(run.billed("main")) < turn:
        assert run.process.poll() is None, (run.folder / "output.txt").read_text()
        time.sleep(0.1)


def tune(app, target):
    """The file that Tune offers, and the policy that What-if shows for it."""
    # Codex's compaction drops the newest result, which loses one of this task's 45 needs: over 2%.
    app.open("tune", target=target, misses=0.05)
    expect(
        app.main.locator("code").filter(has_text=re.compile("auto_compact", re.IGNORECASE))
    ).to_be_visible()
    export = app.settle().download("Download").decode()
    cost = DOLLARS.search(app.main.get_by_test_id("stMetric").first.inner_text())[0]
    open_first_row(app.click("By session"))
    expect(app.main.get_by_test_id("stMetricValue").first).to_have_text(cost)
    return export, validated(json.loads(app.settle().query["policy"]))


def longest_output(run):
    parts = (part for request in run.billed("main") for part in request.parts)
    return max(len(part.text) for part in parts if part.component == "tool_output")
