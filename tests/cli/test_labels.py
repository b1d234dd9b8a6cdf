import json
from datetime import UTC, datetime, timedelta

import pytest

from ctxlab.cli.filters import parse_filters
from ctxlab.importer import import_logs
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from ctxlab.store.selecting import SessionFacts, session_facts
from tests.compare.logs import write_session

NOW = datetime.now(UTC)


def write_logs(folder):
    write_session(
        folder, "a", {"release": "1", "tags": "eu,prod"}, agent="claude-cli", project="/work/shop",
        time=datetime(2026, 1, 31, 23, 30, tzinfo=UTC),
    )  # fmt: skip
    write_session(
        folder, "b", {"release": "2", "user": "u[1]"}, model="gpt-5", project="C:\\code\\blog", time=NOW
    )
    write_session(folder, "c", {"release": "2"}, model="gpt-5-mini", time=NOW - timedelta(days=9))
    write_session(folder, "d", {})
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    import_logs(store := Store(), [write_logs(tmp_path_factory.mktemp("logs"))])
    return store


@pytest.fixture
def logs(tmp_path, run):
    folder = write_logs(tmp_path / "logs")
    assert run("import", folder)[0] == 0
    return folder


def listed(run, *filters):
    code, out, _ = run("sessions", "--json", *filters)
    assert code == 0
    return {row["id"]: row["labels"] for row in json.loads(out)}


def test_each_filter_chooses_its_sessions(store, monkeypatch):
    sessions = session_facts(store)

    def chosen(**options):
        return "".join(sorted(session.id for session in parse_filters(**options).apply(sessions)))

    assert chosen(label=["release=2"]) == "bc"
    assert chosen(label=["release=1", "release=2"]) == chosen(label=["release=*"]) == "abc"
    assert chosen(label=["release=2", "user=u[1]"]) == "b"
    assert chosen(label=["tags=prod"]) == chosen(agent=["claudecode"]) == chosen(agent=["claude"]) == "a"
    assert (chosen(model=["gpt-5"]), chosen(model=["GPT-5*"])) == ("b", "bc")
    assert (chosen(project=["shop", "blog"]), chosen(project=["/work/*"])) == ("ab", "a")
    assert chosen(project=["/work/shop/", "blog\\"]) == "ab"
    assert chosen(label=["user=U[1]"]) == chosen(project=["Shop"]) == ""  # `compare` tells these apart too
    monkeypatch.chdir("/")
    assert chosen(project=["./work/shop"]) == "a"
    assert chosen(since="7d") == "b"
    assert chosen(since="2026-01-31", until="2026-01-31") == "a"
    assert chosen(until="2026-02-01T01:00+02:00") == ""


def test_a_filter_that_matches_nothing_is_named_with_what_it_could_match(store):
    sessions = session_facts(store)

    def why(**options):
        return parse_filters(**options).why_none_pass(sessions)

    assert "the label relase. Labels in use: release, user, tags." in why(label=["relase=2"])
    assert "the label release=3 or 4. Values in use: 2, 1." in why(label=["release=3", "release=4"])
    assert "the model gpt. Values in use: claude-sonnet-4-5, gpt-5, gpt-5-mini." in why(model=["gpt"])
    assert "They started from 2026-01-31 to" in why(until="2020-01-01")
    assert "none passes them all" in why(label=["release=1"], model=["gpt-5"])


def test_a_sample_is_the_same_each_time_and_a_larger_one_holds_it(store):
    def drawn(count, sessions):
        return {session.id for session in parse_filters(sample=count).apply(sessions)}

    sessions = session_facts(store)
    assert len(drawn(2, sessions)) == 2
    assert drawn(2, sessions) == drawn(2, reversed(sessions)) < drawn(3, sessions)


def test_the_light_query_agrees_with_the_summaries(store):
    full = summaries(store, store.prices())
    names = SessionFacts.__dataclass_fields__
    assert session_facts(store) == [SessionFacts(*(getattr(row, name) for name in names)) for row in full]


def test_a_users_labels_outlast_a_changed_log_and_a_rebuild(run, logs):
    assert run("label", "a", "--set", "release=1.1", "--set", "team=x", "--remove", "tags")[0] == 0
    write_session(logs, "a", {"release": "1", "tags": "eu", "branch": "new"}, prompts=(900, 1900))
    assert "1 new or changed" in run("import", logs)[1]
    run("rebuild", "--all")
    labels = {"branch": "new", "release": "1.1", "team": "x"}
    assert listed(run)["a"] == labels
    assert json.loads(run("export", "a")[1].splitlines()[0])["labels"] == labels


def test_importing_a_grown_folder_under_a_new_label_leaves_the_earlier_sessions(run, logs):
    run("import", logs, "--label", "release=before")
    write_session(logs, "e", {})
    assert "Left an earlier --label on 4 sessions" in run("import", logs, "--label", "release=after")[2]
    releases = {key: labels["release"] for key, labels in listed(run).items()}
    assert releases == dict.fromkeys("abcd", "before") | {"e": "after"}
    run("label", "a", "--remove", "release")
    run("import", logs / "a.jsonl", "--label", "release=again")
    assert listed(run)["a"]["release"] == "again"


def test_delete_takes_filters_and_the_labels_go_too(run, logs):
    run("label", "--label", "release=2", "--set", "note=private")
    assert run("delete")[0] == 2
    assert run("delete", "--label", "release=9")[0] == 1
    assert "--project is empty" in run("delete", "--project", "")[2]  # c and d have none
    assert json.loads(run("delete", "--label", "note=private", "--json")[1]) == {"deleted": ["b", "c"]}
    assert listed(run).keys() == {"a", "d"}
    run("import", logs)
    assert listed(run)["c"] == {"release": "2"}


def test_tune_takes_filters(run, logs):
    sweep = ("--sweep", "budget.total=9k", "--workers", 1, "--json")
    code, out, _ = run("tune", *sweep, "--model", "gpt-5")
    cost = json.loads(run("sessions", "--json", "--model", "gpt-5")[1])[0]["cost_usd"]
    assert (code, json.loads(out)["logged"]["cost_usd"]) == (0, pytest.approx(cost))
    assert "No session passes" in run("tune", logs, *sweep, "--model", "none")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sessions", "--label", "release"], "a key and a value"),
        (["sessions", "--since", "yesterday"], "is not a time"),
        (["import", "logs", "--label", "a=\x1b[2J"], "printable"),
        (["label", "a"], "Say what to change"),
    ],
)
def test_bad_input_is_named(run, arguments, cause):
    code, _, errors = run(*arguments)
    assert (code, cause in errors) == (1, True)
