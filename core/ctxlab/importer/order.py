"""Puts an import's files in order, so that the newest sessions are stored first."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ctxlab.importer.files import LogFile

SESSION_ID = re.compile(rb'"sessionId": ?"([\w-]+)"')
OPENING_BYTES = 8192


def newest_first(files: Sequence[LogFile]) -> list[LogFile]:
    """Sorts files by when they were last written, with each sub-agent's file next to its session's log.

    This saves building a session twice. The readers decide which session a file belongs to.
    """
    by_stem = {file.content.stem: file for file in files if isinstance(file.content, Path)}
    families = defaultdict(list)
    for file in files:
        families[_main_log(file, by_stem).name].append(file)
    ordered = sorted(families.values(), key=lambda family: -max(file.modified for file in family))
    return [file for family in ordered for file in family]


def _main_log(file: LogFile, by_stem: Mapping[str, LogFile]) -> LogFile:
    """Guesses the log that a file is a part of: the one named like its folder, or like its session."""
    if not isinstance(path := file.content, Path):
        return file
    names = list(reversed(path.parent.parts)) if "subagents" in path.parts else []
    if not names and path.name.startswith("agent-") and path.is_file():
        with suppress(OSError), path.open("rb") as stream:
            names = [name.decode() for name in SESSION_ID.findall(stream.read(OPENING_BYTES))]
    return next((by_stem[name] for name in names if name in by_stem), file)
