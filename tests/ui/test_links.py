import pytest

from ctxlab.paths import sample_logs
from tests.conftest import shared_folder
from tests.ui.app import run, words
from tests.ui.following import follow_links, pane, press

KINDS = {"search", "trace", "finding", "evidence", "came in", "removed", "used", "bookmark"}
KINDS |= {"rewrite", "launched", "returned"}
LONG_LOGS = {"corpus": ("ef958aa1", "before-compaction"), "long-logs": ("f7594e2b", "019d7372")}


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "links.duckdb"))


@pytest.mark.usefixtures("empty_store")
def test_every_kind_of_link_opens_its_text_in_the_samples():
    assert set(follow_links(sample_logs())) == KINDS


@pytest.mark.slow
@pytest.mark.usefixtures("empty_store")
def test_every_kind_of_link_opens_its_text_in_long_logs():
    paths = [
        path
        for folder, names in LONG_LOGS.items()
        for name in names
        for path in shared_folder(folder).rglob(f"*{name}*")
    ]
    followed = follow_links(paths)
    print(dict(followed))
    assert set(followed) == KINDS


@pytest.mark.parametrize(
    ("page", "query", "notice"),
    [
        ("replay", {"thread": "gone", "block": 3}, "This session has no thread gone."),
        ("replay", {"turn": 999}, "This thread has 128 turns, so there is no turn 999."),
        ("replay", {"turn": 0}, "there is no turn 0. Showing turn 1."),
        ("replay", {"block": 99999}, "block=99999 is not a block of this thread"),
        ("what_if", {"block": -77, "view": "Window"}, "block=-77 is not a block of this thread"),
        ("what_if", {"block": 99999, "view": "Cuts"}, "block=99999 is not a block of this thread"),
        ("replay", {"block": 1, "text": "zebra", "view": "Window"}, "This block does not hold “zebra”"),
        ("replay", {"row": 500, "view": "Start-up"}, "row=500 is not a row of this list"),
        ("learn", {"lesson": "gone"}, "lesson=gone is not valid here"),
        ("learn", {"guess": 7}, "guess=7 is not valid here"),
        ("learn", {"on": "deleted"}, "on=deleted is not valid here"),
    ],
)
def test_a_link_to_what_does_not_exist_says_so(page, query, notice):
    assert notice in words(run(page, session="sample-coding", **query))


def test_a_block_that_has_left_says_when_and_links_to_a_turn_that_has_it():
    traced = run("replay", session="sample-coding", view="Trace", find="October's invoices went out")
    block = press(traced, "Open it").query_params["block"]
    app = run("replay", session="sample-coding", turn=100, block=block, text="invoices", view="Window")
    assert "It left on turn 87: summarised by the agent's own compaction." in words(app)
    press(app, "Open it")
    assert "not in the window" not in words(app)
    assert pane(app)[1][0] == "invoices"
