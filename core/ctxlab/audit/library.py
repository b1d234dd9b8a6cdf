"""Audits many sessions on workers, and saves the results so that only what changes is audited again."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from datetime import date
from functools import cache
from typing import NamedTuple

import msgspec

from ctxlab.audit.results import AuditOptions, SavedAudit, audit_packed, audit_version
from ctxlab.audit.thresholds import Breach, Thresholds
from ctxlab.json_text import fingerprint
from ctxlab.prices import Prices
from ctxlab.store import Store
from ctxlab.store.audits import audit_problems, content_hashes, save_audits, saved_audits
from ctxlab.store.queries import Summary

TURNS_PER_TASK = 300
"""Under a second of work: long enough to be worth sending, short enough to stop promptly."""
MAX_SESSIONS_PER_TASK = 20
MAX_TASKS_WAITING = 16
"""Bounds the sessions that are held in memory."""
FIRST_SAVE_SECONDS, MAX_SAVE_SECONDS = 2, 20
"""Saves grow rarer as a run goes on, since each one makes the Sessions page draw itself again."""
POLL_EVERY_SECONDS = 0.2
NOT_AUDITED = "It has not been audited yet."


class Coverage(NamedTuple):
    """Sorts some sessions by the state of their audits."""

    audited: list[Summary]
    pending: list[Summary]
    problems: dict[str, str]
    """Why each of the others could not be audited, by id."""


class LibraryAudit:
    """The audits of a store's sessions, under one set of prices and options."""

    def __init__(
        self,
        store: Store,
        sessions: Iterable[Summary],
        prices: Prices,
        options: AuditOptions,
        results: Store | None = None,
    ) -> None:
        """The audits are saved in `results`, which by default is the store that holds the sessions."""
        self.store, self.prices, self.options, self.results = store, prices, options, results or store
        contents, terms = content_hashes(store), cache(self._terms)
        setup = f"{audit_version()} {options} {self.results is store}"
        self.fingerprints: dict[str, str] = {}
        """By session: a hash of all that its audit depends on."""
        for session in sessions:
            day = session.started and session.started.date()
            # The bill changes when another session takes over some of this one's calls.
            bill = session.turns, session.prompt_tokens, session.cost_usd
            prices_used = [terms(model, day) for model in session.models or [""]]
            content = contents.get(session.id)
            self.fingerprints[session.id] = fingerprint(setup, session.id, content, bill, prices_used)

    def coverage(self, sessions: Iterable[Summary]) -> Coverage:
        saved, coverage = audit_problems(self.results), Coverage([], [], {})
        for session in sessions:
            if (problem := saved.get(self.fingerprints[session.id])) is None:
                coverage.pending.append(session)
            elif problem:
                coverage.problems[session.id] = problem
            else:
                coverage.audited.append(session)
        return coverage

    def run(
        self,
        sessions: Iterable[Summary],
        executor: Executor,
        progress: Callable[[float], object] = lambda _: None,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> int:
        """Audits those of the sessions that need it, in order, and returns how many it audited.

        What is finished is saved, however the work ends.
        """
        pending = self.coverage(sessions).pending
        tasks, done, saved_at, pause = _tasks(pending), 0, time.monotonic(), float(FIRST_SAVE_SECONDS)
        running: set[Future[list[SavedAudit]]] = set()
        unsaved: list[SavedAudit] = []
        try:
            while True:
                if should_stop():
                    tasks, running = iter(()), {future for future in running if not future.cancel()}
                if ids := len(running) < MAX_TASKS_WAITING and next(tasks, None):
                    running.add(self._submit(executor, ids))
                elif not running:
                    return done
                finished, running = wait(running, 0 if ids else POLL_EVERY_SECONDS, FIRST_COMPLETED)
                for future in finished:
                    unsaved += future.result()
                    done += len(future.result())
                progress(done / len(pending))
                if time.monotonic() > saved_at + pause and unsaved:
                    self._save(unsaved)
                    unsaved, saved_at, pause = [], time.monotonic(), min(MAX_SAVE_SECONDS, 1.5 * pause)
        finally:
            for future in running:
                future.cancel()
            self._save(unsaved)

    def breaches(self, sessions: Sequence[Summary], thresholds: Thresholds) -> Iterator[tuple[str, Breach]]:
        """Yields each session's id with each limit that it exceeds. Without an audit, it exceeds any."""
        if not thresholds:
            return
        audits = self._saved(sessions, "problem", "findings", "checklist", "gaps", "unchecked")
        for session in sessions:
            audit = audits.get(session.id, SavedAudit(session.id, NOT_AUDITED))
            if audit.problem:
                yield session.id, Breach("not-audited", audit.problem)
            else:
                yield from ((session.id, breach) for breach in thresholds.breaches(audit, session))

    def rereads(self, sessions: Iterable[Summary]) -> dict[str, int]:
        """Returns the number of re-reads in each of the sessions for which it is known."""
        audits = self._saved(sessions, "rereads").items()
        return {key: audit.rereads for key, audit in audits if audit.rereads is not None}

    def _saved(self, sessions: Iterable[Summary], *fields: str) -> dict[str, SavedAudit]:
        rows = saved_audits(self.results, [self.fingerprints[session.id] for session in sessions], *fields)
        return {audit.session_id: audit for audit in msgspec.convert(rows, list[SavedAudit])}

    def _terms(self, model: str, day: date | None) -> str:
        """Hashes a model's own prices and window, so that another model's leave its audits alone."""
        terms = self.prices.pricing(model, day), self.prices.limits(model), self.prices.overrides.get(model)
        return fingerprint(repr(terms))

    def _submit(self, executor: Executor, session_ids: Sequence[str]) -> Future[list[SavedAudit]]:
        packed = msgspec.msgpack.encode(self.store.load_many(session_ids))
        return executor.submit(audit_packed, packed, self.prices, self.options, audit_version())

    def _save(self, audits: Sequence[SavedAudit]) -> None:
        options, is_stored = msgspec.json.encode(self.options).decode(), self.results is self.store
        rows = msgspec.to_builtins(audits)
        for row in rows:
            row.update(options=options, is_stored=is_stored, fingerprint=self.fingerprints[row["session_id"]])
        save_audits(self.results, rows)


def is_quick(sessions: Iterable[Summary]) -> bool:
    """Whether auditing these takes less time than starting worker processes would."""
    return sum(session.turns for session in sessions) <= 2 * TURNS_PER_TASK


def _tasks(sessions: Iterable[Summary]) -> Iterator[list[str]]:
    """Groups short sessions, since loading one takes nearly as long as loading twenty."""
    ids: list[str] = []
    turns = 0
    for session in sessions:
        ids.append(session.id)
        turns += session.turns
        if turns >= TURNS_PER_TASK or len(ids) == MAX_SESSIONS_PER_TASK:
            yield ids
            ids, turns = [], 0
    if ids:
        yield ids
