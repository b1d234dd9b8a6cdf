"""VCR's YAML cassettes as JSON records, one for each interaction."""

from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from ctxlab.formats.report import Report
from ctxlab.json_text import MAX_DEPTH

# Recorders use aliases for repeated values. Nested, a few lines of them stand for gigabytes.
MAX_EXPANSION = 50
Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def interactions(path: str, text: str, report: Report) -> Iterator[tuple[int, Any]]:
    try:
        _check_size(text)
        loader = Loader(text)
        root = loader.get_single_node()
    except (yaml.YAMLError, ValueError) as error:
        _skip(path, error, report)
        return
    sections = root.value if isinstance(root, yaml.MappingNode) else []
    for key, items in sections:
        if key.value in ("interactions", "http_interactions") and isinstance(items, yaml.SequenceNode):
            for item in items.value:
                line = item.start_mark.line + 1
                try:
                    value = yaml.constructor.SafeConstructor().construct_document(item)
                    if item is items.value[-1] and items is sections[-1][1] and _is_cut_short(value):
                        report.skip(path, "the file ends within this interaction", line)
                    else:
                        yield line, msgspec.json.decode(msgspec.json.encode(value))
                except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
                    _skip(path, error, report, line)


def _is_cut_short(interaction: Any) -> bool:
    """Whether an interaction lacks its status, which VCR writes last. Cut YAML is often still valid."""
    match interaction:
        case {"response": {"status": {"code": int()} | int()} | {"status_code": int()}}:
            return False
    return isinstance(interaction, dict) and "request" in interaction


def _skip(path: str, error: Exception, report: Report, line: int | None = None) -> None:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        report.skip(path, f"not valid YAML ({error.problem})", error.problem_mark.line + 1)
    else:
        report.skip(path, f"not valid YAML ({error})", line)


def _check_size(text: str) -> None:
    """Measures the document with its aliases expanded, without building it."""
    size = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise ValueError("an alias refers to itself or to nothing")
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            sizes[anchor] = size - start
        if len(unclosed) > MAX_DEPTH:  # libyaml recurses in C, where overflowing the stack ends the process
            raise ValueError("nested too deeply")
        if size > MAX_EXPANSION * len(text):
            raise ValueError(f"its aliases expand it more than {MAX_EXPANSION} times")
