import pytest

from ctxlab.importer import import_logs
from ctxlab.store import Store
from tests.compare.logs import write_session
from tests.ui.app import checked, run, words

MARKUP = "![x](http://example.invalid/x) <b>"


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for release, tokens in (("1", 10_000), ("2", 5_000), (MARKUP, 20_000)):
        for number in range(6):
            labels = {"release": release, "site": "ab"[number % 2]}
            write_session(folder / "logs", f"s{tokens}-{number}", labels, [tokens + 100 * number])
    import_logs(Store(folder / "db"), [folder / "logs"])
    return folder / "db"


@pytest.fixture
def stored(releases, database, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(releases))


def test_the_link_chooses_the_groups_and_a_label_stays_text(stored):
    app = run("compare", by="release", baseline="1", group="2")
    assert "Cost per session is 48.8% lower than the baseline's" in words(app)
    assert "Not randomised" in words(app) and "--control 50%" in words(app)
    assert app.dataframe[1].value["Cost"].tolist() == ["baseline", "cheaper", "costlier"]

    app = checked(app.selectbox("compare-group").set_value(MARKUP).run())
    assert "97.6% higher" in app.subheader[0].value
    assert not [it for it in (*app.markdown, *app.subheader, *app.caption) if "example.invalid" in it.value]

    app = checked(app.selectbox("by").set_value("site").run())
    assert list(app.query_params) == ["by"]


def test_the_sessions_pages_filters_apply(stored):
    app = run("compare", by="release", baseline="1", group="2", **{"Sessions.label": "site=a"})
    assert "Too early to tell" in app.subheader[0].value
    assert "A first guess is 4 more sessions" in words(app)
    assert "only one group" in words(run("compare", by="release", **{"Sessions.label": "release=1"}))


def test_without_sessions_it_shows_the_scripted_arms_and_how_to_start(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    app = run("compare")
    assert app.subheader[0].value.startswith("A scripted example")
    assert [metric.label for metric in app.metric[2:]] == ["Scripted change", "Predicted change"]
    assert "no model ran" in words(app) and "--control 50%" in words(app)


def test_the_scripted_arms_never_join_the_users_sessions(stored):
    app = run("compare", by="release")
    assert "arm" not in app.selectbox("by").options and "no model ran" not in words(app)
    app = checked(app.toggle("example").set_value(True).run())
    assert app.selectbox("by").options == ["arm", "task"] and "no model ran" in words(app)
    app = checked(app.toggle("example").set_value(False).run())
    assert "arm" not in app.selectbox("by").options


def test_the_arms_are_in_the_picker_only_while_one_is_open(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    assert len(run("replay", session="sample-triage").selectbox("Session").options) == 5
    app = run("replay", session="sample-policy-06")
    assert app.metric[0].proto.delta.startswith("scripted usage")
    picker = app.selectbox("Session")
    assert (picker.value, len(picker.options)) == ("sample-policy-06", 25)
