"""What reading had to leave out, and why."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")


class UnreadableError(Exception):
    """A whole file or session cannot be read. The message is the cause, in words for a user."""


@dataclass(frozen=True)
class Problem:
    path: str
    reason: str


@dataclass
class Report:
    problems: list[Problem] = field(default_factory=list)
    unknown_records: Counter[str] = field(default_factory=Counter)
    """Record types that the reader does not know. They are passed over, which is not an error."""

    def skip(self, path: str, cause: object, line: int | None = None) -> None:
        self.problems.append(Problem(path, f"line {line}: {cause}" if line else str(cause)))

    def unknown(self, record_type: object) -> None:
        self.unknown_records[str(record_type)[:60]] += 1

    def merge(self, other: "Report") -> None:
        self.problems += other.problems
        self.unknown_records += other.unknown_records


class Place(NamedTuple):
    """Where a record came from, so that a bad part of it can be named and the rest kept."""

    path: str
    line: int
    report: Report

    def skip(self, cause: object) -> None:
        self.report.skip(self.path, cause, self.line)

    def parse(self, value: Any, shape: type[T], label: str = "") -> T | None:
        """Converts a value to the given shape. If it has another, reports that and returns None."""
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            self.skip(f"{label}: {error}" if label else error)
            return None

    def each(self, values: Iterable[Any] | None, shape: type[T], label: str) -> list[T]:
        """Returns the items of a list that have the given shape."""
        parsed = (self.parse(value, shape, f"{label}[{at}]") for at, value in enumerate(values or ()))
        return [item for item in parsed if item is not None]
