"""A large fixed part of the prompt, there before the first request."""

from ctxlab.audit.case import Case, Stake
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.rule import Draft, Rule, costliest, stake_of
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


def find(case: Case) -> Draft | None:
    if not case.turns:
        return None
    opening = [it for it in case.thread.window(1) if it.kind in PARTS]
    sizes = {
        kind: tokens for kind in PARTS if (tokens := sum(it.tokens for it in opening if it.kind == kind))
    }
    if sum(sizes.values()) < LARGE:
        return None
    found = []
    for kind, tokens in sizes.items():
        blocks = [it for it in opening if it.kind == kind]
        # Overhead that changes size is replaced by a new block.
        carried = case.seen("overhead") if kind == "overhead" else blocks
        stake = Stake.of(case.carried(it.id) for it in carried)
        largest = max(blocks, key=lambda it: it.tokens)
        found.append(Occurrence(case.turns[0].number, largest.id, f"{size(tokens)} {PARTS[kind]}", *stake))
    if (share := case.share_of_bill(stake_of(found))) < MIN_SHARE:
        return None
    parts = listed((it.note for it in found), len(PARTS))
    unused = unused_in_words(startup_items(case.replayer, case.thread, case.lifetimes))
    return Draft(
        summary=f"The prompt held {size(sum(sizes.values()))} tokens before the first request ({parts}). "
        f"Carrying them was {percent(share)} of the "
        f"{'bill' if case.result.totals.cost_usd else 'prompt tokens'}. {unused}".strip(),
        evidence="The first prompt, less its conversation. What the log does not show is known from the bill "
        "alone, and is usually the system prompt and tool schemas. Much of it may be beyond your control.",
        advice="Switch off the tool servers, skills and instruction files that this work does not need. "
        "Replay's Start-up tab and `ctxlab startup` list them.",
        stake="to carry it on every turn",
        occurrences=found,
        lead=costliest(found),
    )


RULE = Rule("startup-overhead", "Large start-up overhead", "cost", find)
