"""Finds a large fixed part of the prompt that is there before the first request."""

from ctxlab.audit.context import AuditContext, Impact
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import DraftFinding, Rule, costliest, impact_of
from ctxlab.audit.startup import startup_items, unused_in_words
from ctxlab.audit.wording import listed
from ctxlab.text import percent, size

PARTS = {
    "overhead": "not shown in the log",
    "system": "of system prompt",
    "tool_schema": "of tool schemas",
    "note": "of notes",
    "injected": "injected by the agent",
}
LARGE = 20_000
MIN_SHARE = 0.05
"""The share of the thread's bill below which the overhead is not reported."""


def find(context: AuditContext) -> DraftFinding | None:
    if not context.turns:
        return None
    opening = [block for block in context.thread.window(1) if block.kind in PARTS]
    sizes = {
        kind: tokens
        for kind in PARTS
        if (tokens := sum(block.tokens for block in opening if block.kind == kind))
    }
    if sum(sizes.values()) < LARGE:
        return None
    found = []
    for kind, tokens in sizes.items():
        blocks = [block for block in opening if block.kind == kind]
        # Overhead that changes size is replaced by a new block.
        carried = context.seen("overhead") if kind == "overhead" else blocks
        impact = Impact.of(context.carried(block.id) for block in carried)
        largest = max(blocks, key=lambda block: block.tokens)
        found.append(
            Occurrence(context.turns[0].number, largest.id, f"{size(tokens)} {PARTS[kind]}", *impact)
        )
    if (share := context.share_of_bill(impact_of(found))) < MIN_SHARE:
        return None
    parts = listed((part.note for part in found), len(PARTS))
    unused = unused_in_words(startup_items(context.replayer, context.thread, context.lifetimes))
    return DraftFinding(
        summary=f"The prompt held {size(sum(sizes.values()))} tokens before the first request ({parts}). "
        f"Carrying them was {percent(share)} of the "
        f"{'bill' if context.result.totals.cost_usd else 'prompt tokens'}. {unused}".strip(),
        evidence="The first prompt, less its conversation. What the log does not show is known from the bill "
        "alone, and is usually the system prompt and tool schemas. Much of it may be beyond your control.",
        advice="Switch off the tool servers, skills and instruction files that this work does not need. "
        "Replay's Start-up tab and `ctxlab startup ID` list one session's, and the overview of all sessions "
        "adds up those that went unused.",
        stake="to carry it on every turn",
        occurrences=found,
        lead=costliest(found),
    )


RULE = Rule("startup-overhead", "Large start-up overhead", "cost", find)
