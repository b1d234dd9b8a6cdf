"""The store's SQL gives what a replay gives."""

import lzma
from collections import Counter

import duckdb
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

from ctxlab.audit.spending import spending
from ctxlab.model import Session, SideCall, StatedTotal, Usage
from ctxlab.prices import Prices
from ctxlab.prices.comparison import agent_total
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.prices.sessions import WHEN, call, session_of, stored
from tests.releases.store_release import STORED
from tests.replay.generated import threads
from tests.replay.scripts import Script

OPUS = "claude-opus-5"
models = st.sampled_from([OPUS, "claude-haiku-5-5", "claude-opus-4-9", "gpt-5.5", "home-made", ""])
counts = st.sampled_from([0, 700, 150_000])
usages = st.builds(
    lambda plain, written, read, output, is_long: Usage(plain + 1, written, read, output, written * is_long),
    *[counts] * 4,
    st.booleans(),
)
calls = st.builds(
    call,
    models,
    st.one_of(usages, usages, st.none()),
    time=st.sampled_from([WHEN, None]),
    tier=st.sampled_from(["", "", "fast", "priority", "batch"]),
    limit=st.sampled_from([None, 900_000]),
    inherited=st.sampled_from([False, False, False, True]),
    extra_usage=st.none() | usages,
    side_calls=st.lists(
        st.builds(SideCall, st.sampled_from(["advisor", "other"]), models, usages), max_size=2
    ).map(tuple),
    server_tools=st.sampled_from([(), (("web_search", 2), ("web_fetch", 1)), (("other", 1), ("none", 0))]),
)
totals = st.builds(StatedTotal, models, st.none() | usages, st.sampled_from([None, 0.0, 2.5]))
bills = st.tuples(
    st.lists(calls, min_size=1, max_size=4), st.lists(calls, max_size=2), st.lists(totals, max_size=2)
)


# Many sessions share a store, which is slow to make. Shrinking such examples would take minutes.
@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(bills, min_size=15, max_size=15))
def test_summaries_spending_and_replay_agree_on_any_bill(drawn):
    sessions = {
        str(at): session_of(*main, helper=helper, stated=tuple(stated), id=str(at))
        for at, (main, helper, stated) in enumerate(drawn)
    }
    store = stored(*sessions.values())
    found = summaries(store, Prices())
    assert len(found) == len(sessions)
    for summary in found:
        replayer = Replayer(sessions[summary.id])
        for name in (
            *("turns", "prompt_tokens", "cost_usd", "cost_is_partial", "unpriced_calls"),
            *("guessed_turns", "guessed_prompt_tokens", "guessed_cost_usd"),
        ):
            assert getattr(summary, name) == approx(getattr(replayer.baseline.totals, name), abs=1e-7), name
        assert summary.price_notes == replayer.baseline.price_notes
        assert summary.agent_total == agent_total(replayer.session, replayer.prices)
        spent = [part.cost_usd or 0 for part in spending(replayer, ()) if part.dimension == "component"]
        assert sum(spent) == approx(summary.cost_usd or 0, abs=1e-7)


def test_a_guess_stays_out_of_the_logged_totals():
    (summary,) = summaries(stored(session_of(call(OPUS, Usage(2_000)), call(OPUS, None))), Prices())
    assert (summary.turns, summary.prompt_tokens, summary.cost_usd) == (2, 2_000, approx(0.01))
    assert (summary.guessed_turns, summary.guessed_prompt_tokens) == (1, 1_000)
    assert summary.guessed_cost_usd > 0 and not summary.is_approximate


def test_one_sessions_stated_prices_do_not_reach_another():
    turn = call("home-made", Usage(1_000))
    stating = session_of(turn, id="a", stated=(StatedTotal("home-made", turn.usage, 2.0),))
    found = summaries(stored(stating, session_of(turn, id="b")), Prices())
    assert [summary.cost_usd for summary in found] == [2, None]


def rows(store, query):
    with store.database.reading() as connection:
        return connection.execute(query).fetchall()


@settings(max_examples=4, phases=[Phase.generate])
@given(st.lists(threads(), min_size=10, max_size=10))
def test_turn_parts_lists_every_window(drawn):
    sessions = [Session(str(at), threads=(thread,)) for at, thread in enumerate(drawn)]
    held, new = Counter(), Counter()
    for session in sessions:
        for turn in session.main.turns:
            for block in session.main.window(turn.number):
                key = session.id, 0, turn.number, block.component, block.tool
                held[key] += block.tokens
                new[key] += block.tokens * (block.id in turn.entered)
    expected = [(*key, tokens, new[key]) for key, tokens in held.items() if tokens]
    assert sorted(rows(stored(*sessions), "FROM turn_parts")) == sorted(expected)


def test_rows_grow_with_the_tools_and_not_with_their_square():
    script = Script().user()
    for number in range(200):
        script.call(f"tool_{number}")
    store = stored(script.say().session())
    assert rows(store, "SELECT count(*) FROM turn_parts")[0][0] > 200**2
    assert rows(store, "SELECT count(*) FROM part_runs")[0][0] < 3 * 200


def test_a_released_database_keeps_its_turn_parts(tmp_path):
    (path := tmp_path / "old.duckdb").write_bytes(
        lzma.decompress((STORED / "0.1.0/ctxlab.duckdb.xz").read_bytes())
    )
    query = "FROM turn_parts ORDER BY ALL"
    with duckdb.connect(path, read_only=True) as connection:
        before = connection.execute(query).fetchall()
    store = Store(path)
    assert rows(store, query) == before
    assert 0 < len(rows(store, "FROM part_runs")) < len(before)
