"""Finds what left the window, and was then fetched or asked for again."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ctxlab.audit.context import AuditContext, Impact
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at, pinning
from ctxlab.audit.instructions import pin_for
from ctxlab.audit.rule import Candidate, DraftFinding, Rule, costliest
from ctxlab.audit.timeline import timeline
from ctxlab.audit.wording import call_in_words, listed, times
from ctxlab.replay.rereads import REREAD_SHARE, Reread, find_rereads
from ctxlab.replay.results import ThreadResult
from ctxlab.text import percent, size

HOW_IT_LEFT = {"compaction": "summarised", "clearing": "cleared"}
ADVICE = "Have the summary keep ids and other exact values, or keep more when the window is cut back."
WITHOUT_SUMMARY = "Keep more when the window is cut back, or leave a note of the ids and other exact values."
UNDER_A_POLICY = (
    "The policy that this session ran under cut too much, so raise its limits. `ctxlab replay` and the "
    "Policy edits tab list every call that went for something cut, with the short reads that this rule omits."
)


def find(context: AuditContext) -> DraftFinding | None:
    thread = context.thread
    rereads = [
        reread
        for reread in find_rereads(thread, context.evidence)
        if reread.result in context.stays
        and not thread.turn(reread.turn).inherited
        # Where only the bill shrank, which blocks left is a guess.
        and reread.drop.cause != "shrink"
    ]
    if not rereads:
        return None
    results = Counter(reread.call for reread in rereads)
    found = [_occurrence(context, reread, results[reread.call]) for reread in rereads]
    lead = costliest([occurrence for occurrence in found if occurrence.text] or found)
    asked = sum(thread.blocks[call].kind != "tool_call" for call in results)
    acts = [f"fetched it again {times(len(results) - asked)}"] * (len(results) > asked)
    acts += [f"asked the user for it again {times(asked)}"] * bool(asked)
    is_policys = all(_is_policys(context, reread) for reread in rereads)
    has_summary = any(reread.drop.cause == "compaction" for reread in rereads)
    return DraftFinding(
        summary=f"Content left the window, and the agent then {' and '.join(acts)}: "
        f"{size(sum(reread.tokens for reread in rereads))} tokens, from turn {found[0].turn:,}.",
        detail=f"{lead.note}.",
        evidence=f"A read with at least {percent(REREAD_SHARE)} of its lines in results that had been "
        "removed, or a read or a user's answer that brought back a removed id, which the agent then used. "
        "Agents also re-read what they still have, so some of these calls would have been made anyway.",
        advice=UNDER_A_POLICY if is_policys else ADVICE if has_summary else WITHOUT_SUMMARY,
        stake="for the calls that asked, and to send it again",
        occurrences=found,
        lead=lead,
        blocks=[reread.drop.block for reread in rereads if reread.result == lead.block],
        candidates=() if is_policys else _candidates(context, rereads),
    )


def _is_policys(context: AuditContext, reread: Reread) -> bool:
    """Whether the loss was an edit of the policy that the session was recorded under."""
    edits = context.thread.policy_edits(context.thread.turn(reread.drop.turn))
    return any(reread.drop.block in edit.removed for edit in edits)


def _occurrence(context: AuditContext, reread: Reread, results_of_call: int) -> Occurrence:
    """Prices a re-read as its call's share of the turn that asked, plus the result's first sending."""
    thread, call = context.thread, context.thread.blocks[reread.call]
    calls = max(1, len(thread.of_kind(thread.turn(reread.turn).output, "tool_call")))
    share, asking = 1 / calls / results_of_call, context.billed([reread.turn])
    entered = context.entered(reread.result)
    rates = context.rates[entered - 1]
    impact = Impact.of(
        [
            Impact(round(asking.tokens * share), asking.cost_usd and asking.cost_usd * share),
            Impact(reread.tokens, reread.tokens * rates.fresh if rates else None),
        ]
    )
    who = call_in_words(call) if call.kind == "tool_call" else "the user"
    how = HOW_IT_LEFT.get(reread.drop.cause, "dropped")
    fate = "cut by the policy" if _is_policys(context, reread) else how
    what = f"{listed(reread.ids)}, {fate}" if reread.ids else f"what was {fate}"
    note = f"On turn {entered:,}, {who} brought back {what} on turn {reread.drop.turn:,}"
    return Occurrence(entered, reread.result, note, *impact, how, next(iter(reread.ids), ""))


def _candidates(context: AuditContext, rereads: Sequence[Reread]) -> Iterator[Candidate]:
    thread = context.thread
    room = max(context.prompt(thread.turn(reread.drop.turn).parent) for reread in rereads)
    wanted = defaultdict(list)
    for reread in rereads:
        wanted[reread.turn].append(reread.drop.block)

    def cures(result: ThreadResult) -> bool:
        """Whether at least half of what was fetched again would still have been in the window."""
        whole: dict[int, bool] = {}
        kept = 0
        for number, changes in enumerate(timeline(result), 1):
            for change in changes:
                whole[change.block] = change.after is not None and change.after.state == "whole"
            kept += sum(whole.get(block, False) for block in wanted[number])
        return 2 * kept >= len(rereads)

    sources = dict.fromkeys(thread.blocks[reread.drop.block] for reread in rereads)
    if pins := [pin for block in sources if block.kind == "user" and (pin := pin_for(block))]:
        label = f"Pin the messages that were lost, and compact at {size(room)}"
        yield Candidate(label, compaction_at(room, 6) | pinning(pins), cures)
    yield Candidate(f"Compact at {size(room)}, keeping 20 turns", compaction_at(room, 20), cures)
    yield Candidate(f"Compact at {size(2 * room)} instead", compaction_at(2 * room, 6), cures)


RULE = Rule("fetched-again", "Dropped, then fetched again", "quality", find)
