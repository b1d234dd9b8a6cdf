"""Finds calls that were retried unchanged, and failed in the same way each time."""

import re
from collections.abc import Iterator

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import DraftFinding, Rule
from ctxlab.audit.wording import call_in_words, quoted, times
from ctxlab.model import Block
from ctxlab.text import counted
from ctxlab.tool_calls import arguments_of, may_write

MIN_FAILURES = 3
MAX_GAP_TURNS = 3
"""Turns between two tries."""
VARYING = re.compile(r"\b[0-9a-f]{6,}\b|\d+")
"""Times, ids and counters, which differ between two runs of one failure."""
Attempt = tuple[int, Block, Block]
"""A turn, its call and the result."""


def find(context: AuditContext) -> DraftFinding | None:
    loops = [run for run in _runs(context) if len(run) >= MIN_FAILURES]
    if not loops:
        return None
    loops.sort(key=lambda run: (-len(run), run[0][0]))
    found: list[Occurrence] = []
    priced: set[int] = set()
    for run in loops:
        (first, call, error), retries = run[0], {number for number, _, _ in run[1:]} - priced
        note = f"{call_in_words(call)} failed {times(len(run))} with {quoted(error.text)}"
        found.append(Occurrence(first, error.id, note, *context.billed(retries)))
        priced |= retries
    longest = loops[0]
    others = f" There were {counted(len(loops), 'such loop')}." if loops[1:] else ""
    return DraftFinding(
        summary=f"One call failed {times(len(longest))} in the same way, on turns {longest[0][0]:,} to "
        f"{longest[-1][0]:,}, with nothing changed in between.{others}",
        detail=f"{found[0].note}.",
        evidence="Calls with the same arguments, whose results the log marks as errors and which differ only "
        "in numbers, with no successful write and no user message between them.",
        advice="Stop after two identical failures, and make the error say what to try instead.",
        stake="billed for the turns that retried",
        occurrences=found,
        blocks=[error.id for _, _, error in longest],
    )


def _runs(context: AuditContext) -> Iterator[list[Attempt]]:
    """Yields each run of identical failures. A write, a user message, a rewind or a long gap ends one."""
    thread, results = context.thread, context.thread.results()
    runs: dict[tuple[str, str, str], list[Attempt]] = {}
    for turn in context.turns:
        is_changed = turn.parent != turn.number - 1 or thread.of_kind(turn.added, "user")
        calls = [call for call in thread.of_kind(turn.output, "tool_call") if call.id in results]
        for key, run in list(runs.items()):
            if is_changed or turn.number - run[-1][0] > MAX_GAP_TURNS:
                yield runs.pop(key)
        for call in calls:
            if (result := results[call.id]).is_error:
                run = runs.setdefault((call.tool, _arguments(call), VARYING.sub("", result.text)), [])
                if not run or run[-1][0] != turn.number:
                    run.append((turn.number, call, result))
            elif runs and may_write(call):
                yield from runs.values()
                runs = {}
    yield from runs.values()


def _arguments(call: Block) -> str:
    """Returns a call's arguments without `description`, which agents reword on each try."""
    arguments = arguments_of(call)
    if not isinstance(arguments, dict):
        return call.text
    return str(sorted((key, str(value)) for key, value in arguments.items() if key != "description"))


RULE = Rule("retry-loop", "A failing call was retried unchanged", "quality", find)
