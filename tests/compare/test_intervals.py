import numpy as np
import pytest

from ctxlab.compare import intervals
from ctxlab.compare.comparison import more_needed
from ctxlab.compare.intervals import Change, Contrast
from tests.compare.simulated import CASES, cheaper, costs, coverage, rows


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 200)


@pytest.mark.parametrize(
    ("case", "sizes"),
    [
        ("cost, σ = 1.5", (5, 5)),
        ("cost, σ = 1", (5, 45)),
        ("cost, paired by task", (10, 10)),
        ("cost per user message", (10, 10)),
        ("tool errors", (20, 20)),
    ],
)
def test_intervals_cover_a_known_change(few_resamples, case, sizes):
    assert 0.92 <= coverage(CASES[case], *sizes, trials=400) <= 0.98


def test_the_sessions_said_to_be_needed_find_the_change_about_four_times_in_five(few_resamples):
    random, case = np.random.default_rng(0), cheaper(0.4)
    needed = case(random, 5000, 5000)[0].rows_needed(0.05)
    found = [case(random, needed, needed)[0].change().high < 0 for _ in range(200)]
    assert 0.7 <= np.mean(found) <= 0.9


def test_only_the_smaller_group_needs_more_if_the_other_has_enough():
    sample = costs(np.random.default_rng(0), 506, 0.5)
    contrast = Contrast(rows(sample[:500]), rows(0.7 * sample[500:] / sample[500:].mean()))
    assert 0 < more_needed(contrast) == contrast.rows_needed(0.05) - 6 < 100


def test_a_run_of_equal_counts_is_not_taken_for_proof():
    passed = rows(np.ones(5))
    change = Contrast(passed, passed, is_relative=False, step=1).change()
    assert change.low < -0.45 < change.change == 0 < 0.45 < change.high


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([2], [3], Change(0.5)),
        ([2] * 4, [1] * 50, Change(-0.5)),
        ([0.1] * 7, [0.1] * 9, Change(0, 0, 0)),
        ([0.2] * 5, [0.1] * 5, Change(-0.5, -0.5, -0.5)),
        ([0, 0, 0, 0, 5], [1] * 5, Change(0)),
        ([0] * 5, [1] * 5, Change()),
        ([], [1] * 5, Change()),
    ],
)
@pytest.mark.filterwarnings("error")
def test_groups_that_are_tiny_constant_or_free(before, after, expected):
    assert Contrast(rows(before), rows(after)).change() == expected
