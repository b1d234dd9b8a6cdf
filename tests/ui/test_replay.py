from pathlib import Path

import pytest

from ctxlab.formats.native import write_native
from ctxlab.importer import import_logs
from ctxlab.model import Block, Session
from ctxlab.store import Store
from tests.audit.scripting import Script
from tests.formats.reading import encoded
from tests.formats.test_trace_gaps import NO_TEXT
from tests.ui.app import checked, run, words
from tests.ui.following import pane

FIXTURES = Path(__file__).parents[1] / "formats" / "fixtures"


def replay(session="sample-coding", **query):
    return run("replay", session=session, **query)


def visit_every_tab(page, session):
    names = [tab.label for tab in run(page, session=session).tabs]
    for name in names:
        app = run(page, session=session, view=name, find="the", other="sample-chat")
        assert app.tabs[names.index(name)].children, name
        assert app.session_state["selection"].session == session


@pytest.mark.parametrize("page", ["replay", "what_if"])
def test_every_tab_works_on_every_format(page, tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "formats.duckdb"))
    store = Store(tmp_path / "formats.duckdb")
    sessions = {store.load(it).format: it for it in import_logs(store, [FIXTURES]).session_ids}
    assert len(sessions) >= 11
    for session in sessions.values():
        visit_every_tab(page, session)


def test_changes_between_any_two_turns_add_up_to_the_difference():
    rows = replay(turn=90, since=30, view="Changes").dataframe[0].value
    sizes = [replay(turn=turn, view="Window").dataframe[0].value["Tokens"].sum() for turn in (30, 90)]
    assert rows["Tokens"].sum() == sizes[1] - sizes[0]
    assert set(rows["Why"][rows["Change"] == "left"]) == {"The agent compacted"}


@pytest.mark.parametrize(
    ("turn", "answer"),
    [
        (86, "Yes, the model saw it on turn 86"),
        (100, "No, the model did not see it on turn 100.** It left on turn 87"),
    ],
)
def test_trace_answers_whether_the_model_still_saw_a_text(turn, answer):
    assert answer in words(replay(turn=turn, view="Trace", find="OCTOBER’s  invoices went out"))


def test_a_compaction_shows_what_it_kept_and_lost():
    values = replay(view="Compactions").dataframe[0].value.set_index("Value")
    assert list(values.loc["snap-7c41e9d2"]) == ["kept", True]
    assert "lost" in set(values["Fate"])


def test_a_block_marked_as_wrong_shows_its_spread_and_becomes_a_finding():
    traced = replay("sample-chat", view="Trace", find="SK-1745")
    app = checked(next(it for it in traced.button if it.label.startswith("Open it")).click().run())
    checked(app.toggle("wrong").set_value(True).run())
    assert any("SK-1745" in it for it in app.dataframe[1].value["Values"])
    marked = replay("sample-chat", wrong=app.query_params["wrong"])
    assert "What you marked as wrong spread" in words(marked)
    assert "What you marked" not in words(replay("sample-chat"))


def test_the_usable_window_is_the_users_to_set():
    assert "usable window of 50k" in words(replay(usable=50_000))
    assert "ran past the usable window" not in words(replay(usable=190_000))


@pytest.mark.parametrize("view", ["Findings", "Window", "Changes", "Trace", "nowhere"])
def test_nonsense_in_a_link_is_passed_over(view):
    numbers = {
        "turn": "9" * 11,
        "block": "-77",
        "row": "500",
        "since": "0",
        "usable": "-1",
        "wrong": "x,99999",
    }
    app = replay(view=view, find="invoice", pins="[3]", **numbers)
    assert app.session_state["selection"].turn == 128


def test_a_trace_without_content_claims_nothing_about_user_messages(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    (tmp_path / "trace.jsonl").write_bytes(encoded(NO_TEXT))
    (session,) = import_logs(Store(tmp_path / "db"), [tmp_path / "trace.jsonl"]).session_ids
    figures = {figure.label: figure.value for figure in replay(session).metric}
    assert figures["User messages whole at the end"] == "unknown"


def test_an_old_link_to_the_compare_tab_opens_side_by_side():
    app = replay(view="Compare", other="sample-chat")
    assert app.query_params["view"] == "Side by side" and not app.session_state["selection"].notices
    assert list(app.dataframe[0].value.set_index(" ").loc["Turns"]) == ["128", "63"]


def test_terminal_colour_codes_are_not_shown(tmp_path, monkeypatch):
    output = "\x1b[1;31mFAILED\x1b[0m \x1b]8;;file:///a\x07test_parser.py\x1b]8;;\x07\x1b[K"
    script = Script(billed=True).user("Run the tests.")
    script.turn(Block("tool_call", "{}", tokens=20, tool="Bash", call_id="call"))
    script.add("tool_result", output, 900, call_id="call")
    session = Session("coloured", threads=(script.say().thread(),))
    (tmp_path / "log.jsonl").write_bytes(b"".join(write_native(session)))
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    import_logs(Store(tmp_path / "db"), [tmp_path / "log.jsonl"])
    [block] = [block.id for block in session.main.blocks if block.text == output]

    app = replay("coloured", view="Window", block=block)
    assert pane(app) == ("FAILED test_parser.py", [])
    assert "FAILED test_parser.py" in list(app.dataframe[0].value["Content"])
    assert pane(replay("coloured", view="Window", block=block, text="failed")) == (
        "FAILED test_parser.py",
        ["FAILED"],
    )
