"""`ctxlab price`, and what the other commands say about prices."""

import json

import pytest

from ctxlab.model import StatedTotal, Usage
from ctxlab.prices import Prices
from ctxlab.store import Store
from ctxlab.tune.cohort import PackedSession
from ctxlab.tune.replaying import AS_LOGGED, score
from ctxlab.workers import workers
from tests.browser.driving import free_port
from tests.prices.serving import price_server, table
from tests.prices.sessions import call, session_of, stored

NEW = "claude-opus-4-9"
MILLION = Usage(1_000_000)


@pytest.fixture(autouse=True)
def source(monkeypatch):
    """Set for every test, so that none can reach the default address."""
    with price_server() as server:
        monkeypatch.setenv("CTXLAB_PRICES_URL", server.url)
        yield server


@pytest.fixture
def ask(run):
    def ask(*arguments):
        code, out, err = run(*arguments, "--json")
        assert not code, err
        return json.loads(out)

    return ask


def test_a_price_is_built_up_applied_and_reset(run, ask, tmp_path):
    def cost():
        return ask("sessions")[0]["cost_usd"]

    stored(session_of(call("local", Usage(1_000, output=20))), path=tmp_path / "db")
    assert ("unpriced" in run("price", "local", "--input", 2)[2], cost()) == (True, None)
    assert ask("price", "local", "--output", 50, "--window", 8192) == {
        **{"model": "local", "overridden": True, "input": 2, "output": 50},
        **{"cache_read": 2, "cache_write": 2, "cache_write_1h": 2},
        **{"window": 8192, "input_limit": 8192, "price_notes": [], "table": None},
    }
    assert cost() == 0.003
    assert [run("price", "local", "--input", price)[0] for price in ("-1", "nan")] == [2, 2]
    assert (ask("price", "local", "--reset")["overridden"], cost()) == (False, None)


@pytest.mark.parametrize(
    "arguments",
    [[], ["--input", 1], ["--refresh", "--input", 1], ["--refresh", "--reset"], [NEW, "--source", "x"]],
)
def test_flags_that_make_no_sense_are_refused(run, source, arguments):
    assert (run("price", *arguments)[0], source.asked) == (2, [])


@pytest.mark.parametrize("command", [["price", NEW], ["sessions"], ["replay", "s"], ["fidelity", "s"]])
def test_commands_say_what_is_assumed_and_download_nothing(run, ask, source, tmp_path, command):
    stored(session_of(call(NEW, MILLION)), path=tmp_path / "db")
    assert "assumed from claude-opus-4-8" in "".join(run(*command)[1:])
    answer = ask(*command)
    (note,) = (answer[0] if command == ["sessions"] else answer)["price_notes"]
    assert (note["model"], note["kind"], note["assumed_from"]) == (NEW, "assumed", "claude-opus-4-8")
    assert source.asked == []


def test_a_partial_cost_and_the_agents_total_are_shown(run, ask, tmp_path):
    main, helper = call("claude-opus-5", MILLION), [call("home-made", Usage(9))]
    stored(session_of(main, helper=helper, stated=(StatedTotal("", None, 6.0),)), path=tmp_path / "db")
    assert "at least $5.00" in run("sessions")[1]
    assert all(words in run("replay", "s")[1] for words in ("at least $5.00", "own total is $6.00"))
    (listed,), replay = ask("sessions"), ask("replay", "s")
    for totals in (listed, replay["baseline"]):
        assert (totals["cost_usd"], totals["cost_is_partial"]) == (5, True)
    assert listed["agent_total"] == replay["agent_total"]
    assert listed["agent_total"]["cost_usd"] == 6


def test_a_guess_is_listed_beside_the_logged_cost(run, tmp_path):
    stored(session_of(call("claude-opus-5", MILLION), call("claude-opus-5", None)), path=tmp_path / "db")
    assert " $5.00 + ~$0.01" in run("sessions")[1]


def test_a_refreshed_table_is_kept_used_and_forgotten(run, ask, source, tmp_path):
    stored(session_of(call(NEW, MILLION)), path=tmp_path / "db")
    assert ask("price", "--refresh")["table"]["source"] == source.url
    (listed,) = ask("sessions")
    assert (listed["cost_usd"], listed["price_notes"], ask("price", NEW)["window"]) == (7, [], 2_000_000)
    assert ask("price", "claude-opus-4-11")["price_notes"][0]["assumed_from"] == NEW
    assert ask("price", "gpt-5.5")["input"] == 5  # what the download lacks is still known
    assert (ask("price", "--reset")["table"], ask("sessions")[0]["cost_usd"]) == (None, 5)
    assert source.asked == ["/prices"]


def test_worker_processes_see_a_refreshed_table(ask, tmp_path):
    ask("price", "--refresh")
    session = session_of(call(NEW, MILLION))
    subjects = [PackedSession.of(session, prices) for prices in (Prices(), Store(tmp_path / "db").prices())]
    with workers(2) as executor:
        costs = [executor.submit(score, subject, [AS_LOGGED]).result()[0].cost_usd for subject in subjects]
    assert costs == [5, 7]


def test_a_secret_in_the_address_is_sent_but_not_kept(ask, source):
    address = source.url.replace("//", "//me:secret@") + "?token=secret"
    assert ask("price", "--refresh", "--source", address)["table"]["source"] == source.url
    assert source.asked == ["/prices?token=secret"]


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (503, table(), "HTTP 503"),
        (200, b"<html>Sign in</html>", "not a price table"),
        (200, table()[:-20], "not a price table"),
        (200, b"[]", "not a price table"),
        (200, b"7", "not a price table"),
        (200, table(prices=[]), "not a price table"),
        (200, table(prices={"input_mtok": -1}), "not a price table"),
        (200, table(match={"or": [{"regex": "("}]}), "not a price table"),
    ],
    ids=range(8),
)
def test_a_failed_refresh_says_why_and_loses_nothing(run, ask, source, status, body, reason):
    before = ask("price", NEW, "--refresh")
    source.status, source.body = status, body
    code, _, err = run("price", "--refresh")
    assert (code, reason in err, "unchanged" in err) == (1, True, True)
    assert ask("price", NEW) == before


@pytest.mark.parametrize("address", ["http://127.0.0.1:{}/", "nonsense", "", "http://["])
def test_an_address_that_cannot_be_reached_is_a_clear_error(run, address):
    code, _, err = run("price", "--refresh", "--source", address.format(free_port()))
    assert (code, "Could not refresh prices" in err) == (1, True)
