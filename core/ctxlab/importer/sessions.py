"""Splits a file into sources, and builds a session's tables from its sources. Both may run in a worker."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace

from ctxlab.builder import main_first
from ctxlab.formats.compression import BadZstandardFileError
from ctxlab.formats.lookalikes import check_session
from ctxlab.formats.reader import Reader
from ctxlab.formats.registry import readers, split_file
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.formats.source import Source, StoredSources
from ctxlab.formats.sqlite import SQLITE
from ctxlab.formats.traces.phoenix import is_span_table
from ctxlab.formats.traces.protobuf import is_protobuf
from ctxlab.importer.binary import binary_kind, is_binary
from ctxlab.importer.files import NO_CALL, FilePart, LogFile
from ctxlab.importer.fragments import current_sources, needed_sources
from ctxlab.importer.tables import Tables, session_tables, source_tables
from ctxlab.labels import ASSUMED_MODEL, TRACE
from ctxlab.model import Block, Session, Thread, Turn
from ctxlab.names import GENERIC_TITLE
from ctxlab.text import clipped
from ctxlab.tokens.sizing import sized_thread

HARNESS_TAG = re.compile(r"</?(?:command|bash)-\w+>")
TITLE_CHARACTERS = 90
# What an unexpected file may begin with and still be worth reading: JSON, a byte order mark, a database.
LOG_OPENINGS = (b"{", b"[", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", SQLITE)


@dataclass
class SplitFile:
    """What one file holds."""

    sources: list[tuple[str, Source]] = field(default_factory=list)
    """Each with its reader's name."""
    report: Report = field(default_factory=Report)
    is_final: bool = True
    """False if reading the same bytes again might go better, as after a missing permission."""

    @property
    def reader(self) -> str:
        """The name of the first source's reader. Empty if the file holds no log."""
        return self.sources[0][0] if self.sources else ""


def get_ready() -> None:
    """Loads what building a session takes: NumPy and the usual vocabulary."""
    sized_thread(Thread("", (Block("user", "ready"),), (Turn(1, added=(0,)),)))


def split(file: LogFile) -> SplitFile:
    """Reads a file into a source for each session in it. What cannot be read is reported, not raised."""
    result = SplitFile()

    @contextmanager
    def blaming(name: str, is_expected: bool = True) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever one file does to a reader, the others must load
            result.is_final &= not isinstance(error, OSError | MemoryError)
            if is_expected or not isinstance(error, UnreadableError):
                result.report.skip(name, _cause(error))

    with blaming(file.name):
        for part in file.parts():
            with blaming(part.name, part.is_expected):
                _split_part(part, result)
    if file.is_expected and not result.sources and not result.report.problems:
        result.report.skip(file.name, "the archive holds no log")
    return result


def _split_part(part: FilePart, result: SplitFile) -> None:
    stream = part.open()
    opening = stream.peek(512)
    if not (part.is_expected or opening.lstrip().startswith(LOG_OPENINGS) or is_span_table(opening)):
        return
    if kind := binary_kind(part.name, opening):
        raise UnreadableError(kind)
    known_problems = len(result.report.problems)
    try:
        reader, sources = split_file(part.name, stream, result.report, part.read_wal)
    except UnreadableError as error:
        if is_binary(opening) and not (is_span_table(opening) or is_protobuf(opening)):
            raise UnreadableError("a binary file, not a log that ctxlab knows") from error
        raise
    result.sources += [(reader.name, source) for source in sources]
    if not sources and len(result.report.problems) == known_problems:
        raise UnreadableError(NO_CALL)


def _cause(error: Exception) -> str:
    """Says why a file was skipped."""
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(
        error, EOFError | gzip.BadGzipFile | BadZstandardFileError | zipfile.BadZipFile | zlib.error
    ):
        return f"a damaged or incomplete archive ({error})"
    return getattr(error, "strerror", None) or f"cannot be read ({type(error).__name__}: {str(error)[:200]})"


@dataclass
class BuiltSession:
    """What became of one session."""

    tables: Tables | None = None
    """None if what is stored stands. Only `sources` if they hold no model call."""
    kept: StoredSources | None = None
    """The sources in `tables`, if they gave a session."""
    refused: set[str] = field(default_factory=set)
    """Digests of the new sources that are not kept."""
    report: Report = field(default_factory=Report)


def build(
    reader_name: str, stored: StoredSources | None, found: Sequence[Source], model: str = ""
) -> BuiltSession:
    """Joins newly found sources to a session's stored ones. Without new ones, reads the stored again.

    A `model` is assumed, from now on, for calls that name none.
    """
    reader, result = readers()[reader_name], BuiltSession()
    old = current_sources(reader, stored) if stored else ()
    model = model or (stored.assumed_model if stored else "")
    sources = needed_sources(reader, old, found)
    is_current = stored is not None and stored.reader_version == reader.version
    if found and is_current and {source.digest for source in sources} == {source.digest for source in old}:
        return result
    try:
        sources = _without_old_versions(reader, sources, found)
        kept = StoredSources(reader.name, reader.version, sources, model)
        tables = _tables(reader, sources, result.report, bool(found), model)
        is_named_by_content = sources[0].digest.startswith(sources[0].session_id)
        if not tables and found and (reader.snapshots or is_named_by_content):
            raise UnreadableError(NO_CALL)  # no other file can bring one, and a stored session must stay
        result.tables, result.kept = source_tables(kept) | tables, kept if tables else None
    except Exception as error:  # whatever one file does to a reader, the others must load
        # Refuse the new sources that also fail alone. If none does, refuse them all.
        failing = [source for source in found if len({*old, *found}) > 1 and _fails(reader, source)] or found
        if rest := [source for source in found if source not in failing]:
            result = build(reader_name, stored, rest, model)
        for source in failing or old[:1]:
            result.report.skip(source.path, _cause(error))
            result.refused.add(source.digest)
    return result


def _fails(reader: Reader, source: Source) -> bool:
    try:
        _tables(reader, (source,), Report())
    except Exception:
        return True
    return False


def _tables(
    reader: Reader, sources: tuple[Source, ...], report: Report, is_new: bool = True, model: str = ""
) -> Tables:
    session = reader.read(sources[0].session_id, sources, report)
    if is_new:  # whatever an earlier release stored must still rebuild
        check_session(session, sources)
    session = sized(_on_model(session, model) if model else session)
    return session_tables(session) if session.threads else {}


def _on_model(session: Session, model: str) -> Session:
    """Gives `model` to the turns that name none, and keeps it in a label for later builds."""
    if all(turn.model for thread in session.threads for turn in thread.turns):
        return session
    threads = tuple(
        replace(thread, turns=tuple(replace(turn, model=turn.model or model) for turn in thread.turns))
        for thread in session.threads
    )
    return replace(session, threads=threads, labels=session.labels | {ASSUMED_MODEL: model})


def _without_old_versions(
    reader: Reader, sources: tuple[Source, ...], found: Sequence[Source]
) -> tuple[Source, ...]:
    """Drops earlier versions of a rewritten file, provided that the session reads the same without them."""
    # When nothing is found, the largest stored version of each file stands for the newest.
    newest = found or {source.path: source for source in sorted(sources, key=_packed_size)}.values()
    paths, digests = {source.path for source in newest}, {source.digest for source in newest}
    older = [source for source in sources if source.path in paths and source.digest not in digests]
    if not older or not (session := _read(reader, sources)):
        return sources
    for group in [[source] for source in older] if found else [older]:
        rest = tuple(source for source in sources if source not in group)
        if rest and _read(reader, rest) == session:
            sources = rest
    return sources


def _packed_size(source: Source) -> int:
    return sum(map(len, source.pieces))


def _read(reader: Reader, sources: Sequence[Source]) -> Session | None:
    try:
        return reader.read(sources[0].session_id, sources, Report())
    except UnreadableError:
        return None


def sized(session: Session) -> Session:
    """Prepares a session for storing: sized, titled, with one main thread and no empty thread."""
    if not (threads := [sized_thread(thread) for thread in session.threads if thread.turns]):
        return replace(session, threads=())
    main, *others = main_first(threads)
    titled = (main, *(replace(thread, title=_title(thread.title, thread)) for thread in others))
    stated = "" if GENERIC_TITLE.fullmatch(session.title.strip()) else session.title
    title = _title(stated, main) or session.title.strip() or session.labels.get(TRACE) or session.id
    return replace(session, threads=titled, title=title)


def _title(stated: str, thread: Thread) -> str:
    text = stated or next((block.text for block in thread.blocks if block.kind == "user"), "")
    words = " ".join(HARNESS_TAG.sub(" ", text.lstrip()[: 10 * TITLE_CHARACTERS]).split())
    return clipped(words, TITLE_CHARACTERS)
