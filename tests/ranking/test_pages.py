"""The dashboard runs, downloads and sends nothing until a button is pressed."""

import pytest

from ctxlab import workers
from ctxlab.formats.native import write_native
from ctxlab.ui import library
from ctxlab.ui.tune import sweeps, tuning_job
from ctxlab.ui.what_if import trial
from tests.ranking.models import support_session
from tests.ui.app import checked, words
from tests.ui.app import run as page


@pytest.fixture(autouse=True)
def stored(run, tmp_path, monkeypatch):
    (log := tmp_path / "log.jsonl").write_bytes(b"".join(write_native(support_session())))
    assert not run("import", log)[0]
    monkeypatch.setenv("CTXLAB_DB", str(tmp_path / "db"))
    restart()


def restart():
    for cached in (library.asked_models, library._replayer, trial._replayed):
        cached.clear()


def policy(**embedder):
    return {"retrieval": {"max_chunks": 1}, "embedder": embedder}


def press(app, label):
    [button] = [it for it in app.button if it.label == label]
    return checked(button.click().run())


def test_a_link_sends_nothing_until_asked_and_a_restart_needs_no_model(allowed):
    linked = {"session": "scripted", "policy": policy(url=allowed.url)}
    app = page("what_if", **linked)
    assert "needs its embedder to run first" in app.subheader[0].value and allowed.url in words(app)
    assert "Open the policy in What-if" in words(page("live", **linked))
    pinned = page("what_if", session="scripted", policy="as-logged", pins=[linked["policy"]], view="Pinned")
    assert "Open this policy to run its embedder" in words(pinned)
    assert not allowed.requests

    answer = press(app, "Send the text").subheader[0].value
    assert "cheaper" in answer and len(allowed.requests) == 1
    assert "Nothing has been sent" in words(page("what_if", **linked | {"session": "sample-support"}))
    restart()
    assert page("what_if", **linked).subheader[0].value == answer
    assert len(allowed.requests) == 1


def test_the_form_names_a_model_and_a_button_downloads_it(hub):
    app = page(
        "what_if", session="scripted", policy={"retrieval": {"max_chunks": 1}}, **{"more-embedder": "1"}
    )
    checked(app.toggle("policy-embedder").set_value(True).run())
    checked(app.text_input("policy-embedder.query_prefix").set_value("query: ").run())
    checked(app.text_input("policy-embedder.model").set_value(" acme/tiny").run())
    assert app.session_state["selection"].policy["embedder"]["query_prefix"] == "query: "
    assert not hub.fetched
    hub.fails_after = 0
    assert "The connection broke" in words(press(app, "Download and run"))
    hub.fails_after = None
    assert "cheaper" in press(app, "Download and run").subheader[0].value


def test_a_link_that_names_a_folder_does_not_open_it(tmp_path):
    app = page("what_if", session="scripted", policy=policy(model=str(tmp_path)))
    assert "has neither" not in words(app)
    assert "has neither" in words(press(app, "Run the model"))


def test_a_demo_offers_no_model(endpoint, monkeypatch):
    monkeypatch.setenv("CTXLAB_DEMO", "1")
    app = page("what_if", session="sample-support", policy=policy(url=endpoint.url))
    assert "This demo runs no embedder" in words(app)
    assert "Send the text" not in [it.label for it in app.button]


@pytest.mark.slow
def test_tune_sweeps_the_policy_of_what_if_once_asked(endpoint, monkeypatch):
    def finished(kind):
        app.session_state[f"{kind}-job"].local.wait()
        return checked(app.run())

    monkeypatch.setattr(tuning_job, "workers", lambda: workers.workers(1))
    query = {"trials": "20", "view": "Sweep", "x": "embedder.weight", "base": sweeps.WHAT_IF}
    app = page("tune", policy=policy(url=endpoint.url), **query)
    assert "Nothing has been sent" in words(finished("search")) and not endpoint.requests
    press(app, "Send the text")
    assert "Best within the limit of 2% missed: embedder.weight=" in words(finished("sweep"))
    assert len(endpoint.requests) == 1
