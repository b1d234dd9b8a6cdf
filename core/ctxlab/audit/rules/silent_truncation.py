"""Conversation that left the window with no summary or placeholder."""

from collections.abc import Iterator, Sequence

from ctxlab.audit.case import Case
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.instructions import pin_for, standing_rule
from ctxlab.audit.rule import Candidate, Draft, Rule
from ctxlab.audit.wording import quoted
from ctxlab.model import Block, Turn
from ctxlab.replay.results import ThreadResult
from ctxlab.text import counted, size

CONVERSATION = ("user", "assistant", "tool_call", "tool_result", "image", "summary", "earlier")
SMALLEST_SHRINK = 0.05
"""Of the prompt. A smaller fall in the bill may be an error in the blocks' estimated sizes."""


def lost_blocks(case: Case, turn: Turn) -> list[Block]:
    lost: list[Block] = []
    for edit in turn.edits if turn.parent and not turn.compactions else ():
        if edit.cause in ("truncation", "shrink") and not any(
            case.thread.blocks[it].text for it in edit.added
        ):
            blocks = [
                it for it in map(case.thread.blocks.__getitem__, edit.removed) if it.kind in CONVERSATION
            ]
            is_clear = sum(it.tokens for it in blocks) >= SMALLEST_SHRINK * case.prompt(turn.parent)
            lost += blocks if edit.cause == "truncation" or is_clear else ()
    return lost


def find(case: Case) -> Draft | None:
    if not (losses := {turn.number: lost for turn in case.turns if (lost := lost_blocks(case, turn))}):
        return None
    typed = [it for lost in losses.values() for it in lost if it.kind == "user"]
    rules = {it.id: rule for it in typed if (rule := standing_rule(it))}
    after = _turns_after(case, losses)
    found = []
    for number, lost in losses.items():
        block = max(lost, key=lambda it: (it.id in rules, it.kind == "user"))
        note = f"{size(sum(it.tokens for it in lost))} tokens left, among them {quoted(block.text)}"
        stake = case.billed(after[number])
        found.append(Occurrence(number, block.id, note, *stake, text=rules.get(block.id, "")))
    lead = next((it for it in found if it.block in rules), found[0])
    tokens = sum(it.tokens for lost in losses.values() for it in lost)
    summary = (
        f"{size(tokens)} tokens of conversation left the window with no summary or marker, on "
        f"{counted(len(found), 'turn')} from turn {found[0].turn:,}"
    )
    summary += f", taking {counted(len(typed), 'user message')} with them." if typed else "."
    is_inferred = any(edit.cause == "shrink" for it in losses for edit in case.thread.turn(it).edits)
    return Draft(
        summary=summary,
        detail=f"From turn {lead.turn:,}, the model no longer saw {quoted(rules[lead.block])}."
        if lead.block in rules
        else "",
        evidence="The billed prompt shrank; which blocks left is inferred."
        if is_inferred
        else "The log shows these blocks in one window and not in the next, with nothing in their place. "
        "It cannot show whether their loss changed an answer.",
        advice="Pin standing instructions, and summarise old turns instead of dropping them.",
        stake="billed for the turns that ran without it",
        occurrences=found,
        lead=lead,
        candidates=list(_candidates(case, [it for it in typed if it.id in rules] or typed[:1], list(losses))),
    )


def _turns_after(case: Case, losses: dict[int, list[Block]]) -> dict[int, list[int]]:
    """Each turn, under the latest loss on its own branch."""
    latest: dict[int, int] = {}
    after: dict[int, list[int]] = {number: [] for number in losses}
    for turn in case.thread.turns:
        if loss := turn.number if turn.number in losses else latest.get(turn.parent):
            latest[turn.number] = loss
            after[loss].append(turn.number)
    return after


def _candidates(case: Case, instructions: Sequence[Block], turns: Sequence[int]) -> Iterator[Candidate]:
    """Each keeps the prompt about as small as the agent did."""
    room = max(case.prompt(case.thread.turn(number).parent) for number in turns)
    pins = [pin for it in instructions if (pin := pin_for(it))]

    def cures(result: ThreadResult) -> bool:
        whole = {it.block.id for it in result.window(turns[-1]) if it.state == "whole"}
        branch = {block for turn in case.thread.lineage(turns[-1]) for block in turn.entered}
        return all(it.id in whole for it in instructions if it.id in branch and pin_for(it))

    pinning = {"placement": {"pin": pins, "pinned": "as-is", "best_chunk": "as-is"}} if pins else {}
    what = "the lost instruction" if len(pins) == 1 else "the lost instructions"
    what = what if any(map(standing_rule, instructions)) else "the first lost message"
    compact = f"Pin {what}, and compact" if pins else "Compact"
    yield Candidate(
        f"{compact} at {size(room)} instead of truncating", compaction_at(room, 6) | pinning, cures
    )
    if pins:
        budget = {"logged_edits": "undo", "budget": {"total": room}}
        yield Candidate(f"Pin {what}, and drop the oldest of the rest", budget | pinning, cures)


RULE = Rule("silent-truncation", "Content was dropped silently", "quality", find)
