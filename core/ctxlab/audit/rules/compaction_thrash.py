"""Compactions that came soon after the one before."""

from ctxlab.audit.case import Case, Stake
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.rule import Candidate, Draft, Rule
from ctxlab.replay.accounts import price
from ctxlab.text import counted, size

SOON = 10
"""A compaction within this many turns of the last is reported."""


def find(case: Case) -> Draft | None:
    latest: dict[int, tuple[int, int]] = {}
    """For each turn, the last compaction on its branch and the turns since."""
    found, gaps = [], []
    for turn in case.thread.turns:
        if previous := latest.get(turn.parent):
            latest[turn.number] = previous[0], previous[1] + 1
        if not turn.compactions:
            continue
        if previous and previous[1] < SOON and not turn.inherited:
            gaps.append(previous[1] + 1)
            before, after = size(case.prompt(turn.parent)), size(case.prompt(turn.number))
            note = f"{before} to {after}, {counted(gaps[-1], 'turn')} after the one on turn {previous[0]:,}"
            summary = next((it for it in turn.entered if case.thread.blocks[it].kind == "summary"), None)
            found.append(Occurrence(turn.number, summary, note, *_price(case, turn.number)))
        latest[turn.number] = turn.number, 0
    if not found:
        return None
    trigger = max(case.prompt(case.thread.turn(it.turn).parent) for it in found)
    capped = compaction_at(trigger, 2) | {
        "cap_tool_output": {"tokens": max(200, trigger // 20), "keep": "both"}
    }
    return Draft(
        summary=f"{counted(len(found), 'compaction')} came within {SOON} turns of the one before; the "
        f"soonest after {counted(min(gaps), 'turn')}.",
        evidence="The agent's own compactions, as logged. Each is priced as an estimated summariser call, "
        "plus the uncached input of the turn after it. The log does not say whether a person asked for one.",
        advice="Raise the threshold, keep less after compacting, or cap whatever refills the window.",
        stake="to summarise again and refill the cache",
        occurrences=found,
        lead=found[0],
        candidates=[
            Candidate(f"Compact at {size(2 * trigger)} instead", compaction_at(2 * trigger, 6)),
            Candidate(f"Compact at {size(trigger)}, keeping 2 turns, and cap tool results", capped),
        ],
    )


def _price(case: Case, number: int) -> Stake:
    turn, replayed, rates = case.thread.turn(number), case.replayed(number), case.rates[number - 1]
    tariff = case.replayer.prices.tariff_of(turn)
    fresh = replayed.usage.prompt - replayed.usage.cache_read
    calls = [Stake(it.usage.prompt, price(tariff, it.usage)) for it in replayed.extra_calls]
    return Stake.of([*calls, Stake(fresh, fresh * rates.fresh if rates else None)])


RULE = Rule("compaction-thrash", "Compacting again and again", "cost", find, is_always_shown=True)
