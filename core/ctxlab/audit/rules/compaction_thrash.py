"""Finds compactions that came soon after the previous one."""

from ctxlab.audit.context import AuditContext, Impact
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.rule import Candidate, DraftFinding, Rule
from ctxlab.text import counted, size

MAX_GAP_TURNS = 10
"""A compaction within this many turns of the last is reported."""


def find(context: AuditContext) -> DraftFinding | None:
    latest: dict[int, tuple[int, int]] = {}  # by turn: the last compaction on its branch, and the turns since
    found, gaps = [], []
    for turn in context.thread.turns:
        if previous := latest.get(turn.parent):
            latest[turn.number] = previous[0], previous[1] + 1
        if not turn.compactions:
            continue
        if previous and previous[1] < MAX_GAP_TURNS and not turn.inherited:
            gaps.append(previous[1] + 1)
            before, after = size(context.prompt(turn.parent)), size(context.prompt(turn.number))
            note = f"{before} to {after}, {counted(gaps[-1], 'turn')} after the one on turn {previous[0]:,}"
            summary = next((block.id for block in context.thread.of_kind(turn.entered, "summary")), None)
            found.append(Occurrence(turn.number, summary, note, *_price(context, turn.number)))
        latest[turn.number] = turn.number, 0
    if not found:
        return None
    trigger = max(context.prompt(context.thread.turn(occurrence.turn).parent) for occurrence in found)
    capped = compaction_at(trigger, 2) | {
        "cap_tool_output": {"tokens": max(200, trigger // 20), "keep": "both"}
    }
    return DraftFinding(
        summary=f"{counted(len(found), 'compaction')} came within {MAX_GAP_TURNS} turns of the one "
        f"before; the soonest after {counted(min(gaps), 'turn')}.",
        evidence="The agent's own compactions, as logged. Each is priced as an estimated summariser call, "
        "plus the uncached input of the turn after it. The log does not say whether a person asked for one.",
        advice="Raise the threshold, keep less after compacting, or cap whatever refills the window.",
        stake="to summarise again and refill the cache",
        occurrences=found,
        candidates=[
            Candidate(f"Compact at {size(2 * trigger)} instead", compaction_at(2 * trigger, 6)),
            Candidate(f"Compact at {size(trigger)}, keeping 2 turns, and cap tool results", capped),
        ],
    )


def _price(context: AuditContext, number: int) -> Impact:
    """Prices a compaction as its summariser call, plus the uncached input of the turn after it."""
    turn, replayed, rates = context.thread.turn(number), context.replayed(number), context.rates[number - 1]
    fresh = replayed.usage.prompt - replayed.usage.cache_read
    usages = [call.usage for call in replayed.extra_calls]
    calls = [Impact(usage.prompt, context.replayer.prices.cost(turn, usage)) for usage in usages]
    return Impact.of([*calls, Impact(fresh, fresh * rates.fresh if rates else None)])


RULE = Rule("compaction-thrash", "Compacting again and again", "cost", find, is_always_shown=True)
