"""Reads a log of which several copies were imported."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from ctxlab.formats.reader import record_key
from ctxlab.formats.report import Place, Report, UnreadableError
from ctxlab.formats.source import Source
from ctxlab.wire.parsing import field

T = TypeVar("T")


def first_record(source: Source) -> Any:
    return msgspec.json.decode(next(source.lines())[1])


def fullest_first(sources: Iterable[Source]) -> list[Source]:
    """Sorts sources by size, largest first, in an order that depends on content alone."""
    ordered = list(sources)
    if len(ordered) > 1:
        ordered.sort(key=lambda copy: (-sum(len(line) for _, line in copy.lines()), copy.digest, copy.path))
    return ordered


def grouped(sources: Iterable[Source], key: Callable[[Any], object]) -> list[list[Source]]:
    """Groups the copies of each file, told by `key` of their first record, in a stable order."""
    groups = defaultdict(list)
    for source in sources:
        groups[str(key(first_record(source)))].append(source)
    return [groups[name] for name in sorted(groups)]


def document(sources: Sequence[Source], shape: type[T], report: Report) -> tuple[Place, T]:
    """Parses the fullest copy of a log that is one JSON value, rewritten as the session goes on."""
    source = fullest_first(sources)[0]
    line, encoded = next(source.lines())
    try:
        return Place(source.path, line, report), msgspec.json.decode(encoded, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise UnreadableError(f"line {line}: {error}") from error


def run_keys(source: Source, *lists: str) -> Iterator[int]:
    """Hashes, for `Reader.record_keys`, the items of a one-document run's `lists` and how it ended."""
    run = first_record(source)
    items = [(name, *entry) for name in lists for entry in enumerate(run.get(name) or ())]
    ending = [run["info"]] if field(run, "info", "exit_status") else []
    return map(record_key, [*items, *ending])


def merged(sources: Sequence[Source], shape: type[T], report: Report) -> Iterator[tuple[Place, T]]:
    """Yields the records of a log that is only appended to. What its copies share comes once."""
    decoder = msgspec.json.Decoder(shape, strict=False)
    for path, line, encoded in _union(fullest_first(sources)):
        try:
            yield Place(path, line, report), decoder.decode(encoded)
        except msgspec.ValidationError as error:
            report.skip(path, error, line)


def _union(sources: Sequence[Source]) -> Iterable[tuple[str, int, bytes]]:
    """Merges the sources' lines. Those that only a later one has go before its next shared line, or last."""
    if len(sources) == 1:
        return ((sources[0].path, *row) for row in sources[0].lines())
    Key = tuple[bytes, int]
    origin: dict[Key, tuple[str, int]] = {}
    order: list[Key] = []
    for source in sources:
        repeats: Counter[bytes] = Counter()
        before: dict[Key, list[Key]] = {}
        new: list[Key] = []
        for line, encoded in source.lines():
            repeats[encoded] += 1
            if (key := (encoded, repeats[encoded])) not in origin:
                origin[key] = source.path, line
                new.append(key)
            elif new:
                before[key], new = new, []
        if before:
            order = [key for shared in order for key in (*before.get(shared, ()), shared)]
        order += new
    return ((*origin[key], key[0]) for key in order)
