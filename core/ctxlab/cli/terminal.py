"""Results go to standard output and all else to standard error. Log text never controls the terminal."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
PIPED_WIDTH = 200
MIN_WRAPPED_WIDTH, COLUMN_GAP = 24, 2
LINE = 100
MAX_LINES_TOLD = 20


def plain(text: object) -> str:
    """Replaces control characters, and those that the terminal cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return CONTROL.sub("\ufffd", str(text)).encode(encoding, "replace").decode(encoding)


def say(text: str = "") -> None:
    """Prints a result."""
    print(plain(text), flush=True)  # so that it keeps its place among the warnings


def say_wrapped(text: str, indent: str = "", hanging: str = "") -> None:
    """Prints a paragraph that fits the terminal. Lines after the first are indented by `hanging` too."""
    width = min(LINE, shutil.get_terminal_size().columns) if sys.stdout.isatty() else LINE
    wrapper = textwrap.TextWrapper(width, indent, indent + hanging, break_on_hyphens=False)
    say(wrapper.fill(text))


def tell(text: str) -> None:
    """Prints a warning or a note on progress, to standard error."""
    print(plain(text), file=sys.stderr, flush=True)


def tell_some(lines: Sequence[str], command: str = "--json") -> None:
    """Tells the first lines, and which `command` gives the rest."""
    for line in lines[:MAX_LINES_TOLD]:
        tell(line)
    if more := len(lines[MAX_LINES_TOLD:]):
        tell(f"... and {more:,} more; {command} lists them all.")


def print_json(value: object) -> None:
    """Prints one JSON value. A dataclass becomes an object, and any other unknown type a string."""
    print(json.dumps(value, indent=2, default=_for_json))


def _for_json(value: Any) -> object:
    return asdict(value) if hasattr(value, "__dataclass_fields__") else str(value)


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    words: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> None:
    """Prints a table. Columns named in `words` are aligned left, and the last of those may wrap.

    No cell is ever cut. In a narrow terminal the `optional` columns are left out, in the order given, until
    the table fits. If it still does not, its headings wrap, and then its cells, from the right.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # Rich would read a plain string as markup.
    heading, *body = ([Text(plain(cell).replace("\n", " ")) for cell in row] for row in (columns, *rows))
    room = Console().width if sys.stdout.isatty() else PIPED_WIDTH
    full = [max(row[at].cell_len for row in (heading, *body)) for at in range(len(columns))]
    widths = dict(enumerate(full))
    wrapping = [columns.index(name) for name in words[-1:]]
    widths |= {at: min(full[at], MIN_WRAPPED_WIDTH) for at in wrapping}

    def spare() -> int:
        return room - sum(widths.values()) - COLUMN_GAP * (len(widths) - 1)

    left_out = []
    for name in optional:
        if name in columns and spare() < 0 and sys.stdout.isatty():
            del widths[columns.index(name)]
            left_out.append(name)
    for at in [at for at in widths if at not in wrapping and spare() < 0]:
        widths[at] = max(text.cell_len for text in (*heading[at].split(" "), *(row[at] for row in body)))
    for at in [at for at in reversed(widths) if at not in wrapping and columns[at] not in words]:
        longest_word = max(word.cell_len for row in (heading, *body) for word in row[at].split(" "))
        widths[at] = max(longest_word, widths[at] + min(0, spare()))
    for at in wrapping:
        widths[at] = min(full[at], widths[at] + max(0, spare()))

    table = Table(box=None, pad_edge=False)
    for at, width in widths.items():
        table.add_column(
            heading[at], justify="left" if columns[at] in words else "right", max_width=width, overflow="fold"
        )
    for row in body:
        table.add_row(*(row[at] for at in widths))
    Console(width=room - min(0, spare())).print(table)
    if left_out:
        tell(f"Left out, as the terminal is narrow: {', '.join(left_out)}.")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    """Yields a function that takes the share that is done. Only a terminal is shown a bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=1)
        yield lambda share: progress.update(task, completed=share)
