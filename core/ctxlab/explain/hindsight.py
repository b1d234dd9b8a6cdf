"""Says where a replay relied on facts from later in the log."""

from ctxlab.assembler.strategies.compaction import Compaction
from ctxlab.prices import Prices
from ctxlab.replay.loop import reinjected_tokens
from ctxlab.replay.replayer import Replayer
from ctxlab.replay.results import Outcome, ThreadResult
from ctxlab.text import size

IN_GENERAL = (
    "Compaction is replayed with two facts from the whole of each log: how much the agent puts back after a "
    "summary, and that a model had the long window if any of its prompts needed that."
)


def hindsight_notes(replayer: Replayer, outcome: Outcome) -> list[str]:
    """Returns a sentence for each later fact that the outcome's figures depend on."""
    rule, notes = outcome.policy.compaction, []
    if not rule:
        return []
    results = outcome.threads if outcome.policy.apply_to == "all" else outcome.threads[:1]
    for result in results:
        calls = (call for turn in result.turns for call in turn.extra_calls)
        compacts = any(call.purpose == "summary" and not call.is_logged for call in calls)
        if compacts and rule.reinject_tokens is None and (tokens := reinjected_tokens(result.thread)):
            notes.append(
                f"Each compaction puts back {size(tokens)} tokens, the median of the log's own compactions, "
                "later ones included. compaction.reinject_tokens sets another figure."
            )
        if _depends_on_window(rule):
            notes += [
                f"The compaction threshold assumes that {model} had the long window from the first turn, "
                "because a later prompt needed it."
                for model in _widened_models(result, replayer.prices)
            ]
    return list(dict.fromkeys(notes))


def _depends_on_window(rule: Compaction) -> bool:
    return rule.threshold is not None and (isinstance(rule.threshold, str) or isinstance(rule.at_most, str))


def _widened_models(result: ThreadResult, prices: Prices) -> list[str]:
    """Returns the models whose listed window is smaller than one of their billed prompts."""
    return [
        turn.model
        for turn, replayed in zip(result.thread.turns, result.turns, strict=True)
        if replayed.limit != prices.limits(turn.model, turn.limit).input
    ]
