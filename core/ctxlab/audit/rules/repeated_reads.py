"""Finds reads whose result was already in the window."""

from collections.abc import Iterator

from ctxlab.audit.context import AuditContext
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, costliest
from ctxlab.audit.wording import call_in_words
from ctxlab.model import Block
from ctxlab.replay.values import long_lines
from ctxlab.text import counted, percent, size
from ctxlab.tool_calls import reading_of

MIN_READ_TOKENS = 200
SAME_LINES = 0.9
COMPARED = 10
"""How many earlier reads of the same target to compare with, which keeps the work linear."""


def find(context: AuditContext) -> DraftFinding | None:
    reads: dict[str, list[Block]] = {}
    found, originals = [], {}
    for result in context.seen("tool_result"):
        if result.answers is None or result.is_error or result.tokens < MIN_READ_TOKENS:
            continue
        call, entered = context.thread.blocks[result.answers], context.entered(result.id)
        if not (reading := reading_of(call)):
            continue
        earlier = reads.setdefault(reading.target, [])
        present = (read for read in reversed(earlier[-COMPARED:]) if context.holds(entered, read.id))
        if original := next((read for read in present if _repeats(result, read)), None):
            note = f"{call_in_words(call)}, in the window since turn {context.entered(original.id):,}"
            found.append(context.occurrence(result, note))
            originals[result.id] = original.id
        earlier.append(result)
    if not found:
        return None
    lead, tokens = costliest(found), context.thread.tokens(originals)
    return DraftFinding(
        summary=f"{counted(len(found), 'read')} brought in {size(tokens)} tokens that the window already "
        "held.",
        detail=f"{'The costliest' if found[1:] else 'It'} entered on turn {lead.turn:,}: {lead.note}.",
        evidence=f"The same read-only call on the same target, with at least {percent(SAME_LINES)} of its "
        "lines in an earlier result that was still in the window.",
        advice="Have the tool answer “unchanged” or return only the lines that changed.",
        stake="to carry the second copies",
        occurrences=found,
        lead=lead,
        blocks=[original for copy, original in originals.items() if copy == lead.block],
        candidates=_candidates(context),
    )


def _candidates(context: AuditContext) -> Iterator[Candidate]:
    if context.seen("tool_result"):
        yield Candidate("Clear a read once it is repeated", {"clear_superseded": {}})
        yield Candidate("Clear repeated reads in batches of 10k", {"clear_superseded": {"at_least": 10_000}})


def _repeats(result: Block, earlier: Block) -> bool:
    if result.text == earlier.text:
        return bool(result.text)
    lines = long_lines(result)
    return bool(lines) and len(lines & long_lines(earlier)) >= SAME_LINES * len(lines)


RULE = Rule("repeated-reads", "Read again while still in the window", "cost", find, shared_fixes=_candidates)
