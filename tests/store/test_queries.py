import pytest

from ctxlab.importer import import_logs
from ctxlab.paths import sample_logs
from ctxlab.prices import Override, Prices
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.formats.claude_logs import Log, agent
from tests.importer.stored import upload

PRICES = Prices({"m": Override(input=1, output=10, cache_read=0.1, cache_write=2, cache_write_1h=4)})


def stored(*logs):
    upload(store := Store(), *logs)
    return store


def test_a_summary_covers_all_threads_and_prices_each_kind_of_token():
    log = Log().talk(1000, model="m")
    log.lines[-1]["message"]["usage"] |= {
        "cache_read_input_tokens": 5000,
        "cache_creation_input_tokens": 300,
        "cache_creation": {"ephemeral_1h_input_tokens": 200},
    }
    log.compact("S")
    (it,) = summaries(
        stored(log, *(agent(name).talk(50, model="m", id=name) for name in ("x", "acompact-1"))), PRICES
    )
    assert (it.threads, it.turns, it.compactions, it.models, it.title) == (2, 3, 1, ["m"], "question 1000")
    assert (it.input_tokens, it.cache_write_tokens, it.cache_read_tokens, it.output_tokens) == (
        1100,
        300,
        5000,
        60,
    )
    assert (it.prompt_tokens, it.peak_prompt_tokens, it.sparkline) == (6400, 6300, [6300])
    assert it.cost_usd == pytest.approx((1100 + 100 * 2 + 200 * 4 + 500 + 600) / 1e6)


def test_a_long_prompt_is_priced_at_its_tier_as_replay_prices_it():
    store = stored(Log("at").talk(200_000), Log("above").talk(200_001))
    costs = {it.id: it.cost_usd for it in summaries(store, Prices())}
    assert costs["above"] > 1.9 * costs["at"]
    assert costs == pytest.approx({it: Replayer(store.load(it)).baseline.totals.cost_usd for it in costs})


def test_one_unpriced_call_leaves_the_known_part_and_says_so():
    store = stored(Log().talk(100, model="m").talk(200, model="nobody's"))
    (summary,) = summaries(store, PRICES)
    assert (summary.cost_usd, summary.cost_is_partial, summary.unpriced_calls) == (0.0003, True, 1)


def test_newest_first():
    store = stored(Log("a").talk(1), Log("b", minute=5).talk(1))
    assert [it.id for it in summaries(store, PRICES)] == ["b", "a"]


def test_the_samples_add_up_the_same_in_summaries_parts_and_replay():
    import_logs(store := Store(), sample_logs())
    found = summaries(store, Prices())
    assert len(found) == len(sample_logs()) > 0
    for it in found:
        totals = Replayer(store.load(it.id)).baseline.totals
        ((parts,),) = store.database.rows("SELECT sum(tokens) FROM turn_parts WHERE session_id = ?", [it.id])
        assert it.estimated == (it.id != "sample-triage")
        assert parts == it.prompt_tokens == totals.prompt_tokens
        assert totals.cost_usd == pytest.approx(it.cost_usd)
