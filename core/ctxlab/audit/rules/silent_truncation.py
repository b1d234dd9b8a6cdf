"""Finds conversation that left the window with no summary or placeholder."""

from collections.abc import Iterator, Sequence

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at, pinning
from ctxlab.audit.instructions import pin_for, standing_rule
from ctxlab.audit.rule import Candidate, DraftFinding, Rule
from ctxlab.audit.wording import quoted
from ctxlab.model import Block, Turn
from ctxlab.replay.results import ThreadResult
from ctxlab.text import counted, size

CONVERSATION = ("user", "assistant", "tool_call", "tool_result", "image", "summary", "earlier")
MIN_SHRINK = 0.05
"""A share of the prompt. A smaller fall in the bill may be an error in the blocks' estimated sizes."""
FROM_THE_BILL = (
    "The billed prompt shrank. Which blocks left is inferred, and the agent may have put a marker in their "
    "place."
)
FROM_THE_LOG = (
    "The log shows these blocks in one window and not in the next, with nothing in their place. It cannot "
    "show whether their loss changed an answer."
)


def lost_blocks(context: AuditContext, turn: Turn) -> list[Block]:
    """Returns the conversation that left the window on this turn with nothing in its place."""
    lost: list[Block] = []
    for edit in turn.edits if turn.parent and not turn.compactions else ():
        if edit.cause in ("truncation", "shrink") and not any(
            context.thread.blocks[added].text for added in edit.added
        ):
            blocks = context.thread.of_kind(edit.removed, *CONVERSATION)
            is_clear = sum(block.tokens for block in blocks) >= MIN_SHRINK * context.prompt(turn.parent)
            lost += blocks if edit.cause == "truncation" or is_clear else ()
    return lost


def find(context: AuditContext) -> DraftFinding | None:
    if not (losses := {turn.number: lost for turn in context.turns if (lost := lost_blocks(context, turn))}):
        return None
    typed = [block for lost in losses.values() for block in lost if block.kind == "user"]
    rules = {block.id: rule for block in typed if (rule := standing_rule(block))}
    after = _turns_after(context, losses)
    found = []
    for number, lost in losses.items():
        block = max(lost, key=lambda block: (block.id in rules, block.kind == "user"))
        note = f"{size(sum(block.tokens for block in lost))} tokens left, among them {quoted(block.text)}"
        impact = context.billed(after[number])
        found.append(Occurrence(number, block.id, note, *impact, text=rules.get(block.id, "")))
    lead = next((loss for loss in found if loss.block in rules), found[0])
    tokens = sum(block.tokens for lost in losses.values() for block in lost)
    when = f"on {counted(len(found), 'turn')} from turn {found[0].turn:,}"
    is_inferred = any(context.thread.turn(number).removed_by("shrink") for number in losses)
    if is_inferred:
        summary = f"About {size(tokens)} tokens left the window {when}, and the log does not say what or why."
    else:
        summary = f"{size(tokens)} tokens of conversation left the window with no summary or marker, {when}"
        summary += f", taking {counted(len(typed), 'user message')} with them." if typed else "."
    unseen = f"From turn {lead.turn:,}, the model {'probably ' * is_inferred}no longer saw"
    return DraftFinding(
        summary=summary,
        detail=f"{unseen} {quoted(rules[lead.block])}." if lead.block in rules else "",
        evidence=FROM_THE_BILL if is_inferred else FROM_THE_LOG,
        advice="Pin standing instructions, and summarise old turns instead of dropping them.",
        stake="billed for the turns that ran without it",
        occurrences=found,
        lead=lead,
        candidates=_candidates(
            context, [block for block in typed if block.id in rules] or typed[:1], list(losses)
        ),
    )


def _turns_after(context: AuditContext, losses: dict[int, list[Block]]) -> dict[int, list[int]]:
    """Groups turns by the latest loss on their own branch."""
    latest: dict[int, int] = {}
    after: dict[int, list[int]] = {number: [] for number in losses}
    for turn in context.thread.turns:
        loss = turn.number if turn.number in losses else latest.get(turn.parent)
        if loss:
            latest[turn.number] = loss
            after[loss].append(turn.number)
    return after


def _candidates(
    context: AuditContext, instructions: Sequence[Block], turns: Sequence[int]
) -> Iterator[Candidate]:
    """Yields fixes that keep the prompt about as small as the agent did."""
    room = max(context.prompt(context.thread.turn(number).parent) for number in turns)
    pins = [pin for block in instructions if (pin := pin_for(block))]

    def cures(result: ThreadResult) -> bool:
        whole = {entry.block.id for entry in result.window(turns[-1]) if entry.state == "whole"}
        branch = {block for turn in context.thread.lineage(turns[-1]) for block in turn.entered}
        return all(block.id in whole for block in instructions if block.id in branch and pin_for(block))

    pinned = pinning(pins) if pins else {}
    what = "the lost instruction" if len(pins) == 1 else "the lost instructions"
    what = what if any(map(standing_rule, instructions)) else "the first lost message"
    compact = f"Pin {what}, and compact" if pins else "Compact"
    yield Candidate(
        f"{compact} at {size(room)} instead of truncating", compaction_at(room, 6) | pinned, cures
    )
    if pins:
        budget = {"logged_edits": "undo", "budget": {"total": room}}
        yield Candidate(f"Pin {what}, and drop the oldest of the rest", budget | pinned, cures)


RULE = Rule("silent-truncation", "Content was dropped silently", "quality", find)
