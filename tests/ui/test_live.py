import json

import pytest

from ctxlab import jobs
from ctxlab.importer import import_logs
from ctxlab.live.runs import stored_runs
from ctxlab.store import Store
from tests.browser.logs import write_log
from tests.live.asking import learning, recalling
from tests.live.openai_server import OpenAIServer
from tests.live.server import API_KEY, Fault, Server, tool_use
from tests.ui.app import checked, run, words

POLICY = {"compaction": {"threshold": 20_000, "keep_recent": 2}}
TABS = ("Rerun", "Summaries", "Token counts", "Usable window", "Playbook")


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXLAB_DB", str(path := tmp_path / "live.duckdb"))
    import_logs(Store(path), [write_log(tmp_path / "log.jsonl", 12)])
    return path


@pytest.fixture
def server(monkeypatch):
    with Server([tool_use("Read", file_path="src/module_10.py")]) as started:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", started.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
        yield started


def live(view="Rerun", page="live", **query):
    return run(page, **{"session": "tidy-parser", "turn": "10", "policy": POLICY, "view": view} | query)


def named(widgets, label):
    return next(it for it in widgets if it.label.startswith(label))


def click(app, label):
    return checked(named(app.button, label).click().run())


def sent(app, label):
    click(click(app, label), "Send")
    for job in list(jobs._running.values()):
        assert job.wait(60)
    return checked(app.run())


@pytest.mark.parametrize("view", TABS)
def test_without_a_key_every_tab_answers_and_none_can_send(view):
    app = live(view)
    assert app.subheader[0].value
    assert [it.disabled for it in app.button if it.label.endswith("…")] == [True]


def test_the_exact_request_is_shown_without_a_key_and_follows_hand_edits():
    app = live(blocks="1", request="1")
    named(app.text_area, "Block text").set_value("Rewritten by hand.")
    request = json.loads(checked(app.run()).main.code[-1].value)
    assert request["messages"][-1]["content"][0]["content"][0]["text"] == "Rewritten by hand."
    assert "Rewritten by hand." in app.dataframe[0].value["Content"][0]


def test_nothing_is_sent_before_the_confirmation_or_after_cancelling(server, database):
    app = click(live(), "Rerun…")
    assert server.url in words(app)
    assert "up to about $" in words(app)
    click(app, "Cancel")
    assert (server.requests, stored_runs(Store(database))) == ([], [])


def test_a_link_cannot_choose_the_server(server):
    with Server() as other:
        names = ("url", "base_url", "live-url", "ANTHROPIC_BASE_URL")
        app = sent(live(**dict.fromkeys(names, other.url)), "Rerun…")
        assert (len(server.requests), other.requests) == (1, [])
    assert "1 of 1 rerun chose the same tools" in words(app)


def test_a_typed_key_does_not_follow_a_change_of_server():
    with Server() as first, Server() as second:
        app = live()
        named(app.text_input, "Base URL").set_value(first.url).run()
        named(app.text_input, "API key").set_value(API_KEY).run()
        assert "comes from the password field" in words(app)
        named(app.text_input, "Base URL").set_value(second.url).run()
        assert "did not accept the key" in words(sent(app, "Rerun…"))
        assert API_KEY not in str(second.requests[0].headers)


def test_a_key_can_come_from_the_secrets():
    with Server() as server:
        app = live()
        app.secrets.update(ANTHROPIC_API_KEY=API_KEY, ANTHROPIC_BASE_URL=server.url)
        assert "in Streamlit's secrets" in words(checked(app.run()))
        assert "no call" in words(sent(app, "Rerun…"))


def test_a_retry_that_fails_halfway_does_not_replace_a_finished_run(server):
    server.script(server.answer, "In words.", *[Fault.OVERLOAD] * 3)
    app = sent(live(), "Rerun…")
    named(app.number_input, "Samples").set_value(3)
    said = words(sent(app, "Rerun…"))
    assert (
        "The server is overloaded. Try again later. The server said: Overloaded. Kept so far: 1 of 3" in said
    )
    assert "1 of 1 rerun chose the same tools" in said


def test_an_unpriced_model_says_so_and_is_capped_in_tokens(server):
    app = click(live(model="local-model"), "Rerun…")
    assert "That does not mean free" in words(app)
    assert "1M tokens" in words(app)
    assert "$0" not in words(app)


@pytest.mark.parametrize("is_demo", [False, True])
def test_real_summaries_reach_the_what_if_page_which_sends_nothing(server, database, monkeypatch, is_demo):
    query, before = {}, database.read_bytes()
    if is_demo:
        monkeypatch.setenv("CTXLAB_DEMO", "1")
        query = {"session": "sample-coding", "policy": {"compaction": {"threshold": 60_000}}}

    def missing(**changes):
        return named(live("Cuts", "what_if", **query | changes).metric, "Later-used values missing").value

    server.answer = "Notes without any value."
    assert " to " in missing()
    app = sent(live("Summaries", **query), "Write summaries")
    calls = len(server.requests)
    assert "With real summaries" in words(app)
    assert missing().isdigit()
    moved = live("Summaries", **query | {"policy": {"compaction": {"threshold": 18_000, "keep_recent": 1}}})
    assert "stand-ins" in moved.subheader[0].value
    missing(policy={"compaction": {"threshold": 19_000}})  # a slider's move
    assert len(server.requests) == calls
    assert (database.read_bytes() == before) == is_demo
    click(app, "Delete all")
    assert " to " in missing()


def test_counts_are_shown_against_the_estimate(server):
    app = sent(live("Token counts"), "Count…")
    assert list(app.dataframe[0].value["Counted"]) == [server.count(it.body) for it in server.requests]
    assert "off by a median of" in words(app)


def test_the_usable_window_becomes_the_budget(server):
    server.answer, app = recalling(4_000), live("Usable window")
    named(app.multiselect, "Lengths").set_value([1_000, 4_000])
    app = click(sent(app, "Run the test"), "Use ")
    chosen = app.session_state["selection"]
    assert "Accuracy holds to 1k tokens (6 of 6 right)" in words(app)
    assert chosen.policy == POLICY | {"budget": {"total": chosen.usable}}
    assert 500 < chosen.usable < 2_000


def test_the_playbook_is_shown_step_by_step(server):
    server.answer = learning
    app = sent(live("Playbook"), "Learn…")
    assert "From 12 turns the playbook grew to 2 bullets" in words(app)
    app.session_state["selection"].row = 0
    assert list(checked(app.run()).dataframe[0].value["Bullet"]) == ["List tickets first."]


def test_a_policy_that_cannot_run_or_makes_no_summary_leaves_a_way_on():
    app = live("Summaries", policy={"budget": {"total": "lots"}})
    assert "This policy cannot run" in words(app)
    assert "With stand-ins" in words(click(app, "Compact halfway"))


def test_a_look_at_a_preset_does_not_lose_the_users_own_policy():
    app = live()
    before = app.subheader[0].value
    assert checked(named(app.selectbox, "Policy").select("as-logged").run()).subheader[0].value != before
    assert checked(named(app.selectbox, "Policy").select("Custom").run()).subheader[0].value == before


def test_a_base_url_gets_messages_even_for_an_openai_model():
    app = live(model="gpt-5.1")
    assert "Requests are in OpenAI Responses." in [caption.value for caption in app.caption]
    named(app.text_input, "Base URL").set_value("http://127.0.0.1:8080").run()
    assert "Requests are in Anthropic Messages." in [caption.value for caption in app.caption]


def test_a_local_server_on_chat_completions_needs_no_key_and_history_is_in_utc(database):
    with OpenAIServer() as model:
        app = live(model="local")
        named(app.selectbox, "API").select("openai-chat").run()
        named(app.text_input, "Base URL").set_value(model.url).run()
        assert "no call" in words(sent(app, "Rerun…"))
        assert [call.path for call in model.requests] == ["/v1/chat/completions"]
    counts = live("Token counts")
    assert "has no way to count it" in words(counts) and named(counts.button, "Count").disabled
    (stored,) = stored_runs(Store(database))
    assert live("History").dataframe[0].value["Started"][0] == f"{stored.job.started:%b %d, %H:%M:%S} UTC"
