"""Finds turns whose prompt was longer than the usable window."""

from itertools import accumulate

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.rule import Candidate, DraftFinding, Rule
from ctxlab.replay.results import ThreadResult
from ctxlab.text import counted, percent, size

SOURCES = ("tool_result", "chunk")


def find(context: AuditContext) -> DraftFinding | None:
    usable = context.usable_window
    prompts = {turn.number: context.prompt(turn.number) for turn in context.turns}
    if not (past := [number for number, prompt in prompts.items() if prompt > usable]):
        return None
    found, peak = [], max(prompts.values())
    for number in past:
        excess = context.part_of_prompt(number, prompts[number] - usable)
        found.append(Occurrence(number, None, f"{size(prompts[number])} tokens", *excess))
    summary = (
        f"{len(past):,} of {counted(len(context.turns), 'turn')} ran past the usable window of "
        f"{size(usable)}, from turn {past[0]:,}, peaking at {size(peak)}."
    )
    if (idle := _idle_share(context, past)) >= 0.01:
        summary += (
            f" {percent(idle)} of those prompts was tool output or retrieved text that was never used again."
        )

    def shortens(result: ThreadResult) -> bool:
        excess = sum(max(0, turn.assembly.tokens - usable) for turn in result.turns if not turn.inherited)
        return excess <= sum(occurrence.tokens for occurrence in found) / 2

    clearing = {"clear_tool_results": {"trigger": usable, "keep": 10, "at_least": usable // 5}}
    candidates = [
        _compaction(usable, 6)._replace(cures=shortens),
        _compaction(usable, 20)._replace(cures=shortens),
        Candidate(f"Above {size(usable)}, clear all but 10 tool results", clearing, shortens),
    ]
    if peak > 3 * usable:
        candidates.append(_compaction(2 * usable, 20)._replace(cures=shortens))
    return DraftFinding(
        summary=summary,
        evidence="The usable window is a setting, not a measurement: this is a risk, and no wrong answer is "
        "shown. A result is used when a later call or answer repeats a value of which it is the newest "
        "source, so a paraphrase is not seen. Tokens beyond the limit are priced at each turn's mean input "
        "rate.",
        advice="Compact or clear old tool results sooner, or start a new session for a new task.",
        stake="for the tokens beyond the usable window",
        occurrences=found,
        candidates=candidates,
    )


def _compaction(threshold: int, keep: int) -> Candidate:
    return Candidate(f"Compact at {size(threshold)}, keeping {keep} turns", compaction_at(threshold, keep))


def _shared_fixes(context: AuditContext) -> list[Candidate]:
    threshold = 2 * context.usable_window
    return [_compaction(threshold, 20)] if context.result.totals.peak_prompt_tokens > threshold else []


def _idle_share(context: AuditContext, turns: list[int]) -> float:
    """Returns the share of these turns' prompts that was results and chunks after their last use."""
    last_use = _last_uses(context)
    chosen = set(turns)
    up_to = [0, *accumulate(int(turn.number in chosen) for turn in context.thread.turns)]
    idle = 0
    for block in context.seen(*SOURCES):
        used = last_use.get(block.id, 0)
        for stay in context.stays[block.id]:
            # The turn that first reads a result is taken to use it.
            last = stay.entered + stay.turns_carried - 1
            idle += stay.tokens * (up_to[last] - up_to[min(last, max(used, stay.entered))])
    return idle / sum(map(context.prompt, turns))


def _last_uses(context: AuditContext) -> dict[int, int]:
    """Returns each result's last use. Only the newest holder of a value counts, as paths recur often."""
    newest: dict[str, int] = {}
    last_use: dict[int, int] = {}
    for turn, needs in zip(context.thread.turns, context.evidence.needs, strict=True):
        for block in context.thread.of_kind(turn.entered, *SOURCES):
            newest.update(dict.fromkeys(context.evidence.holds[block.id], block.id))
        last_use.update((newest[need.value], turn.number) for need in needs if need.value in newest)
    return last_use


RULE = Rule("context-rot", "Past the usable window", "quality", find, shared_fixes=_shared_fixes)
