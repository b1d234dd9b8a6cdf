"""A file's bytes as JSON records, however the JSON is laid out."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

import msgspec

from ctxlab.formats.report import Report, UnreadableError
from ctxlab.json_text import MAX_DEPTH, parse_json, shallow, without_lone_surrogates

BETWEEN_VALUES = re.compile(r"[\s,]*")
CLOSINGS = re.compile(r'\]\s*(\}|,\s*")')
"""The end of an array that is a field of an object."""
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
CASSETTE = re.compile(r"^(http_)?interactions:", re.MULTILINE)
NOT_UNICODE = "not UTF-8 text; save the file as UTF-8"
MAX_CHARACTERS = 256 * 10**6
"""Of one line, or of a file that is not JSON Lines. Either is held in memory whole."""
TOO_DEEP = f"nested too deeply (the limit is {MAX_DEPTH} levels)"


class Record(NamedTuple):
    line: int
    value: Any


def read_records(path: str, stream: io.BufferedReader, report: Report) -> Iterator[Record]:
    """Yields the lines of JSON Lines, pretty-printed values, or the items of an array or a YAML cassette.

    A record that cannot be read is reported with its line, and reading goes on.
    """
    try:
        yield from _records(path, stream, report)
    except UnicodeDecodeError as error:  # unlike UTF-8, a wider encoding cannot be picked up again
        report.skip(path, f"stops being {error.encoding} text; save the file as UTF-8")


def _records(path: str, stream: io.BufferedReader, report: Report) -> Iterator[Record]:
    opening = stream.peek(4)
    text = io.TextIOWrapper(stream, json.detect_encoding(opening[:4]), "surrogateescape")
    lines = _lines(path, text, report)
    head = list(islice(lines, 2))
    if not head:
        return
    first = head[0][1].strip()
    one_array = len(head) == 1 and first.startswith("[")
    after_banner = first[0].isalpha() and head[-1][1].rstrip() == "{"  # as an export command may print one
    if CASSETTE.search(opening.decode(text.encoding, "ignore")):
        from ctxlab.formats.cassettes import interactions  # few logs are YAML, and its parser is slow to load

        yield from map(Record._make, interactions(path, _whole(head, text), report))
    elif one_array or after_banner or (first.startswith(("{", "[")) and _continues(first, head[-1][1])):
        yield from _scan(path, _whole(head, text), report)
    else:
        yield from _json_lines(path, chain(head, lines), report)


def _continues(first: str, second: str) -> bool:
    """Whether the first value runs on past its line, as opposed to being whole or cut short."""
    if first.endswith(("{", "[", ",")) and not second.startswith('{"'):
        return True
    return first == "[" or (first.startswith("[") and first.endswith(",")) or second.lstrip().startswith('"')


def _lines(path: str, text: TextIO, report: Report) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(text.readline, MAX_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_CHARACTERS and not line.endswith("\n"):
            report.skip(path, f"longer than the limit of {MAX_CHARACTERS:,} characters", number)
            while line and not line.endswith("\n"):
                line = text.readline(1 << 20)
        elif not line.isspace():
            yield number, line


def _whole(head: Iterable[tuple[int, str]], rest: TextIO) -> str:
    text = ""
    for number, line in head:
        text += "\n" * (number - 1 - text.count("\n")) + line
    text += rest.read(max(0, MAX_CHARACTERS + 1 - len(text)))
    if len(text) > MAX_CHARACTERS:
        raise UnreadableError(
            f"one document of more than {MAX_CHARACTERS:,} characters; save its records as JSON Lines"
        )
    return text


def _json_lines(path: str, lines: Iterable[tuple[int, str]], report: Report) -> Iterator[Record]:
    for number, line in lines:
        try:
            yield Record(number, parse_json(line))
        except UnicodeError:
            report.skip(path, NOT_UNICODE, number)
        except RecursionError:
            report.skip(path, TOO_DEEP, number)
        except msgspec.DecodeError as error:
            report.skip(path, f"not valid JSON ({error})", number)


def _scan(path: str, text: str, report: Report) -> Iterator[Record]:
    """Reads values that span lines. After a broken one it resumes at the next that is as far indented."""
    text = without_lone_surrogates(text)
    decoder = json.JSONDecoder(parse_constant=lambda _: None)
    start = len(text) - len(text.lstrip())
    in_array = is_array = text[start] == "["
    position, line, counted = start + in_array, 1, 0
    while (position := BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        if in_array and text[position] == "]":
            in_array, position = False, position + 1
            continue
        if not is_array and CLOSINGS.match(text, position):
            raise UnreadableError("a piece from inside a larger JSON document; import the whole file")
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, end = decoder.raw_decode(text, position)
            value, position = shallow(value), end
        except (RecursionError, ValueError) as error:
            if isinstance(error, json.JSONDecodeError):
                report.skip(path, f"not valid JSON ({error.msg})", error.lineno)
            else:
                report.skip(path, TOO_DEEP if isinstance(error, RecursionError) else error, line)
            indent = text[text.rfind("\n", 0, position) + 1 : position]
            if (position := text.find(f"\n{indent}{{", position)) < 0:
                return
        else:
            if byte := UNDECODED_BYTE.search(text, counted, position):
                report.skip(path, NOT_UNICODE, line + text.count("\n", counted, byte.start()))
            else:
                yield Record(line, value)
