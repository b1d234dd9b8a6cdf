"""Finds large tool results that entered the window whole."""

from collections.abc import Iterator

from ctxlab.assembler.strategies.cap_tool_output import CapToolOutput
from ctxlab.audit.context import AuditContext
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, costliest
from ctxlab.audit.wording import call_in_words
from ctxlab.names import tool_name
from ctxlab.text import counted, size

LARGE = CapToolOutput().tokens


def find(context: AuditContext) -> DraftFinding | None:
    large = [result for result in context.seen("tool_result") if result.tokens > LARGE]
    if not large:
        return None
    found = []
    for result in large:
        call = None if result.answers is None else context.thread.blocks[result.answers]
        source = call_in_words(call) if call else tool_name(result.tool)
        note = f"{size(result.tokens)} tokens from {source or 'a tool'}"
        found.append(context.occurrence(result, note, share=1 - LARGE / result.tokens))
    lead = costliest(found)
    worst = large[found.index(lead)]
    carried = counted(sum(stay.turns_carried for stay in context.stays[worst.id]), "turn")
    return DraftFinding(
        summary=f"{counted(len(large), 'tool result')} of over {size(LARGE)} tokens entered the window. "
        f"{'The costliest' if large[1:] else 'It'} entered on turn {lead.turn:,} and was carried for "
        f"{carried}.",
        detail=f"It was {lead.note}.",
        evidence=f"Only the part of each result beyond {size(LARGE)} tokens is priced, on every turn that "
        "carried it. The agent may have needed that part: the fix counts the later-used values that it would "
        "cut.",
        advice="Filter or page the output at the tool, or store it and show a preview.",
        stake=f"to carry what lay beyond {size(LARGE)} tokens each",
        occurrences=found,
        lead=lead,
        candidates=_candidates(context),
    )


def _candidates(context: AuditContext) -> Iterator[Candidate]:
    largest = max((result.tokens for result in context.seen("tool_result")), default=0)
    for cap in (LARGE, 2 * LARGE):
        if largest > cap:
            policy = {"cap_tool_output": {"tokens": cap, "keep": "both"}}
            yield Candidate(f"Cap each tool result at {size(cap)}", policy)
    if largest > LARGE:
        title = f"Store results over {size(LARGE)}, with a preview and a tool to read them back"
        yield Candidate(title, {"scratch": {"over": LARGE}})


RULE = Rule("oversized-output", "Oversized tool output", "cost", find, shared_fixes=_candidates)
