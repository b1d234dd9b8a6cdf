"""The sessions that the dashboard can show: the user's own and the samples. Cached by revision."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import streamlit as st
from streamlit.runtime.scriptrunner import add_script_run_ctx

from ctxlab.explain.verdicts import caveats
from ctxlab.importer import import_logs, outdated
from ctxlab.labels import ARM
from ctxlab.location import resolve, thread_of
from ctxlab.model import Thread
from ctxlab.paths import default_database, experiment_logs, sample_logs
from ctxlab.prices import Prices
from ctxlab.ranking.models import Model
from ctxlab.replay import Replayer
from ctxlab.replay.results import ThreadResult
from ctxlab.store import Store
from ctxlab.store.activity import recorded_under_a_policy
from ctxlab.store.duplicates import runs_stored_twice
from ctxlab.store.queries import Summary, summaries
from ctxlab.store.vectors import stored_vectors
from ctxlab.ui.selection import selection

FIRST_SAMPLE = "sample-coding"


def is_demo() -> bool:
    return bool(os.environ.get("CTXLAB_DEMO"))


@st.cache_resource(show_spinner="Preparing the samples")
def sample_store() -> Store:
    """In memory, so that the samples never count among the user's own sessions."""
    store = Store()
    import_logs(store, [*sample_logs(), *experiment_logs()])
    return store


@dataclass(frozen=True)
class Library:
    store: Store | None
    """None in a demo, which does not so much as open the user's database."""
    revision: str

    @cached_property
    def prices(self) -> Prices:
        return self.store.prices() if self.store else Prices()

    @cached_property
    def stored(self) -> list[Summary]:
        return summaries(self.store, self.prices) if self.store else []

    @cached_property
    def own(self) -> dict[str, Summary]:
        return {session.id: session for session in self.stored if not session.is_duplicate}

    @cached_property
    def duplicates(self) -> dict[str, str]:
        """For each client log that the proxy recorded in full, the recording's id."""
        return {session.id: session.recorded_as for session in self.stored if session.is_duplicate}

    @cached_property
    def outdated(self) -> list[str]:
        """Ids of the sessions that a rebuild would improve."""
        return outdated(self.store) if self.store else []

    @cached_property
    def stored_twice(self) -> list[list[str]]:
        """For each run that was imported from two kinds of log, its sessions' ids."""
        return runs_stored_twice(self.store) if self.store else []

    @cached_property
    def under_a_policy(self) -> set[str]:
        return recorded_under_a_policy(self.store) if self.store else set()

    @cached_property
    def scripted(self) -> dict[str, Summary]:
        """The samples and the experiment."""
        found = sorted(summaries(sample_store(), self.prices), key=lambda row: row.id != FIRST_SAMPLE)
        return {row.id: row for row in found if row.id not in self.own}

    @cached_property
    def samples(self) -> dict[str, Summary]:
        return {key: row for key, row in self.scripted.items() if ARM not in row.labels}

    @cached_property
    def experiment(self) -> dict[str, Summary]:
        """The scripted arms, which only Compare offers."""
        return {key: row for key, row in self.scripted.items() if ARM in row.labels}

    @cached_property
    def all(self) -> dict[str, Summary]:
        return self.own | self.scripted

    def listed(self, *shown: str | None) -> dict[str, Summary]:
        """The sessions to choose from. The experiment is among them only while one of its own is `shown`."""
        return self.all if self.experiment.keys() & shown else self.own | self.samples

    def holder(self, session_id: str) -> Store:
        """Returns the store that holds a session."""
        return self.store if self.store and session_id in self.own else sample_store()

    def replayer(self, session_id: str) -> Replayer:
        return _replayer(self, session_id, self.revision)


@st.cache_resource(max_entries=4, show_spinner="Loading the session")
def _replayer(_library: Library, session_id: str, revision: str) -> Replayer:
    store = _library.holder(session_id)
    vectors = stored_vectors(store, session_id, asked_models(session_id))
    return Replayer(store.load(session_id), _library.prices, vectors)


@st.cache_resource(show_spinner=False)
def asked_models(session_id: str) -> set[Model]:
    """The embedders and rerankers that the user has allowed to run on a session, until the server stops."""
    return set()


def library() -> Library:
    if is_demo():
        return _library("")
    path = default_database().resolve()
    if not path.exists():
        Store(path, _announce_wait)
    return _library(_revision(f"{path} {file_stamp(path)}"))


def file_stamp(database: Path) -> str:
    """Changes whenever the database is written to. It does not open the file."""
    stamps = []
    for file in (database, database.with_name(f"{database.name}.wal")):
        with suppress(FileNotFoundError):  # another process may remove the log at any moment
            status = file.stat()
            stamps.append(f"{status.st_mtime_ns}-{status.st_size}")
    return " ".join(stamps)


@st.cache_resource(max_entries=2, show_spinner=False)
def _revision(file_stamp: str) -> str:
    """Returns a key for the stored sessions. Writing a job or a score leaves it, and so reloads none."""
    path = default_database().resolve()
    return f"{path} {Store(path, _announce_wait).revision()}"


def _announce_wait(message: str) -> None:
    """Shows a toast from a thread of its own, because a cached function would show it again at every hit."""
    toast = threading.Thread(target=lambda: st.toast(message, duration="long"))
    add_script_run_ctx(toast).start()
    toast.join()


@st.cache_resource(max_entries=2, show_spinner=False)
def _library(revision: str) -> Library:
    return Library(Store(default_database(), _announce_wait) if revision else None, revision)


@dataclass(frozen=True)
class SessionView:
    """The session and thread that the user has chosen."""

    library: Library
    replayer: Replayer
    thread: Thread
    turn: int

    @property
    def summary(self) -> Summary:
        return self.library.all[self.replayer.session.id]

    @property
    def result(self) -> ThreadResult:
        """The thread as logged."""
        return self.replayer.baseline.holding(self.thread.id)

    @property
    def caveats(self) -> list[str]:
        return _caveats(self, self.session_key)

    @property
    def session_key(self) -> str:
        """Changes whenever anything worked out from this session must be worked out again."""
        return f"{self.library.revision} {self.replayer.session.id}"

    @property
    def key(self) -> str:
        return f"{self.session_key} {self.thread.id}"


@st.cache_resource(max_entries=4, show_spinner=False)
def _caveats(_view: SessionView, session: str) -> list[str]:
    return caveats(_view.replayer.session, _view.replayer.prices)


def opened(first: Callable[[Library], str] = lambda shelf: next(iter(shelf.all))) -> SessionView:
    """Loads what the user has chosen. By default the `first` session, its main thread and fullest turn."""
    shelf, chosen = library(), selection()
    if recording := shelf.duplicates.get(chosen.session):
        chosen.open(recording)
        chosen.notify("The proxy recorded the session of this log. Showing the recording instead.")
    if chosen.session not in shelf.all:
        missing, instead = chosen.session, shelf.all[first(shelf)]
        if missing:
            chosen.open(instead.id)  # the turn and block were the missing session's
            chosen.notify(
                f"There is no session {missing} here. It may have been deleted. "
                f"Showing “{instead.title or instead.id}” instead."
            )
        chosen.session = instead.id
    replayer = shelf.replayer(chosen.session)
    place, problem = resolve(chosen.location, replayer.session)
    if problem:
        chosen.notify(problem)
    thread = thread_of(replayer.session, place.thread) or replayer.session.main
    turn = place.turn or max(replayer.baseline.turns(thread.id), key=lambda row: row.assembly.tokens).number
    chosen.thread, chosen.turn, chosen.block, chosen.text = place.thread, turn, place.block, place.text
    return SessionView(shelf, replayer, thread, turn)
