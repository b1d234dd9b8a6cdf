"""Writes the store's tables as Parquet or CSV files."""

import csv
import re
from pathlib import Path
from typing import Literal

from ctxlab.private_files import private_opener, write_private
from ctxlab.store.database import Connection
from ctxlab.store.pricing import create_priced_views
from ctxlab.store.queries import SUMMARIES
from ctxlab.store.store import Store

TableFormat = Literal["parquet", "csv"]
QUERIES = {
    "sessions": f"SELECT * EXCLUDE (sparkline) FROM ({SUMMARIES})",
    "threads": "SELECT * FROM threads ORDER BY session_id, thread",
    "turns": """
        SELECT turns.*, cost_usd FROM turns LEFT JOIN priced_turns USING (session_id, thread, number)
        ORDER BY session_id, thread, number""",
    "turn_parts": "SELECT * FROM turn_parts ORDER BY ALL",
    "blocks": "SELECT * EXCLUDE (signature, media, embedding) FROM blocks ORDER BY session_id, thread, id",
}
# A spreadsheet runs a cell that starts like a formula, and converts one that looks like a number or a date.
NOT_TEXT = re.compile(
    r"\s*[=+\-@＝＋－＠]|[\t\r]|\s*(true|false)\s*$"
    r"|(?=.*\d)([\d.,:/e+\-\s%$€£()]|[ap]m|(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?![a-z]))++$",
    re.IGNORECASE,
)


def export_tables(store: Store, folder: Path, table_format: TableFormat) -> list[Path]:
    """Writes one file a table. In CSV, text that a spreadsheet would interpret gets a leading apostrophe."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    paths, prices = [], store.prices()
    with store.database.reading() as connection:
        create_priced_views(connection, prices)
        for name, query in QUERIES.items():
            paths.append(path := folder / f"{name}.{table_format}")
            if table_format == "parquet":
                write_private(path, b"")
                connection.sql(query).write_parquet(str(path.absolute()), use_tmp_file=False)
            else:
                _write_csv(connection.execute(query), path)
    return paths


def _write_csv(table: Connection, path: Path) -> None:
    # Without a byte order mark, Excel reads the file in the local code page.
    with open(path, "w", encoding="utf-8-sig", newline="", opener=private_opener) as file:
        writer = csv.writer(file)
        writer.writerow(column[0] for column in table.description)
        while rows := table.fetchmany(1000):
            writer.writerows([_cell(value) for value in row] for row in rows)


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and NOT_TEXT.match(value) else value
