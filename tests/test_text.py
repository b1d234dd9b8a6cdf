import pytest

import ctxlab
from ctxlab.replay.values import unescaped
from ctxlab.runtime.summaries import SummaryRequest
from ctxlab.text import counted, money, percent, size


@pytest.mark.parametrize(
    ("tokens", "shown"),
    [
        (0, "0"),
        (999, "999"),
        (999.7, "1k"),
        (4_249, "4.2k"),
        (9_960, "10k"),
        (128_400, "128k"),
        (999_600, "1M"),
        (1_454_000, "1.45M"),
        (999_700_000, "1B"),
        (-4_200, "-4.2k"),
    ],
)
def test_sizes(tokens, shown):
    assert size(tokens) == shown


@pytest.mark.parametrize(
    ("dollars", "shown"),
    [(None, "unpriced"), (0, "$0.00"), (0.001, "<$0.01"), (1_234.567, "$1,234.57"), (-4.12, "−$4.12")],
)
def test_money(dollars, shown):
    assert money(dollars) == shown


@pytest.mark.parametrize(
    ("share", "shown"), [(None, "unknown"), (0.0312, "3.1%"), (0.0999, "10%"), (4.49, "449%")]
)
def test_percentages(share, shown):
    assert percent(share) == shown


def test_counts():
    assert [counted(it, "turn") for it in (0, 1, 1_200)] == ["0 turns", "1 turn", "1,200 turns"]


def test_a_known_part_is_a_floor():
    assert [money(it, at_least=True) for it in (1.5, 0.002, None)] == [
        "at least $1.50",
        "at least $0.0020",
        "unpriced",
    ]


def test_text_from_outside_loses_only_its_lone_surrogates():
    assert unescaped(r'"\u00e9\ud83d\ude00 \ud83d \\ud83d"') == '"é😀 \ufffd \\ud83d"'
    assert ctxlab.load_policy("as-logged", ["model=a\udcff"]).model == "a\ufffd"
    assert "b\ufffd" in SummaryRequest.of([], 1).params("a", "b\ud83d")["messages"][0]["content"]
    learner = ctxlab.Learner(ctxlab.Playbook(), lambda params: r'{"lessons": ["c\ud83d"]}', model="a")
    assert learner.learn("An attempt.").lessons == ("c\ufffd",)
