"""Replaces entries with a summary. Without a model to write it, a stand-in made of extracts is used."""

from collections.abc import Sequence

from ctxlab.assembler.strategy import Purpose, Step
from ctxlab.assembler.window import Entry, Reason, Window
from ctxlab.model import Block

SUMMARY_PROMPT = (
    "Write terse notes on the conversation so far, 200 words at most. Keep decisions, constraints, open "
    "questions, and tool results that are still in play. Leave out pleasantries, attempts that were "
    "superseded, and verbatim output."
)
STAND_IN_HEADING = "[Stand-in summary: extracts chosen by rule, not written by a model]"
CHARACTERS_PER_TOKEN = 3.5
EXTRACT_CHARACTERS = 200
SPEAKERS = {"user": "User", "assistant": "Assistant", "tool_call": "Called", "summary": "Earlier"}


def fold(
    window: Window,
    step: Step,
    entries: Sequence[Entry],
    reason: Reason,
    tokens: int,
    purpose: Purpose = "summary",
) -> None:
    """Replaces the entries by one summary of at most `tokens`, where the first of them stood."""
    tokens = min(tokens, sum(entry.tokens for entry in entries))
    written = step.ask(purpose, window, entries, tokens)
    window.take_all(entries, reason, "summarised")
    summary = written or Block("summary", tokens=tokens)
    window.make(reason, summary, entries[0].position, "whole" if written else "stand-in", tuple(entries))


def text_of(entry: Entry) -> str:
    """Returns the text that the model reads. A stand-in's is built here, since replay needs only its size."""
    if entry.state != "stand-in":
        return entry.block.text
    room = entry.tokens * CHARACTERS_PER_TOKEN - len(STAND_IN_HEADING)
    extracts = list(dict.fromkeys(_extracts(entry)))
    ranks = list(SPEAKERS.values())
    chosen = set()
    newest_first = extracts[::-1]
    for speaker, text in sorted(newest_first, key=lambda extract: ranks.index(extract[0])):
        if (length := len(speaker) + len(text) + 3) <= room:
            room -= length
            chosen.add((speaker, text))
    return "\n".join([STAND_IN_HEADING, *(": ".join(extract) for extract in extracts if extract in chosen)])


def _extracts(summary: Entry) -> list[tuple[str, str]]:
    extracts, pending = [], list(summary.covers)
    while pending:
        entry = pending.pop()
        block = entry.block
        if entry.state == "stand-in":
            pending += entry.covers
        elif block.kind in SPEAKERS and block.text:
            words = " ".join(f"{block.tool} {block.text[: 2 * EXTRACT_CHARACTERS]}".split())
            if len(words) > EXTRACT_CHARACTERS:
                words = words[:EXTRACT_CHARACTERS].rpartition(" ")[0] + " …"
            extracts.append((SPEAKERS[block.kind], words))
    return extracts[::-1]
