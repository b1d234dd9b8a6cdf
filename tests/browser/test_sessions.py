import io
import json
import subprocess
import sys
import zipfile

import pytest
from playwright.sync_api import expect

from tests.browser.driving import Dashboard, private_environment, serving
from tests.browser.logs import claude_code_lines, write_log

SESSION_ROW = 34


def ctxlab(home, *arguments):
    command = [sys.executable, "-m", "ctxlab", *map(str, arguments)]
    return subprocess.run(command, env=private_environment(home), check=True, capture_output=True).stdout


def test_a_library_is_imported_searched_exported_and_pruned(app, home):
    projects = home / ".claude" / "projects" / "-home-dev-parser"
    write_log(projects / "one.jsonl", 3, session="one", request="Rename the lexer.", result="quokka")
    (projects / "notes.jsonl").write_text('{"shopping": "list"}\n')
    app.open()
    expect(app.headline).to_contain_text("scripted samples")

    app.click("Import Claude Code logs")
    expect(app.headline).to_contain_text("1 session: 3 turns")
    app.see("notes.jsonl: not a log format")

    ctxlab(home, "import", write_log(home / "two.jsonl", 5, session="two", request="Speed up the parser."))
    expect(app.open().headline).to_contain_text("2 sessions: 8 turns")
    app.see("Audited 2 of 2 sessions")
    app.tab("By file or command").see("src/module_1.py")

    app.fill("Search", "QUOKKA")
    expect(app.headline).to_contain_text("1 session: 3 turns")
    app.click_row(0, row_height=SESSION_ROW, x=17).click("Export")
    assert b"quokka" in app.download("Ticked sessions")
    assert "turns.csv" in zipfile.ZipFile(io.BytesIO(app.download("All tables, CSV"))).namelist()
    app.page.keyboard.press("Escape")

    app.click("Delete").click("Delete 1 session")
    assert [it["id"] for it in json.loads(ctxlab(home, "sessions", "--json"))] == ["two"]
    app.fill("Search", "step_3_7").click_row(0, row_height=SESSION_ROW)
    expect(app.headline).to_contain_text("5 turns cost")
    expect(app.page.locator(".st-key-block-content mark").first).to_have_text("step_3_7")


def test_follow_shows_turns_as_the_agent_writes_them(app, home):
    log, lines = home / "growing.jsonl", claude_code_lines(9, session="growing")
    log.write_text("".join(lines[:9]))
    app.open().fill("Import a file or folder on this machine", log)
    expect(app.headline).to_contain_text("4 turns cost")
    app.settle().switch("Follow")
    log.write_text("".join(lines) + '{"type": "assist')
    expect(app.headline).to_contain_text("9 turns cost")
    expect(app.page.get_by_label("Turn number")).to_have_value("9")


def test_an_unpriced_model_is_not_free_and_can_be_given_a_price(app, home):
    log = write_log(home / "local.jsonl", 2, session="local")
    log.write_text(log.read_text().replace("claude-sonnet-4-6", "house-model"))
    ctxlab(home, "import", log)
    assert app.open("replay", session="local").figure("Cost") == "unpriced"
    app.click("Prices")
    for label in ("Input", "Output", "Cache read", "Cache write, 5 min"):
        app.page.get_by_label(label, exact=True).fill("100")
    assert app.click("Save").figure("Cost") == "$1.97"  # 9,000 + 10,660 + 80 tokens
    app.see("at your prices")
    app.click("Prices").page.get_by_label("Cache write, 5 min", exact=True).fill("")
    app.page.get_by_label("Input", exact=True).fill("200")
    assert app.click("Save").figure("Cost") == "$3.04"  # writes now cost as much as input
    assert app.click("Prices").click("Forget mine").figure("Cost") == "unpriced"


@pytest.mark.slow
def test_a_demo_shows_none_of_the_users_sessions(browser, tmp_path):
    ctxlab(tmp_path, "import", write_log(tmp_path / "own.jsonl", 2, session="own"))
    with serving(tmp_path, "--demo") as address:
        app = Dashboard(browser, address).open()
        expect(app.headline).to_contain_text("5 scripted samples")
        expect(app.page.locator("input[type=file]")).to_have_count(0)
        app.open("replay", session="own").see("There is no session own here")
        app.page.close()
