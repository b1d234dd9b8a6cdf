"""The Live page against the loopback server, with reloads and a restart."""

import json
import threading

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from ctxlab import cli
from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.preferences import save_preference
from tests.browser.driving import Dashboard, RestartableServer, eventually
from tests.browser.logs import write_log
from tests.browser.test_privacy import ELSEWHERE, MARKUP
from tests.live.asking import learning, recalling
from tests.live.server import API_KEY, PARTIAL_ANSWER, Fault, text, tool_use

LOGGED = tool_use("Read", file_path="src/module_10.py")
RATE_LIMITED = [Fault.RATE_LIMIT] * 3
CUT_SHORT = "Too few trials were answered to tell: 3 of 3 right at 1k tokens, and 3 unanswered."
BEFORE_AND_AFTER = "0 of 1 rerun chose the same tools as the log. Before the edit, 1 of 1 did"
PLAYBOOK = "From 12 turns the playbook grew to 2 bullets"


@pytest.fixture
def database(home):
    store = Store(path := home / "ctxlab.duckdb")
    import_logs(store, [write_log(home / "log.jsonl", 12)])
    save_preference(store, "tidy-parser", "lengths False", [1_000])
    return path


@pytest.mark.slow
def test_paid_results_outlive_reloads_and_a_restart(browser, home, database, server):
    with RestartableServer(home) as dashboard, Dashboard(browser, dashboard.address, bypass_csp=True) as app:
        app.open("live", session="tidy-parser", turn=10, policy="fixed-32k", blocks=1)
        rerun_with_a_control(app, server)
        edit_and_rerun(app, server)
        fail_to_retry(app, server)
        cut_a_probe_short(app, server)
        server.answer = learning
        send(app.tab("Playbook"), "Learn…").see(PLAYBOOK)
        reload_and_stop_twelve_samples(app, server)
        time_out_and_resume_until_it_hangs(app, server)

        sent = len(server.requests)
        dashboard.restart(app)
        expect(status(app)).to_contain_text("Interrupted: the process that ran this has ended.")
        expect(status(app)).to_contain_text("Kept so far: 2 of 12 answers")
        expect(status(app)).to_contain_text("for 2 calls with no bill")
        expect_settings(app, server)
        expect(app.fill("Turn", 10).headline).to_contain_text(BEFORE_AND_AFTER)
        expect(app.tab("Playbook").headline).to_contain_text(PLAYBOOK)
        expect(app.tab("Usable window").headline).to_have_text(CUT_SHORT)
        assert len(server.requests) == sent

        resume_the_probe(app, server)
        compare_and_export(app, database)
        assert (app.foreign, app.crashes) == ([], [])
        assert not any(secret in str(app.query) for secret in (API_KEY, server.url))
    assert not [path for path in home.rglob("*") if path.is_file() and API_KEY.encode() in path.read_bytes()]


def send(app, label):
    """Does not wait for the page to rest, which it never does while a call hangs."""
    app.page.get_by_role("button", name=label).click()
    app.page.get_by_role("dialog").get_by_role("button", name="Send").click()
    expect(app.page.get_by_role("dialog")).to_have_count(0)
    return app


def status(app):
    return app.page.locator(".st-key-live-status")


def answer(app, name):
    return app.page.locator(f".st-key-live-answer-{name}")


def expect_settings(app, server):
    expect(app.page.get_by_label("Base URL", exact=True)).to_have_value(server.url)
    expect(app.page.get_by_label("Cap for one run, $", exact=True)).to_have_value("9.00")
    expect(app.page.get_by_label("API key", exact=True)).to_have_value("")


def rerun_with_a_control(app, server):
    may_answer = threading.Event()
    server.script([text(MARKUP), LOGGED], lambda _: may_answer.wait(600) and [tool_use(MARKUP, path=MARKUP)])
    expect(app.page.get_by_role("button", name="Rerun…")).to_be_disabled()
    exported = json.loads(app.download("Export request"))

    app.fill("Base URL", server.url).fill("API key", API_KEY).fill("Cap for one run, $", 9)
    dialog = app.switch("Full-window control").click("Rerun…").page.get_by_role("dialog")
    expect(dialog).to_contain_text(server.url)
    expect(dialog).to_contain_text("up to about $")
    assert server.requests == []

    dialog.get_by_role("button", name="Send").click()
    app.see("Request 2 of 2")
    expect(answer(app, "policy")).to_contain_text("same call")
    may_answer.set()
    expect(app.headline).to_contain_text("1 with the same arguments. With the full window, 0 of 1 did.")
    app.settle().see("**bold** $x$")
    assert server.bodies[0] == exported | {"stream": True}
    assert app.cells()[0][:3] == ["policy", "Read", "file_path"]
    expect(app.page.locator(f"[src^='{ELSEWHERE}'], [*|href^='{ELSEWHERE}']")).to_have_count(0)
    app.switch("Full-window control")


def edit_and_rerun(app, server):
    box = app.page.get_by_label("Block text")
    box.fill("The module is empty.")
    box.blur()
    expect(app.headline).to_contain_text("With your edits turn 10 has")
    expect(app.headline).to_contain_text("tokens instead of")
    server.script("There is nothing to read.")
    expect(send(app.settle(), "Rerun…").headline).to_contain_text(BEFORE_AND_AFTER)
    assert "The module is empty." in json.dumps(server.bodies[-1])
    expect(answer(app, "before")).to_contain_text("same call")
    expect(answer(app, "policy")).to_contain_text("After the edit")


def fail_to_retry(app, server):
    server.script(Fault.SCHEMA)
    expect(status(send(app.settle(), "Rerun…"))).to_contain_text("did not match the schema")
    expect(app.headline).to_contain_text(BEFORE_AND_AFTER)
    expect(answer(app, "policy")).to_contain_text("There is nothing to read.")


def cut_a_probe_short(app, server):
    server.script(*[recalling(10**6)] * 3, *RATE_LIMITED)
    expect(send(app.settle().tab("Usable window"), "Run the test…").headline).to_have_text(CUT_SHORT)
    expect(status(app)).to_contain_text("rate limit")
    expect(status(app)).to_contain_text("Kept so far: 3 of 6 answers")
    app.settle()


def reload_and_stop_twelve_samples(app, server):
    server.script([LOGGED], [LOGGED], Fault.PINGS)
    send(app.settle().tab("Rerun").fill("Turn", 9).fill("Samples", 12), "Rerun…").see("Request 3 of 12")
    app.page.reload()
    expect(app.headline).to_contain_text("Under this policy turn 9")  # the edited block comes later
    app.see("Rerun of turn 9, fixed-32k · Request 3 of 12")
    expect(answer(app, "policy")).to_contain_text(PARTIAL_ANSWER)
    expect_settings(app, server)
    app.main.get_by_role("button", name="Stop").click()
    expect(status(app)).to_contain_text("Stopped, as you asked. Kept so far: 2 of 12 answers")
    assert server.abandoned.wait(60)


def time_out_and_resume_until_it_hangs(app, server):
    server.answer = Fault.TIMEOUT
    send(app.settle().fill("API key", API_KEY).fill("Time-out, seconds", 3), "Resume…")
    expect(status(app)).to_contain_text("did not answer in time")
    expect(status(app)).to_contain_text("Possibly billed: up to about $")
    app.settle().fill("Time-out, seconds", 3600)
    server.hanging.clear()
    send(app, "Resume…")
    assert server.hanging.wait(60)


def resume_the_probe(app, server):
    server.answer, sent = recalling(10**6), len(server.requests)
    send(app.fill("API key", API_KEY), "Resume…")
    expect(app.headline).to_contain_text("Accuracy holds to 1k tokens (6 of 6 right)")
    assert len(server.requests) == sent + 3


def compare_and_export(app, database):
    expect(app.settle().tab("History").headline).to_contain_text("6 stored runs")
    listed = json.loads(CliRunner().invoke(cli.app, ["runs", "--db", str(database), "--json"]).stdout)
    assert json.loads(app.download("Export all")) == listed
    *_, edited, first = listed
    assert [run["status"] for run in listed] == ["interrupted", *["finished"] * 5]
    assert edited["answers"][0]["text"] == "There is nothing to read."

    app.choose("Run", first["id"]).choose("Beside it", edited["id"])
    eventually(lambda: app.query.get("right") == edited["id"])
    app.reload()
    expect(app.page.locator(".st-key-live-history-left")).to_contain_text("**bold** $x$")
    expect(app.page.locator(".st-key-live-history-right")).to_contain_text("There is nothing to read.")
