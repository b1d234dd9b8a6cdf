"""Finds turns that filled the model's window or reached its input limit."""

from ctxlab.audit.context import AuditContext
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.fixes import compaction_at
from ctxlab.audit.rule import Candidate, DraftFinding, Rule
from ctxlab.replay.results import ThreadResult, TurnResult
from ctxlab.text import counted, percent, size

FULL = 0.95


def _fill(turn: TurnResult) -> tuple[int, int]:
    """Returns the tokens used and allowed, for the nearer limit: the input limit or the whole window."""
    prompt = turn.assembly.tokens
    bounds = (prompt + turn.usage.output, turn.window or 1), (prompt, turn.limit or 1)
    return max(bounds, key=lambda bound: bound[0] / bound[1])


def _share(turn: TurnResult) -> float:
    used, allowed = _fill(turn)
    return used / allowed


def _is_full(turn: TurnResult) -> bool:
    return bool(turn.limit and not turn.inherited and _share(turn) > FULL)


def _never_fills(result: ThreadResult) -> bool:
    return not any(map(_is_full, result.turns))


def find(context: AuditContext) -> DraftFinding | None:
    if not (full := [turn for turn in context.result.turns if _is_full(turn)]):
        return None
    found = [
        Occurrence(turn.number, None, " of ".join(map(size, _fill(turn))), *context.billed([turn.number]))
        for turn in full
    ]
    worst = max(full, key=_share)
    used, limit = _fill(worst)
    bound = "window" if limit == worst.window else "input limit"
    threshold = (worst.limit or 1) * 3 // 4
    turn = context.thread.turn(worst.number)
    earlier = context.replayer.prices.limits(turn.model, turn.limit).assumed_from
    return DraftFinding(
        summary=f"{counted(len(full), 'turn')} used over {percent(FULL)} of the model's {bound}, first on "
        f"turn {full[0].number:,}. Turn {worst.number:,} needed {size(used)} of {size(limit)} "
        "tokens." + " That limit is assumed from an earlier model." * bool(earlier),
        evidence="Prompt and output together against the window, which is the log's or else the price "
        "table's, and the prompt against the model's input limit. Beyond either, a provider "
        "refuses the call or cuts the answer short.",
        advice="Compact before the window fills, and leave room for the answer.",
        stake="billed for the turns that ran so full",
        occurrences=found,
        candidates=[
            Candidate(
                f"Compact at {size(threshold)}, keeping {keep} turns",
                compaction_at(threshold, keep),
                _never_fills,
            )
            for keep in (6, 2)
        ],
    )


RULE = Rule("overflow", "The window filled up", "quality", find)
