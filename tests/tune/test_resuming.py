import threading
from dataclasses import replace

import pytest

from ctxlab.errors import CtxlabError
from ctxlab.prices import Override, Prices
from ctxlab.store import Store, database
from ctxlab.store.trials import saved_scores
from ctxlab.tune import cohort
from ctxlab.tune.cohort import PackedSession
from ctxlab.tune.replaying import AS_LOGGED, score
from ctxlab.tune.results import SearchPlan
from ctxlab.tune.scorer import Stopped
from ctxlab.tune.search import searched
from ctxlab.workers import PACKAGE, workers
from tests.replay.scripts import SONNET
from tests.tune.libraries import coding, library, scoring

PLAN = SearchPlan(trials=16)


def run(store, **options):
    with workers(1) as executor, scoring(library(2), executor, store, **options) as scorer:
        return searched(scorer, PLAN), scorer.replays


def test_a_stopped_search_goes_on_from_the_file_to_the_same_findings(tmp_path):
    shares, stop = [], threading.Event()
    whole, every_replay = run(None, progress=shares.append)
    assert shares == pytest.approx(sorted(shares)) and shares[0] < 0.1 and 0.7 < shares[-1] <= 1

    with pytest.raises(Stopped):
        run(Store(tmp_path / "db"), progress=lambda share: share > 0.5 and stop.set(), stop=stop)
    resumed, replays = run(Store(tmp_path / "db"))
    assert resumed.scores == whole.scores and resumed.recommended == whole.recommended
    assert 0 < replays < every_replay / 2
    assert run(Store(tmp_path / "db"))[1] == 0


def test_a_changed_session_price_window_or_engine_is_replayed_again(monkeypatch):
    store = Store()

    def replays(session, **override):
        prices = Prices({SONNET: Override(**override)} if override else {"another": Override(1, 1)})
        with workers(1) as executor, scoring([session], executor, store, prices) as scorer:
            scorer.scores([AS_LOGGED])
        return scorer.replays

    assert [replays(coding("s", 5)), replays(coding("s", 5)), replays(coding("s", 6))] == [1, 0, 1]
    assert [replays(coding("s", 6), input=9), replays(coding("s", 6), input=9, window=9_000)] == [1, 1]
    with store.database.reading() as connection:
        assert connection.execute("SELECT count(*) FROM tuning_scores").fetchall() == [(1,)]

    before = PackedSession.of(coding("s"), Prices())
    monkeypatch.setattr(cohort, "engine_version", lambda: "later")
    assert PackedSession.of(coding("s"), Prices()).fingerprint != before.fingerprint


def test_a_score_that_a_release_saved_is_kept_but_not_reused(tmp_path, monkeypatch):
    released = database.migrations()[:3]
    with monkeypatch.context() as before:
        before.setattr(database, "migrations", lambda: released)
        before.setattr(cohort, "engine_version", lambda: "released")
        fingerprint = PackedSession.of(coding("s"), Prices()).fingerprint
        row = ["s", fingerprint, "{}", None, 0, 99.0, 0, 1, 0, 1, 1, 0]
        with database.Database(tmp_path / "db").writing() as connection:
            connection.execute(f"INSERT INTO tuning_scores VALUES ({', '.join('?' * len(row))})", row)
    store = Store(tmp_path / "db")
    assert saved_scores(store, [fingerprint]) == [(*row, *[None] * 5)]
    with workers(1) as executor, scoring([coding("s")], executor, store) as scorer:
        (fresh,) = scorer.scores([AS_LOGGED])[AS_LOGGED]
    assert (scorer.replays, fresh.turns, fresh.edited_lines > 0) == (1, 41, True)


def test_the_engine_s_version_covers_files_that_exist():
    assert all(any(PACKAGE.glob(pattern)) for pattern in cohort.ENGINE)


def test_a_worker_with_another_engine_refuses():
    with pytest.raises(CtxlabError, match="another version"):
        score(replace(PackedSession.of(coding("s"), Prices()), engine="other"), [AS_LOGGED])
