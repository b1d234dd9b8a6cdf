"""Scores trials on every session: from the store where it can, and on the workers otherwise."""

import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait

from ctxlab.ranking.cache import VectorCache
from ctxlab.ranking.models import Model
from ctxlab.store import Store
from ctxlab.store.trials import Row, save_scores, saved_scores
from ctxlab.store.vectors import stored_vectors
from ctxlab.tune.cohort import Cohort, PackedSession
from ctxlab.tune.replaying import PREPARED_SESSIONS, Score, Trial, score

TURNS_PER_TASK = 3_000
"""A few tenths of a second: long enough to be worth sending, short enough to stop promptly."""
MAX_TRIALS_PER_TASK = 24
SAVE_EVERY_SECONDS = 5
POLL_EVERY_SECONDS = 0.2
Scores = tuple[Score, ...]
"""One for each session, in the cohort's order."""
Task = tuple[PackedSession, Sequence[Trial]]


class Stopped(Exception):
    """The user cancelled."""


class Scorer:
    """Replays trials on the workers and caches the scores. Use it in a `with` block, which saves them."""

    def __init__(
        self,
        cohort: Cohort,
        executor: Executor,
        store: Store | None = None,
        progress: Callable[[float], object] = lambda _: None,
        stop: threading.Event | None = None,
        asked: Callable[[str], Container[Model] | None] = lambda session_id: None,
    ) -> None:
        """`progress` gets the share done of `expected` trials. Without a store, nothing is kept.

        `asked` gives the embedders and rerankers that may run on a session. See `VectorCache`.
        """
        self.cohort, self.expected = cohort, 0
        self.replays = 0
        """How many scores came from a replay, and not from the store."""
        self._executor, self._store, self._progress = executor, store, progress
        self._model_thread = ThreadPoolExecutor(1)
        """Runs the trials that name a model, since workers have neither the vectors nor the user's keys."""
        self._vectors = {
            name: stored_vectors(store, name, asked(name)) if store else VectorCache(asked=asked(name))
            for name in (session.id for session in cohort.sessions)
        }
        self._stop = stop or threading.Event()
        self._asked: set[Trial] = set()
        self._running: dict[Future[list[Score]], Task] = {}
        self._unsaved: list[Row] = []
        self._saved_at = time.monotonic()
        self._known: dict[str, dict[Trial, Score]] = {session.fingerprint: {} for session in cohort.sessions}
        for _, fingerprint, policy, reference, seed, *figures in (
            saved_scores(store, self._known) if store else ()
        ):
            self._known[fingerprint][Trial(policy, reference, seed)] = Score(*figures)

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *_: object) -> None:
        """Cancels pending tasks and saves the finished scores, however the work ended."""
        for future in self._running:
            future.cancel()
        for vectors in self._vectors.values():
            vectors.stop()
        self._model_thread.shutdown(wait=False)
        self._save()

    def start(self, trials: Iterable[Trial]) -> None:
        """Submits trials without waiting. Does nothing if workers cannot keep every session prepared."""
        if len(self.cohort.sessions) <= PREPARED_SESSIONS:
            self._submit(trials)

    def scores(self, trials: Iterable[Trial]) -> dict[Trial, Scores]:
        """Returns each trial's scores, replaying those that are not cached. Raises Stopped."""
        self._submit(wanted := list(trials))
        self._collect()
        known = list(self._known.values())
        return {trial: tuple(of_session[trial] for of_session in known) for trial in wanted}

    def _submit(self, trials: Iterable[Trial]) -> None:
        new = [trial for trial in dict.fromkeys(trials) if trial not in self._asked]
        self._asked.update(new)
        for task in self._tasks([trial for trial in new if not trial.names_model]):
            self._running[self._executor.submit(score, *task)] = task
        for task in self._tasks([trial for trial in new if trial.names_model]):
            self._running[self._model_thread.submit(score, *task, self._vectors[task[0].id])] = task

    def _save(self) -> None:
        if self._store:
            save_scores(self._store, self._unsaved)
        self._unsaved, self._saved_at = [], time.monotonic()

    def _tasks(self, trials: Sequence[Trial]) -> Iterator[Task]:
        """Splits unscored work into tasks, longest session first so that the workers finish together."""
        for session in sorted(self.cohort.sessions, key=lambda session: -session.turns):
            missing = [trial for trial in trials if trial not in self._known[session.fingerprint]]
            size = min(MAX_TRIALS_PER_TASK, max(1, TURNS_PER_TASK // max(1, session.turns)))
            yield from ((session, missing[at : at + size]) for at in range(0, len(missing), size))

    def _collect(self) -> None:
        running = self._running
        turns = max(1, sum(session.turns for session in self.cohort.sessions))
        left = sum(session.turns * len(trials) for session, trials in running.values())
        while True:
            self._progress((len(self._asked) - left / turns) / max(1, self.expected, len(self._asked)))
            if self._stop.is_set():
                raise Stopped
            if not running:
                return
            for future in wait(running, POLL_EVERY_SECONDS, FIRST_COMPLETED).done:
                session, trials = running.pop(future)
                for trial, scored in zip(trials, future.result(), strict=True):
                    self._known[session.fingerprint][trial] = scored
                    self._unsaved.append((session.id, session.fingerprint, *trial, *scored))
                self.replays += len(trials)
                left -= session.turns * len(trials)
            if time.monotonic() > self._saved_at + SAVE_EVERY_SECONDS:
                self._save()
