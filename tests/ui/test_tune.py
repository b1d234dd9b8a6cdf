import json
import threading
from collections import Counter

import pytest

from ctxlab import workers
from ctxlab.assembler.policy_files import parse_policy
from ctxlab.formats.native import write_native
from ctxlab.importer import import_logs
from ctxlab.paths import experiment_logs
from ctxlab.store import Store
from ctxlab.text import signed
from ctxlab.tune import scorer
from ctxlab.tune.wording import cheaper
from ctxlab.ui.tune import tuning_job
from tests.tune.libraries import coding, library
from tests.ui.app import checked, run, words


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(tuning_job, "workers", lambda: workers.workers(1))


@pytest.fixture(scope="module")
def own_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for session in [*library(5, turns=30), coding("mystery", model="acme-1")]:
        (folder / f"{session.id}.jsonl").write_bytes(b"".join(write_native(session)))
    import_logs(Store(path := tmp_path_factory.mktemp("db") / "own.duckdb"), [folder])
    return path


@pytest.fixture
def own(own_database, database, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(own_database))


def finished(app, kind="search"):
    app.session_state[f"{kind}-job"].local.wait()
    return checked(app.run())


def tuned(**query):
    return finished(run("tune", trials="20", **query))


def test_a_first_visit_tunes_the_samples_and_keeps_them_out_of_the_database(database):
    app = tuned()
    assert "scripted samples" in words(app) and "repositories held out" in words(app)
    assert parse_policy(app.code[0].value.encode()).strategies()
    assert app.code[2].value.startswith("ctxlab run --demo --")
    assert app.code[-1].value.endswith("-- YOUR_AGENT") and "Through the proxy it is" in words(app)
    assert 'middleware=[PolicyMiddleware("policy.toml", record=' in app.code[3].value
    with Store(database).database.reading() as connection:
        assert connection.execute("SELECT count(*) FROM tuning_scores").fetchall() == [(0,)]


def test_a_demo_opens_no_database(monkeypatch, tmp_path):
    monkeypatch.setenv("CTXLAB_DEMO", "1")
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "never.duckdb"))
    assert tuned().dataframe and not list(tmp_path.iterdir())


def test_the_library_gets_a_held_out_answer_and_the_unpriced_are_named(own):
    app = tuned(view="Sessions", misses="0.05", seed="nonsense")
    assert app.subheader[0].value.startswith("The exported policy is")
    assert "Left out mystery: acme-1 is unpriced." in words(app)
    rows = app.dataframe[0].value
    assert sorted(rows["Session"]) == [f"s{number}" for number in range(5)]
    held_out = (rows["As logged"] * rows["Held out"]).sum() / rows["As logged"].sum()
    assert f"its choices were {cheaper(held_out / 100)}" in words(app)
    assert app.metric[0].value == signed(rows["This policy"].sum() / rows["As logged"].sum() - 1)


def test_the_target_decides_the_export(own):
    app = tuned(sessions="s1", misses="0.2", target="anthropic", view="Frontier")
    assert "These figures cover 1 of 6 sessions" in words(app) and app.metric[2].label == "Worst of 1 session"
    assert json.loads(app.code[0].value)["context_management"]["edits"]
    assert not any("prune" in it.lower() for it in app.dataframe[0].value["Policy"])


def test_sessions_that_ran_under_a_policy_are_left_out_until_asked_for(tmp_path, monkeypatch):
    import_logs(Store(path := tmp_path / "arms.duckdb"), experiment_logs())
    monkeypatch.setenv("CTXLAB_DB", str(path))
    monkeypatch.setattr(tuning_job, "_run", lambda *_: None)  # only the choice of sessions is tested

    def arms(app):
        return Counter(
            label.split("sample-")[1][:-3] for label in app.multiselect(key="tune-sessions").options
        )

    app = run("tune")
    assert arms(app) == {"control": 10} and app.toggle[0].label == "Include 10 run under a policy"
    assert arms(checked(app.toggle[0].set_value(True).run())) == {"control": 10, "policy": 10}
    assert arms(run("tune", sessions="sample-policy-06")) == {"control": 10, "policy": 1}
    assert arms(run("tune", **{"Sessions.label": "arm=policy"})) == {"policy": 10}


def test_sessions_that_cannot_be_tuned_on_say_why(own):
    assert "acme-1 is unpriced" in words(tuned(sessions="mystery"))


def test_a_search_can_be_stopped_and_resumed(own, monkeypatch):
    gate, score = threading.Event(), scorer.score
    monkeypatch.setattr(scorer, "score", lambda *task: gate.wait(60) and score(*task))
    app = run("tune", trials="20", sessions="mystery,s2", seed="7")
    app.button(key="stop-search").click().run()
    gate.set()
    assert "Stopped at" in words(finished(app)) and not app.code
    assert app.subheader[0].value == "The search for the best policy for 2 sessions has not finished."
    assert finished(app.button(key="resume-search").click().run()).code


def test_choosing_something_else_stops_the_search_under_way(own, monkeypatch):
    gate, score = threading.Event(), scorer.score
    monkeypatch.setattr(scorer, "score", lambda *task: gate.wait(60) and score(*task))
    app = run("tune", trials="20", sessions="s3", seed="8")
    first = app.session_state["search-job"].local
    app.selectbox(key="tune-target").select("codex").run()
    gate.set()
    first.wait()
    assert first.record.status != "finished" and finished(app).session_state["search-job"].is_complete


def test_a_search_goes_on_while_another_tab_follows_it(own, monkeypatch):
    gate, score = threading.Event(), scorer.score
    monkeypatch.setattr(scorer, "score", lambda *task: gate.wait(60) and score(*task))
    for tab in ("stays", "leaves"):
        monkeypatch.setattr(tuning_job, "_tab_id", lambda tab=tab: tab)
        app = run("tune", trials="20", sessions="s3", seed="9")
    shared = app.session_state["search-job"].local
    checked(app.selectbox(key="tune-target").select("codex").run())
    gate.set()
    assert shared.wait(60) and shared.record.status == "finished"
    app.session_state["search-job"].local.wait()


def test_a_sweep_runs_and_a_wrong_value_is_explained(own):
    app = finished(tuned(sessions="s1", view="Sweep", y="compaction.keep_recent"), "sweep")
    result = app.session_state["sweep-job"].result
    assert [axis.key for axis in result.axes] == ["compaction.threshold", "compaction.keep_recent"]
    assert "Click a value to see its sessions" in words(app)
    assert "must be a whole number" in words(
        checked(app.text_input(key="tune-compaction.threshold").input("lots").run())
    )
