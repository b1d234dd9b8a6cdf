"""Turns past the window that the user trusts the model to use well."""

from itertools import accumulate

from ctxlab.audit.case import Case
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.rule import Candidate, Draft, Rule
from ctxlab.replay.results import ThreadResult
from ctxlab.text import counted, percent, size

SOURCES = ("tool_result", "chunk")


def find(case: Case) -> Draft | None:
    usable = case.usable_window
    if not (past := [turn.number for turn in case.turns if case.prompt(turn.number) > usable]):
        return None
    found = [
        Occurrence(
            it, None, f"{size(case.prompt(it))} tokens", *case.part_of_prompt(it, case.prompt(it) - usable)
        )
        for it in past
    ]
    peak = max(map(case.prompt, past))
    summary = (
        f"{len(past):,} of {counted(len(case.turns), 'turn')} ran past the usable window of {size(usable)}, "
        f"from turn {past[0]:,}, peaking at {size(peak)}."
    )
    if (idle := _idle_share(case, past)) >= 0.01:
        summary += (
            f" {percent(idle)} of those prompts was tool output or retrieved text that was never used again."
        )

    def shortens(result: ThreadResult) -> bool:
        excess = sum(max(0, it.assembly.tokens - usable) for it in result.turns if not it.inherited)
        return excess <= sum(it.tokens for it in found) / 2

    clearing = {"clear_tool_results": {"trigger": usable, "keep": 10, "at_least": usable // 5}}
    candidates = [
        Candidate(f"Compact at {size(usable)}, keeping 6 turns", compaction_at(usable, 6), shortens),
        Candidate(f"Compact at {size(usable)}, keeping 20 turns", compaction_at(usable, 20), shortens),
        Candidate(f"Above {size(usable)}, clear all but 10 tool results", clearing, shortens),
    ]
    if peak > 3 * usable:
        label = f"Compact at {size(2 * usable)}, keeping 20 turns"
        candidates.append(Candidate(label, compaction_at(2 * usable, 20), shortens))
    return Draft(
        summary=summary,
        evidence="The usable window is a setting, not a measurement: this is a risk, and no wrong answer is "
        "shown. A result is used when a later call or answer repeats a value of which it is the newest "
        "source, so a paraphrase is not seen. Tokens beyond the limit are priced at each turn's mean input "
        "rate.",
        advice="Compact or clear old tool results sooner, or start a new session for a new task.",
        stake="for the tokens beyond the usable window",
        occurrences=found,
        lead=found[0],
        candidates=candidates,
    )


def _idle_share(case: Case, turns: list[int]) -> float:
    """Returns the share of these turns' prompts that was results and chunks after their last use."""
    last_use = _last_uses(case)
    chosen = set(turns)
    up_to = [0, *accumulate(int(turn.number in chosen) for turn in case.thread.turns)]
    idle = 0
    for block in case.seen(*SOURCES):
        used = last_use.get(block.id, 0)
        for stay in case.stays[block.id]:
            # The turn that first reads a result is taken to use it.
            last = stay.entered + stay.turns_carried - 1
            idle += stay.tokens * (up_to[last] - up_to[min(last, max(used, stay.entered))])
    return idle / sum(map(case.prompt, turns))


def _last_uses(case: Case) -> dict[int, int]:
    """Returns each result's last use. Only the newest holder of a value counts, as paths recur often."""
    newest: dict[str, int] = {}
    last_use: dict[int, int] = {}
    for turn, needs in zip(case.thread.turns, case.evidence.needs, strict=True):
        for block in turn.entered:
            if case.thread.blocks[block].kind in SOURCES:
                newest.update(dict.fromkeys(case.evidence.holds[block], block))
        last_use.update((newest[it.value], turn.number) for it in needs if it.value in newest)
    return last_use


RULE = Rule("context-rot", "Past the usable window", "quality", find)
