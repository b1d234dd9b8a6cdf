import pytest
from msgspec.structs import replace

from ctxlab.tune import wording
from ctxlab.tune.figures import intervals
from ctxlab.tune.folds import repository_of, split
from ctxlab.tune.replaying import Score
from tests.tune.libraries import library, tuned


@pytest.mark.parametrize(
    "project",
    [
        "shop",
        "/home/dev/shop/",
        "C:\\work\\shop",
        "/srv/shop/.worktrees/2",
        "/srv/shop/.claude/worktrees/fix-tax",
    ],
)
def test_clones_and_nested_worktrees_are_one_repository(project):
    assert repository_of(project) == "shop"


@pytest.mark.parametrize("seed", range(5))
def test_no_repository_is_on_both_sides_of_a_fold(seed):
    repositories = "abacdbeaafc"
    found = split(repositories, range(len(repositories)), seed)
    assert found.is_by_repository and len(found.groups) == 6
    assert sorted(at for fold in found.folds for at in fold.held_out) == list(range(len(repositories)))
    for fold in found.folds:
        assert not {repositories[at] for at in fold.training} & {repositories[at] for at in fold.held_out}


@pytest.mark.parametrize(("repositories", "folds"), [("aaaaaa", 4), ("aabbcc", 4), ("abcd", 0)])
def test_too_few_repositories_fall_back_on_sessions(repositories, folds):
    found = split(repositories, [1] * len(repositories), 0)
    assert (found.is_by_repository, len(found.folds)) == (False, folds)
    assert all(fold.held_out for fold in found.folds)


def test_the_answer_says_what_was_held_out():
    sessions = library(5, turns=40)
    alike = tuned(sessions, trials=8)
    assert "with sessions held out" in wording.check(alike)
    assert any("holds out single sessions" in note for note in wording.notes(alike))

    projects = ["/one/shop", "/two/shop", "/blog", "/game", "/maps"]
    apart = tuned([replace(it, project=name) for it, name in zip(sessions, projects, strict=True)], trials=8)
    assert [0, 1] in [sorted(fold.held_out) for fold in apart.folds]
    assert "with repositories held out" in wording.check(apart)
    assert not any("single sessions" in note for note in wording.notes(apart))


def test_the_interval_resamples_whole_repositories():
    logged = [Score(10, 0, 1, 0, 0, 0, 0)] * 100
    scores = [score._replace(cost_usd=5 if at < 50 else 9) for at, score in enumerate(logged)]
    costs, _ = intervals(scores, logged, 0, [range(50), range(50, 100)])
    assert costs == pytest.approx((-0.5, -0.1))
