import pytest

from ctxlab.ui.options import keep, recall
from ctxlab.ui.selection import NOTHING_SELECTED, Selection
from tests.ui.app import checked, run


@pytest.fixture
def visit(monkeypatch):
    def visit(page, query):
        chosen = Selection.from_query(page, query)
        monkeypatch.setattr("ctxlab.ui.options.selection", lambda: chosen)
        return chosen

    return visit


@pytest.mark.parametrize(
    ("value", "default", "allowed"),
    [
        (True, False, {}),
        (False, True, {}),
        (0, 5, {}),
        (0.25, 5.0, {"limits": (0.0, 10.0)}),
        (7, None, {"limits": (1, 10)}),
        ("", "a prompt", {}),
        ("a,b %2C", "", {}),
        (["/a,b", "100%2C"], [], {}),
        ([], [4], {"options": [4, 8]}),
        ([8, 4], [4], {"options": [4, 8]}),
        (0.005, 0.01, {"options": [0, 0.005, 0.01]}),
    ],
)
def test_an_option_comes_back_from_the_url_of_another_page(visit, value, default, allowed):
    chosen = visit("Live", {})
    keep("name", value, default)
    chosen.page = "What-if"
    elsewhere = visit("What-if", chosen.as_query())
    elsewhere.page = "Live"
    recalled = recall("name", default, **allowed)
    assert (recalled, type(recalled), elsewhere.notices) == (value, type(value), [])


@pytest.mark.parametrize(
    ("text", "default", "allowed"),
    [
        ("maybe", False, {}),
        ("1.5", 1, {}),
        ("nan", 1.0, {"limits": (0.0, 2.0)}),
        ("21", 1, {"limits": (1, 20)}),
        ("4,9", [4], {"options": [4, 8]}),
    ],
)
def test_a_bad_option_gives_the_default_and_a_notice(visit, text, default, allowed):
    chosen = visit("Live", {"name": text})
    assert recall("name", default, **allowed) == default
    assert chosen.notices == [f"The link's name={text} is not valid here, and was ignored."]
    assert chosen.as_query() == {}


@pytest.mark.parametrize(
    "query", [{"policy": '{"budget":{"to'}, {"turn": "x"}, {"pins": "[1]"}, {"wrong": "1,b"}, {"page": "x"}]
)
def test_a_damaged_parameter_is_named(query):
    chosen, [(name, text)] = Selection.from_query("Replay", query), query.items()
    assert chosen.notices == [f"The link's {name}={text} is damaged or unknown, and was ignored."]
    assert chosen.as_query() == {}


def test_back_can_undo_the_first_search_and_the_menu_does_not(database):
    app = run("sessions", search="no such words")
    app.query_params.clear()
    assert checked(app.run()).subheader[0].value == "No session matches."
    app.query_params = dict(NOTHING_SELECTED)
    assert checked(app.run()).subheader[0].value != "No session matches."
    assert list(app.query_params) == list(NOTHING_SELECTED)
