"""Results go to standard output and all else to standard error. Log text never controls the terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
PIPED_WIDTH = 200


def plain(text: object) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return CONTROL.sub("\ufffd", str(text)).encode(encoding, "replace").decode(encoding)


def say(text: str = "") -> None:
    print(plain(text))


def tell(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Prints one JSON value. A dataclass becomes an object, and any other unknown type a string."""
    print(json.dumps(value, indent=2, default=_for_json))


def _for_json(value: Any) -> object:
    return asdict(value) if hasattr(value, "__dataclass_fields__") else str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], words: Sequence[str] = ()) -> None:
    """Columns named in `words` are aligned left, and the last of them gives way on a narrow screen."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="left" if name in words else "right", no_wrap=name not in words[-1:])
    for row in rows:
        table.add_row(*(Text(plain(cell).replace("\n", " ")) for cell in row))
    Console(width=None if sys.stdout.isatty() else PIPED_WIDTH).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], object]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=1)
        yield lambda share: progress.update(task, completed=share)
