import pytest
from msgspec.structs import replace

from ctxlab.model import StatedTotal, Usage
from ctxlab.prices import Prices
from ctxlab.prices.comparison import agent_total
from tests.prices.sessions import call, session_of, thread_of

OPUS = "claude-opus-5"
TURNS = [call(OPUS, Usage(100_000, output=2_000))] * 2
OURS = Usage(200_000, output=4_000)
"""$1.10."""


def sentence(*stated, turns=TURNS):
    session = session_of(*turns, stated=stated)
    total = agent_total(session, Prices().for_session(session))
    return total and total.sentence


@pytest.mark.parametrize(
    ("stated", "said"),
    [
        ([StatedTotal(OPUS, OURS, 1.1)], "is $1.10, the same as ours."),
        ([StatedTotal(f"{OPUS}[1m]", OURS, 1.1)], "is $1.10, the same as ours."),
        ([StatedTotal("", None, 1.1)], "is $1.10, the same as ours."),
        ([StatedTotal("", OURS)], "is 200k prompt and 4k output tokens, the same as ours."),
        (
            [StatedTotal(OPUS, Usage(230_000, output=6_000), 1.3)],
            "is $1.30. It counts 30k prompt and 2k output tokens that no logged call holds, as for a "
            "summary, a title or the session that this one forked from.",
        ),
        (
            [StatedTotal(OPUS, TURNS[0].usage, 0.55)],
            "is $0.55. It leaves out 100k prompt and 2k output tokens that are in the log: it covers only a "
            "part, as when calls were rewound or came after it.",
        ),
        ([StatedTotal(OPUS, OURS, 3.3)], "is $3.30. It uses other prices: at ours, its tokens cost $1.10."),
        ([StatedTotal("", None, 2.0)], "is $2.00. It states no tokens, so the difference cannot be traced."),
        (
            [StatedTotal(OPUS, OURS, 1.1), StatedTotal("claude-haiku-4-5", Usage(100_000), 0.1)],
            "is $1.20. It counts 100k prompt tokens on claude-haiku-4-5 that no logged call holds, as for a "
            "summary, a title or the session that this one forked from.",
        ),
    ],
)
def test_a_difference_is_explained(stated, said):
    assert sentence(*stated) == f"The agent's own total {said}"


def test_a_model_that_the_agent_leaves_out_is_named():
    turns = [*TURNS, call("claude-haiku-4-5", Usage(5_000))]
    assert "leaves out 5k prompt tokens on claude-haiku-4-5" in sentence(
        StatedTotal(OPUS, OURS, 1.1), turns=turns
    )


def test_calls_that_count_elsewhere_are_named():
    turns = [call(OPUS, TURNS[0].usage, inherited=True), TURNS[1]]
    assert "another session holds 1 call" in sentence(StatedTotal(OPUS, OURS, 1.1), turns=turns)


@pytest.mark.parametrize(
    "stated", [[], [StatedTotal(OPUS, Usage(), 0.0)], [StatedTotal(OPUS, rates={"input": 1})]]
)
def test_without_a_total_nothing_is_compared(stated):
    assert sentence(*stated) is None


def test_calls_without_usage_are_named():
    turns = [TURNS[0], call(OPUS, None)]
    assert "usage, which is missing for 1 call" in sentence(StatedTotal(OPUS, OURS, 1.1), turns=turns)


def test_summariser_calls_that_the_agent_leaves_out_are_named():
    session = session_of(*TURNS, stated=(StatedTotal("", OURS),))
    summariser = replace(thread_of(call(OPUS, Usage(9_000)), name="summary"), role="summariser")
    total = agent_total(replace(session, threads=(session.main, summariser)), Prices())
    assert total.differences == ["It leaves out 9k prompt tokens of summariser calls."]


@pytest.mark.parametrize(("cost", "said"), [(1.2, "the same as ours"), (1.1, "leaves out $0.10 of server")])
def test_fees_that_the_agent_leaves_out_are_not_taken_for_other_prices(cost, said):
    turns = [TURNS[0], replace(TURNS[1], server_tools=(("web_search", 10),))]
    assert said in sentence(StatedTotal(OPUS, OURS, cost), turns=turns)
