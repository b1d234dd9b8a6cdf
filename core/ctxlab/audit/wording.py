"""Phrases that rules share."""

import textwrap
from collections.abc import Iterable

from ctxlab.model import Block
from ctxlab.names import tool_name
from ctxlab.providers import HOUR
from ctxlab.subjects import subject_of_call
from ctxlab.text import without_terminal_codes


def quoted(text: str, width: int = 80) -> str:
    words = " ".join(without_terminal_codes(text)[: 8 * width].split())
    shortened = textwrap.shorten(words, width, placeholder=" …")
    return f"“{shortened if len(shortened) > min(len(words), width) // 2 else words[: width - 1] + '…'}”"


def listed(names: Iterable[str], most: int = 3) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def call_in_words(call: Block) -> str:
    """Describes a call by its tool's name and its file, command or query."""
    subject = subject_of_call(call)
    return f"{tool_name(call.tool) or 'a tool'} {quoted(subject.name or call.text, 60)}"


def duration(seconds: float) -> str:
    if seconds < 2 * HOUR and seconds != HOUR:
        return f"{round(seconds / 60, 1 if seconds < 600 else 0):g} min"
    return f"{round(seconds / HOUR, 1):g} h"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")
