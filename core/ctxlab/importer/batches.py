"""Reads and saves in batches. Each is one transaction, so a session is listed whole or not at all."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from ctxlab.formats.messages import MessageList
from ctxlab.formats.registry import readers
from ctxlab.formats.report import Problem, Report
from ctxlab.formats.source import Source, StoredSources
from ctxlab.importer.files import NO_CALL, LogFile
from ctxlab.importer.fragments import Fragments, has_records_of
from ctxlab.importer.misread import FORMER_READER, FORMER_VERSION, as_message_lists, misread_files
from ctxlab.importer.order import newest_first
from ctxlab.importer.pool import WORKERS, import_pool, is_large_import
from ctxlab.importer.sessions import BuiltSession, SplitFile, build, split
from ctxlab.importer.tracking import FileTracker, Progress
from ctxlab.store.store import SeenFile, Store
from ctxlab.workers import local_pool

FIRST_BATCH_BYTES = 100_000
BATCH_BYTES = 32 << 20
BATCH_SESSIONS = 500
REBUILT_TOGETHER = 50
FILES_AHEAD = 32
Results = dict[str, BuiltSession]
Problems = dict[str, list[Problem]]
"""By path."""


@dataclass
class _Batch:
    splits: list[tuple[LogFile, SplitFile]] = field(default_factory=list)
    session_ids: set[str] = field(default_factory=set)
    size: int = 0
    builds: dict[str, Future[BuiltSession]] = field(default_factory=dict)

    def is_full(self, limit: int) -> bool:
        return self.size >= limit or len(self.session_ids) >= BATCH_SESSIONS


def read_files(
    store: Store,
    files: FileTracker,
    unread: Sequence[LogFile],
    progress: Progress,
    processes: bool | Executor,
    on_first: Callable[[], object] = lambda: None,
    labels: Mapping[str, str] | None = None,
    model: str = "",
) -> list[str]:
    """Stores the files' sessions, newest first, and returns the ids of those that changed."""
    is_large, queue = is_large_import(unread), deque(newest_first(unread))
    workers = (
        nullcontext(processes) if isinstance(processes, Executor) else import_pool(processes and is_large)
    )
    with store.database.importing() if is_large else nullcontext(), workers as pool:
        total = sum(file.likely_size for file in queue)
        run = _BatchImporter(store, files, Fragments(store), pool, progress, labels, model, total)
        batches, waiting = run.batches(queue, FIRST_BATCH_BYTES if is_large else BATCH_BYTES), _Batch()
        if is_large:  # the user is waiting for something to open, so nothing goes ahead of this batch
            run.start(first := next(batches))
            run.save(first)
            on_first()
        # The workers build one batch while the one before it is saved.
        for batch in batches:
            if batch.session_ids & waiting.session_ids:
                run.save(waiting)
                waiting = _Batch()
            run.start(batch)
            run.save(waiting)
            waiting = batch
        pool.shutdown(wait=False)  # ending takes the workers a while, so they do it during the last save
        run.save(waiting)
    return run.changed


def read_stored(
    store: Store,
    session_ids: Sequence[str],
    report: Report,
    progress: Progress,
    processes: bool,
    model: str = "",
) -> list[str]:
    """Builds sessions again from their stored sources, and returns the ids of those that it built.

    One that cannot be built stays as it is. A `model` is assumed, from now on, for calls that name none.
    """
    changed: list[str] = []
    fragments, has_calls = Fragments(store), set().union(*store.session_ids_by_reader().values())
    with local_pool(WORKERS, processes and len(session_ids) > REBUILT_TOGETHER) as pool:
        for start in range(0, len(session_ids), REBUILT_TOGETHER):
            stored = store.sources_of(session_ids[start : start + REBUILT_TOGETHER])
            builds = {key: pool.submit(build, kept.reader, kept, (), model) for key, kept in stored.items()}
            results = {session_id: pending.result() for session_id, pending in builds.items()}
            for session_id, result in results.items():
                report.merge(result.report)
                if result.tables and not result.kept and session_id in has_calls:
                    result.tables = None
                    report.skip(stored[session_id].sources[0].path, NO_CALL)
            changed += _save(store, results, fragments.wholes(_kept(results), {}))
            progress((start + len(stored)) / len(session_ids))
    return changed


def _accepted(found: SplitFile, results: Results) -> list[Source]:
    return [source for _, source in found.sources if source.digest not in results[source.session_id].refused]


def _kept(results: Results) -> dict[str, StoredSources]:
    return {session_id: result.kept for session_id, result in results.items() if result.kept}


def _save(
    store: Store,
    results: Results,
    wholes: dict[str, str],
    files: Sequence[SeenFile] = (),
    labels: Mapping[str, str] | None = None,
) -> list[str]:
    """Stores the sessions, except the fragments in `wholes`, and returns the ids of those that changed."""
    tables = {key: result.tables for key, result in results.items() if result.tables and key not in wholes}
    store.save(tables, files, wholes, labels)
    return [session_id for session_id in _kept(results) if session_id not in wholes]


@dataclass
class _BatchImporter:
    store: Store
    files: FileTracker
    fragments: Fragments
    pool: Executor
    progress: Progress
    labels: Mapping[str, str] | None
    model: str
    total_bytes: int
    done_bytes: float = 0
    changed: list[str] = field(default_factory=list)

    def batches(self, queue: deque[LogFile], limit: int) -> Iterator[_Batch]:
        """Splits the files and groups them in batches. One session's neighbouring files stay together.

        The first batch is full at `limit` bytes. If that is to be a small one, no file is read ahead of it.
        """
        batch = _Batch()
        ahead: deque[tuple[LogFile, Future[SplitFile]]] = deque()
        while queue or ahead:
            while queue and len(ahead) < (FILES_AHEAD if limit == BATCH_BYTES else 1):
                ahead.append((file := queue.popleft(), self.pool.submit(split, file)))
            file, pending = ahead.popleft()
            found = pending.result()
            ids = {source.session_id for _, source in found.sources}
            if found.reader:
                for companion in self.files.unread_companions(file, found.reader, ids):
                    ahead.appendleft((companion, self.pool.submit(split, companion)))
                    self.total_bytes += companion.likely_size
            if batch.is_full(limit) and ids and not ids & batch.session_ids:
                yield batch
                batch, limit = _Batch(), BATCH_BYTES
            batch.splits.append((file, found))
            batch.session_ids |= ids
            batch.size += file.likely_size
        yield batch

    def start(self, batch: _Batch) -> None:
        """Has the workers build the batch's sessions, the largest first, from stored and new sources."""
        stored = self.store.sources_of(batch.session_ids)
        sources: dict[str, list[Source]] = defaultdict(list)
        for reader, source in (entry for _, found in batch.splits for entry in found.sources):
            kept = stored.get(source.session_id)
            if kept and kept.reader == FORMER_READER.get(reader) and (again := _split_again(kept)):
                sources[source.session_id] += (replace(old, session_id=source.session_id) for old in again)
                del stored[source.session_id]
        reader_of = {session_id: kept.reader for session_id, kept in stored.items()}
        for _, found in batch.splits:
            offered, found.sources = found.sources, []
            for reader, source in offered:
                if (owner := reader_of.setdefault(source.session_id, reader)) == reader:
                    found.sources.append((reader, source))
                    sources[source.session_id].append(source)
                else:
                    taken = f"session {source.session_id} is already stored from a {owner} log"
                    found.report.skip(source.path, f"{taken}; delete it to import this one")
                    found.is_final = False
        for key in sorted(sources, key=lambda key: -sum(source.count for source in sources[key])):
            batch.builds[key] = self.pool.submit(
                build, reader_of[key], stored.get(key), sources[key], self.model
            )

    def save(self, batch: _Batch) -> None:
        """Waits for the batch's sessions, and stores them with what each file gave."""
        results, problems = {}, defaultdict(list)
        for session_id, pending in batch.builds.items():
            results[session_id] = result = pending.result()
            self.files.report.merge(result.report)
            for problem in result.report.problems:
                problems[problem.path].append(problem)
            self.done_bytes += batch.size / len(batch.builds)
            self.progress(min(1.0, self.done_bytes / max(1, self.total_bytes)))
        seen = [self._seen(file, found, results, problems) for file, found in batch.splits]
        self.files.seen += seen
        on_disk = [record for record, (file, _) in zip(seen, batch.splits, strict=True) if file.stamp]
        built = _kept(results)
        wholes = self.fragments.wholes(built, self._as_formerly_stored(batch, built))
        for file, found in batch.splits:
            wholes = dict(self._renamed(file, found, results, wholes)) | wholes
        self.changed += _save(self.store, results, wholes, on_disk, self.labels)
        self.files.wholes |= wholes

    def _seen(self, file: LogFile, found: SplitFile, results: Results, problems: Problems) -> SeenFile:
        """Records what a file gave. If any of it was refused, it gets no stamp, and so is read again."""
        self.files.report.unknown_records += found.report.unknown_records
        kept = _accepted(found, results)
        stamp = self.files.stamp(file) if found.is_final and len(kept) == len(found.sources) else ""
        paths = dict.fromkeys(source.path for _, source in found.sources)
        own = (*found.report.problems, *(problem for path in paths for problem in problems[path]))
        session_ids = dict.fromkeys(source.session_id for source in kept)
        return SeenFile(file.name, stamp, found.reader, tuple(session_ids), own)

    def _renamed(
        self, file: LogFile, found: SplitFile, results: Results, wholes: dict[str, str]
    ) -> Iterator[tuple[str, str]]:
        """Yields the old and new id of a session whose only file now gives its records to another."""
        before = self.files.before.get(file.name)
        gone = set(before.session_ids) - results.keys() - wholes.keys() if before else set()
        if not gone:
            return
        gone -= {
            key for other in self.files.before.values() if other is not before for key in other.session_ids
        }
        for session_id, kept in self.store.sources_of(gone).items():
            former = [source.repacked() for source in kept.sources]
            reader = readers()[kept.reader] if {name for name, _ in found.sources} == {kept.reader} else None
            for new in _accepted(found, results):
                if new.session_id not in wholes and all(
                    new.contains(old) or (reader and has_records_of(reader, new, old)) for old in former
                ):
                    yield session_id, new.session_id

    def _as_formerly_stored(self, batch: _Batch, built: dict[str, StoredSources]) -> dict[str, StoredSources]:
        """Returns the message lists that an earlier release made of these logs, if any such may be stored."""
        session_of = {
            source.path: key
            for key, kept in built.items()
            if FORMER_READER.get(kept.reader) == MessageList.name
            for source in kept.sources
        }
        if not session_of or (MessageList.name, FORMER_VERSION) not in self.store.read_by().values():
            return {}
        lists = defaultdict(list)
        for file, found in batch.splits:
            if any(source.path in session_of for _, source in found.sources):
                for source in as_message_lists(file):
                    lists[session_of.get(source.path)].append(source)
        former = partial(StoredSources, MessageList.name, FORMER_VERSION)
        return {key: former(tuple(own)) for key, own in lists.items() if key}


def _split_again(kept: StoredSources) -> list[Source]:
    """Returns a misread session's sources as the right reader makes them, or nothing if any would be lost."""
    splits = [split(file) for file in misread_files(kept)]
    if len(splits) != len(kept.sources):
        return []
    return [source for found in splits for _, source in found.sources]
