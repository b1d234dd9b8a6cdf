"""Commands say what to do next, and warn of totals that would mislead."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from ctxlab.compare import wording
from ctxlab.compare.comparison import compare
from ctxlab.compare.groups import grouped
from ctxlab.compare.predictions import Predictor
from ctxlab.errors import CtxlabError
from ctxlab.formats.report import Report
from ctxlab.importer.files import find_files
from ctxlab.model import Usage
from ctxlab.store.duplicates import runs_stored_twice
from ctxlab.store.queries import summaries
from tests.compare.logs import write_session
from tests.prices.sessions import call, session_of, stored

MODEL = "claude-sonnet-4-5"


def session(name, prompts=(1000,), time=None, **facts):
    turns = (call(MODEL, Usage(input=prompt), time=time) for prompt in prompts)
    return replace(session_of(*turns, id=name), **facts)


def by_arm(sessions):
    store = stored(*sessions)
    return compare(grouped(summaries(store, store.prices()), "arm"), {}, Predictor(store, store.prices()))


def drawn(arm, agent, count, **labels):
    facts = {"agent": agent, "labels": {"arm": arm} | labels}
    return [session(f"{arm}-{agent}-{number}", **facts) for number in range(count)]


def test_import_without_a_path_offers_the_agents_folders(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    (tmp_path / ".gemini/tmp/project/chats").mkdir(parents=True)
    code, _, errors = run("import")
    assert code == 2 and f"For Gemini CLI: ctxlab import {tmp_path}/.gemini/tmp/*/chats" in errors


def test_a_virtual_environments_packages_are_not_read(tmp_path):
    write_session(tmp_path / "agent", "a", {})
    (packages := tmp_path / "agent/venv/lib/site-packages").mkdir(parents=True)
    (packages / "schema.json").write_text("{}")
    assert [file.content.name for file in find_files([tmp_path], Report())] == ["a.jsonl"]


@pytest.mark.slow
def test_a_samples_short_name_is_completed(run, tmp_path):
    stored(session("a"), path=tmp_path / "db")
    assert "Did you mean sample-chat?" in run("audit", "chat")[2]
    assert "lists the ids" in run("audit", "chats")[2]


def test_a_run_that_is_stored_from_two_kinds_of_log_is_named(run, tmp_path):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    store = stored(
        session("dump", (900, 1900), now, format="langgraph"),
        session("trace", (900, 1900), now + timedelta(seconds=1), format="otel"),
        session("other-bill", (900, 1901), now, format="otel"),
        *(session(f"same-format-{number}", (800, 1800), now) for number in "12"),
        session("today", (700, 1700), now, format="otel"),
        session("yesterday", (700, 1700), now - timedelta(days=1)),
        path=tmp_path / "db",
    )
    assert runs_stored_twice(store) == [["dump", "trace"]]
    assert "Counted twice: 1 run stored from two kinds of log, such as dump and trace." in run("sessions")[2]


def test_missing_arms_are_explained():
    with pytest.raises(CtxlabError, match=r"--control 50%.*ctxlab import FOLDER"):
        by_arm([session("a")])
    with pytest.raises(CtxlabError, match=r"with 2 sessions. It is too early to tell"):
        by_arm(drawn("policy", "langchain", 2))


@pytest.mark.parametrize(("controls", "is_randomised"), [(0, False), (4, True)])
def test_arms_that_differ_in_their_agents_are_not_called_randomised(controls, is_randomised):
    first = drawn("control", "langchain", controls) + drawn("policy", "langchain", 10 - controls)
    found = by_arm(first + drawn("control", "pydantic-ai", 5) + drawn("policy", "pydantic-ai", 5))
    assert found.randomised == is_randomised
    assert any("differ in their agents" in note for note in found.notes) != is_randomised


def test_a_pass_rate_falls_by_no_more_than_all_of_it():
    found = by_arm(drawn("control", "a", 5, score="pass") + drawn("policy", "a", 5, score="fail"))
    score = found.groups[1].measures["score"]
    assert score.low == score.change == -1 < score.high < 0
    intervals = {row["Measure"]: row["95% interval"] for row in wording.table(found, found.groups[1])}
    assert intervals["Tool errors"] == "none in either"
