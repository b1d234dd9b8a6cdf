"""Finds values from instructions, notes or chunks that were only in mid-window when they were used."""

from collections import defaultdict
from collections.abc import Iterator

from ctxlab.assembler.window import Entry
from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.instructions import pin_for, standing_rule
from ctxlab.audit.rule import Candidate, DraftFinding, Rule
from ctxlab.audit.timeline import WindowLayout, timeline
from ctxlab.model import Block
from ctxlab.replay.needs import Need
from ctxlab.replay.results import ThreadResult
from ctxlab.text import counted, percent, size

MIDDLE = (0.25, 0.75)
MIN_WINDOW_TOKENS = 4_000
"""About the length at which the effect was first measured."""
PINNED = "a pinned instruction"
GIVEN = ("user", "note", "chunk")
"""What a policy can place. Tool results stay with their calls."""


def is_buried(layout: WindowLayout, entry: Entry) -> bool:
    """Whether the entry is in the middle of a long window. Just after the head counts as the start."""
    earliest = layout.head + MIDDLE[0] * (layout.total - layout.head)
    return (
        layout.total >= MIN_WINDOW_TOKENS
        and layout.offset(entry) > earliest
        and layout.depth(entry) < MIDDLE[1]
    )


def _buried_needs(context: AuditContext, result: ThreadResult) -> Iterator[tuple[Need, Block, float]]:
    """Yields each use of a value whose every copy was mid-window, with its source and that block's depth."""
    steps = context.steps if result is context.result else timeline(result)
    layout, holds = WindowLayout(steps), context.evidence.holds
    holders: dict[str, dict[int, None]] = defaultdict(dict)
    for turn, changes, needs in zip(context.thread.turns, steps, context.evidence.needs, strict=True):
        layout.follow(changes)
        for change in changes:
            for value in holds[change.block] if change.block >= 0 else ():
                if change.after:
                    holders[value][change.block] = None
                else:
                    holders[value].pop(change.block, None)
        for need in needs if not turn.inherited else ():
            copies = holders[need.value]
            if need.in_prose or not all(is_buried(layout, layout.entries[copy]) for copy in reversed(copies)):
                continue
            entries = [layout.entries[copy] for copy in copies]
            pinned = next((entry for entry in entries if entry.block.pinned), None)
            # A value that the agent has also met in its own work does not hang on this one block.
            if entries and (pinned or all(entry.block.kind in GIVEN for entry in entries)):
                given = pinned or entries[-1]
                yield need, context.thread.blocks[given.block.id], layout.depth(given)


def find(context: AuditContext) -> DraftFinding | None:
    if not any(block.pinned or block.kind in GIVEN for block in context.thread.blocks):
        return None
    uses = {
        (need.turn, block.id): (need, block, depth)
        for need, block, depth in _buried_needs(context, context.result)
    }
    if len(uses) < 2 and all(_is_passing(need, block) for need, block, _ in uses.values()):
        return None
    found = []
    for (need, block, depth), impact in zip(
        uses.values(), context.billed_once(number for number, _ in uses), strict=True
    ):
        note = (
            f"{need.value} sat {percent(depth)} of the way through {size(context.prompt(need.turn))} tokens"
        )
        found.append(Occurrence(need.turn, block.id, note, *impact, _source(block), need.value))
    buried = [block for _, block, _ in uses.values()]
    lead = max(found, key=lambda use: (use.cause == PINNED, context.prompt(use.turn)))
    turns = counted(len({use.turn for use in found}), "turn")
    return DraftFinding(
        summary=f"On {turns}, a tool call used a value that sat only in the middle "
        f"half of the window. On turn {lead.turn:,} it came from {lead.cause}.",
        detail=f"{lead.note}.",
        evidence="Position is by tokens, counting every copy of the value. The model did find it each time, "
        "so this is a risk and not a failure: how much the middle matters differs widely between models.",
        advice="Put standing instructions and the best chunk first or last, and keep the window short.",
        stake="billed for the turns that depended on it",
        occurrences=found,
        lead=lead,
        candidates=_candidates(context, buried),
    )


def _is_passing(need: Need, block: Block) -> bool:
    """Whether the value is only mentioned by the user, such as a file name, and is not in an instruction."""
    return block.kind == "user" and not block.pinned and need.value not in standing_rule(block)


def _source(block: Block) -> str:
    if block.pinned:
        return PINNED
    return {"user": "a user message", "note": "a note"}.get(block.kind, "a retrieved chunk")


def _candidates(context: AuditContext, buried: list[Block]) -> Iterator[Candidate]:
    def cures(result: ThreadResult) -> bool:
        left = {(need.turn, block.id): block for need, block, _ in _buried_needs(context, result)}
        return len(left) < len(buried) and not any(block.pinned for block in left.values())

    pins = list(
        dict.fromkeys(pin_for(block) for block in buried if not block.pinned and block.kind != "chunk")
    )
    has_chunks = any(block.kind == "chunk" for block in buried)
    what = "instructions and the best chunk" if has_chunks else "the instructions"
    for place in ("first", "last"):
        placement = {"placement": {"pin": pins, "pinned": place, "best_chunk": place}}
        yield Candidate(f"Put {what} {place}", placement, cures)
        if has_chunks:
            yield Candidate(
                f"Rerank the chunks, and put {what} {place}", placement | {"retrieval": {}}, cures
            )


RULE = Rule("lost-in-the-middle", "Needed from mid-window", "quality", find)
