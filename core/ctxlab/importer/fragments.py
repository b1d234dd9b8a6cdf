"""Finds fragments and earlier saves of a log, so that they add nothing to the log itself.

Within a session they are sources that another source holds. A fragment that lacks its log's id is named after
its content, and so is found as a session whose records another session holds.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ctxlab.formats.copies import fullest_first
from ctxlab.formats.reader import Reader
from ctxlab.formats.registry import readers
from ctxlab.formats.source import CONTENT_ID, Source, StoredSources

if TYPE_CHECKING:
    from ctxlab.store import Store

LOADED_TOGETHER = 200


def needed_sources(reader: Reader, stored: Sequence[Source], found: Sequence[Source]) -> tuple[Source, ...]:
    """Returns a session's sources without those that another holds. Import order makes no difference.

    The one exception: a whole session that is changed and imported from the same path replaces itself.
    """
    kept: list[_Comparable] = []
    for source in sorted([*stored, *found], key=lambda source: (-source.count, source.digest)):
        candidate = _Comparable(reader, source)
        if not any(other.holds(candidate) for other in kept):
            kept.append(candidate)
    needed = [entry.source for entry in kept]
    if not reader.snapshots:
        return tuple(needed)
    changed = {source.path for source in needed if source not in stored}
    return (
        fullest_first(source for source in needed if source not in stored or source.path not in changed)[0],
    )


@dataclass
class _Comparable:
    reader: Reader
    source: Source

    @cached_property
    def lengths(self) -> Counter[int]:
        """Far cheaper than `keys`, and enough to tell nearly all sources apart."""
        return Counter(len(encoded) for _, encoded in self.source.lines())

    @cached_property
    def keys(self) -> Counter[int]:
        return Counter(self.reader.record_keys(self.source))

    def holds(self, other: "_Comparable") -> bool:
        return _holds(self.lengths, other.lengths) and (
            self.source.contains(other.source) or _holds(self.keys, other.keys)
        )


def has_records_of(reader: Reader, whole: Source, part: Source) -> bool:
    """Whether `whole` has every record of `part`, by the reader's keys."""
    return _holds(_Comparable(reader, whole).keys, _Comparable(reader, part).keys)


def _holds(whole: Counter[int], part: Counter[int]) -> bool:
    return all(whole[key] >= count for key, count in part.items())


def _is_unnamed(session_id: str) -> bool:
    """Whether the id was made from the content. Only such a session can be a fragment of another.

    One that states its id stays apart, since a resumed log holds every record of its parent.
    """
    return bool(re.search(CONTENT_ID, session_id))


@dataclass
class _Index:
    """The record keys of one reader's sessions."""

    reader: Reader
    keys: dict[str, Counter[int]] = field(default_factory=dict)
    sessions_with: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, session_id: str, sources: Iterable[Source]) -> None:
        keys: Counter[int] = Counter()
        self.keys[session_id] = keys
        for source in sources:
            own = Counter(self.reader.record_keys(source))
            for key in own.keys() - keys.keys():
                self.sessions_with[key].append(session_id)
            keys |= own

    def whole_of(self, session_id: str) -> str | None:
        """Returns another session that has all of this one's records, if there is one."""
        part = self.keys[session_id]
        rarest = min((self.sessions_with[key] for key in part), key=len, default=[])
        others = (other for other in sorted(rarest) if other != session_id and other in self.keys)
        return next((other for other in others if _holds(self.keys[other], part)), None)


class Fragments:
    """Compares an import's sessions with the stored ones. Reads none where all logs state their ids."""

    def __init__(self, store: "Store") -> None:
        self._store = store
        self._ids: dict[str, set[str]] = defaultdict(set, store.session_ids_by_reader())
        self._outdated: set[str] = set()
        self._indexes = {name: _Index(reader) for name, reader in readers().items()}

    def wholes(
        self, built: Mapping[str, StoredSources], former: Mapping[str, StoredSources]
    ) -> dict[str, str]:
        """Maps each session that another holds, stored or just `built`, to the one that holds it.

        `former` gives some of the built sessions as an earlier release would have stored them.
        """
        wholes: dict[str, str] = {}
        for name in {kept.reader for kept in (*built.values(), *former.values())}:
            new = {key: kept for key, kept in (*built.items(), *former.items()) if kept.reader == name}
            wholes |= self._among(name, new, [key for key in new if built[key].reader == name])
        return {part: final_id(part, wholes) for part in wholes}

    def _among(
        self, reader: str, new: Mapping[str, StoredSources], own_ids: Collection[str]
    ) -> dict[str, str]:
        index, ids = self._indexes[reader], self._ids[reader]
        stored = set(ids)
        ids.update(own_ids)
        for session_id in new:
            index.keys.pop(session_id, None)
        if not (unnamed := set(filter(_is_unnamed, ids))):
            return {}
        self._load(
            index, sorted((stored if unnamed & new.keys() else unnamed) - index.keys.keys() - new.keys())
        )
        for session_id, kept in new.items():
            index.add(session_id, kept.sources)
            self._outdated.discard(session_id)
        wholes = {}
        # Of two with the same records, the first to be tried goes: an outdated one, else the new one.
        for session_id in sorted(unnamed, key=lambda key: (key not in self._outdated, key in stored, key)):
            if whole := index.whole_of(session_id):
                wholes[session_id] = whole
                ids.remove(session_id)
                del index.keys[session_id]
        return wholes

    def _load(self, index: _Index, session_ids: Sequence[str]) -> None:
        for start in range(0, len(session_ids), LOADED_TOGETHER):
            for key, kept in self._store.sources_of(session_ids[start : start + LOADED_TOGETHER]).items():
                index.add(key, current_sources(index.reader, kept))
                if kept.reader_version != index.reader.version:
                    self._outdated.add(key)


def current_sources(reader: Reader, kept: StoredSources) -> tuple[Source, ...]:
    """Returns stored sources as this release would have stored them."""
    if kept.reader_version == reader.version:
        return kept.sources
    return tuple(source.repacked() for source in kept.sources)


def final_id(session_id: str, wholes: Mapping[str, str]) -> str:
    """Follows a fragment to the session that holds it in the end."""
    while session_id in wholes:
        session_id = wholes[session_id]
    return session_id
