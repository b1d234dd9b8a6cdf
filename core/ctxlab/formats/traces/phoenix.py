"""Phoenix's table of spans, as pandas saves it: a row for each span and a column for each attribute."""

import ast
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from ctxlab.formats.records import MAX_CHARACTERS, NOT_UNICODE, Record
from ctxlab.formats.report import Report, UnreadableError
from ctxlab.json_text import decoded, shallow

PARQUET = b"PAR1"
TRACE_COLUMN, PREFIX = "context.trace_id", "attributes."
CSV_HEADER = re.compile(rb'(?m)^[^\n\r{:]*context\.trace_id"? *([,;\t])')
FLATTENED_LISTS = re.compile(r"(llm|retrieval|reranker|embedding)\.|gen_ai\.(prompt|completion)")
"""Matches the attributes that were sent as `name.0.key`, and that Phoenix nests."""
WHOLE = re.compile(r"metadata$|json_schema$|^(input|output)\.value$|invocation_parameters$")
"""Matches the attributes whose value is one JSON document."""
STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
NUMPY_SYNTAX = re.compile(rf"({STRING}|\}})(\s+(?=[{{'\"]))?|\barray(?=\()|,\s*dtype=\w+|\b(nan)\b")
"""What NumPy prints and Python does not: no comma between items, and `array(..., dtype=object)`."""
ROWS_AT_ONCE = 256


def is_span_table(opening: bytes) -> bool:
    """Whether a file that begins so is Parquet, or a CSV file of spans."""
    return opening.startswith(PARQUET) or bool(CSV_HEADER.search(opening))


def table_rows(path: str, stream: io.BufferedReader, report: Report) -> Iterator[Record]:
    """Yields the rows of a Parquet or CSV file as they would be in JSON Lines."""
    return _parquet_rows(stream) if stream.peek(4).startswith(PARQUET) else _csv_rows(path, stream, report)


def rows_by_column(table: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Returns the rows of what `to_json` writes by default or with `orient="split"`, or else None."""
    match table:
        case {"context.trace_id": dict(index)}:
            columns = {name: cells for name, cells in table.items() if isinstance(cells, dict)}
            return [{name: cells.get(row) for name, cells in columns.items()} for row in index]
        case {"columns": list(names), "data": list(rows)} if TRACE_COLUMN in names:
            return [dict(zip(map(str, names), row, strict=False)) for row in rows if isinstance(row, list)]
    return None


def row_attributes(row: dict[str, Any]) -> dict[str, Any]:
    """Returns a row's attributes as the span had them. Empty for a record that is no such row."""
    cells = ((name.removeprefix(PREFIX), cell) for name, cell in row.items() if name.startswith(PREFIX))
    return dict(pair for name, cell in cells for pair in _flattened(name, cell))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields a cell as flat attributes, if not empty. A column of integers with gaps comes as floats."""
    if isinstance(value, dict) and not WHOLE.search(name):
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}", item)
    elif (
        isinstance(value, list)
        and FLATTENED_LISTS.match(name)
        and all(isinstance(item, dict) for item in value)
    ):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}.{index}", item)
    elif isinstance(value, dict):
        yield name, {key: item for key, item in value.items() if item is not None}
    elif value is not None:
        yield name, int(value) if isinstance(value, float) and value.is_integer() else value


def _parquet_rows(stream: io.BufferedReader) -> Iterator[Record]:
    import pyarrow.parquet  # slow to load

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(stream.read()))
    except pyarrow.ArrowException as error:
        raise UnreadableError(f"a damaged or incomplete Parquet file ({error})") from error
    if TRACE_COLUMN not in table.schema_arrow.names:
        raise UnreadableError("a Parquet file, but not of Phoenix's spans; save its rows as JSON Lines")
    rows = chain.from_iterable(batch.to_pylist() for batch in table.iter_batches(ROWS_AT_ONCE))
    for number, row in enumerate(rows, 1):
        yield Record(number, _as_json(row))


def _as_json(value: Any) -> Any:
    return shallow(msgspec.json.decode(msgspec.json.encode(value, enc_hook=str)))


def _csv_rows(path: str, stream: io.BufferedReader, report: Report) -> Iterator[Record]:
    header = CSV_HEADER.search(stream.peek(1))
    csv.field_size_limit(MAX_CHARACTERS)
    text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
    rows = csv.reader(text, delimiter=header[1].decode() if header else ",", skipinitialspace=True)
    try:
        names = next((row for row in rows if TRACE_COLUMN in map(str.strip, row)), [])
        for cells in (row for row in rows if any(map(str.strip, row))):
            try:
                if len(cells) < len(names):
                    raise ValueError
                pairs = zip(map(str.strip, names), cells, strict=False)
                yield Record(rows.line_num, {name: _cell(name, cell) for name, cell in pairs if cell})
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                reason = "the row is cut short, as by a spreadsheet; save the table as JSON Lines"
                report.skip(path, reason, rows.line_num)
    except UnicodeDecodeError as error:
        raise UnreadableError(NOT_UNICODE) from error


def _cell(name: str, text: str) -> Any:
    """Reads a cell. pandas writes a list or a dictionary as Python prints it, and this never runs code."""
    if name.startswith(f"{PREFIX}llm.token_count"):
        return re.sub(r"[.,]0$", "", text.strip())
    if not text.startswith(("[{'", "{'", "['")) or name.endswith(".value"):
        return decoded(text) if name == "events" else text
    if name == "events":  # these hold times, which are not literals
        return []

    def as_python(found: re.Match[str]) -> str:
        item, gap, nan = found.groups()
        if item:
            return f"{item}," if gap else item
        return "None" if nan else ""

    return _as_json(ast.literal_eval(NUMPY_SYNTAX.sub(as_python, text)))
