"""Adds up one replayed thread."""

from collections.abc import Sequence

from ctxlab.model import Thread
from ctxlab.prices import Prices
from ctxlab.replay.essentials import essential_losses
from ctxlab.replay.misses import Miss
from ctxlab.replay.needs import Evidence
from ctxlab.replay.refetching import refetch_usages
from ctxlab.replay.results import Totals, TurnResult, known


def thread_totals(
    thread: Thread, prices: Prices, evidence: Evidence, turns: Sequence[TurnResult], found: Sequence[Miss]
) -> Totals:
    """Adds up a thread's replayed turns, without the inherited ones, and the misses that were `found`."""
    owned = [(index, turn) for index, turn in enumerate(turns) if not turn.inherited]
    sizes = [turn.assembly.tokens for _, turn in owned]
    counts = [evidence.counts[index] for index, _ in owned]
    misses = [miss for miss in found if not miss.need.in_prose]
    fetches = [miss.fetch for miss in misses if miss.fetch]
    extras = [(thread.turns[index], call) for index, turn in owned for call in turn.extra_calls]
    refetch_costs = (
        prices.cost(thread.turns[index], usage, turns[index].usage.prompt)
        for index, usage in refetch_usages(thread, turns, fetches)
    )
    spoken, kept = _user_messages(thread, turns)
    losses = essential_losses(thread, turns)
    return Totals(
        turns=len(owned),
        prompt_tokens=sum(sizes),
        peak_prompt_tokens=max(sizes, default=0),
        cost_usd=known(turn.cost_usd for _, turn in owned),
        refetch_cost_usd=known(refetch_costs),
        refetch_calls=len({fetch.turn for fetch in fetches}),
        refetch_tokens=thread.tokens(fetch.source for fetch in fetches),
        compactions=sum(call.purpose == "summary" and not call.is_logged for _, call in extras),
        needs=sum(in_calls for in_calls, _ in counts),
        misses=len(misses),
        misses_at_best=sum(not miss.maybe_summarised for miss in misses),
        name_only=sum(miss.name_only for miss in misses),
        edited_lines=sum(evidence.edited_lines[index] for index, _ in owned),
        edited_line_misses=sum(miss.need.is_edited_line for miss in misses),
        refetchable_misses=sum(miss.source is not None for miss in misses),
        turns_with_needs=sum(in_calls > 0 for in_calls, _ in counts),
        turns_with_misses=len({miss.need.turn for miss in misses}),
        prose_needs=sum(in_prose for _, in_prose in counts),
        prose_misses=len(found) - len(misses),
        user_messages=spoken,
        user_messages_kept=kept,
        unloaded_tool_calls=losses.unloaded_tool_calls,
        cut_system_prompt_turns=losses.system_prompt_turns,
        over_budget_turns=sum(bool(turn.assembly.over_budget) for _, turn in owned),
        infeasible_turns=sum(turn.is_infeasible for _, turn in owned),
        extra_calls=sum(not call.is_logged for _, call in extras),
        extra_cost_usd=known(prices.cost(turn, call.usage) for turn, call in extras if not call.is_logged),
        unpriced_calls=sum(turn.unpriced_calls for _, turn in owned),
    )


def _user_messages(thread: Thread, turns: Sequence[TurnResult]) -> tuple[int, int]:
    """Counts the user's messages on the last branch, and those that are still whole at its end."""
    blocks, is_human = thread.blocks, thread.role == "main"
    spoken: dict[int, bool] = {}
    for turn in reversed(list(thread.lineage(len(turns)))):
        result = turns[turn.number - 1]
        for change in result.assembly.recorded:
            if change.subtask:
                continue  # the parent still has what its sub-agent does not see
            block = change.entry.block
            if block.kind == "user":
                is_typed = change.action == "entered" and is_human and result.thread == thread.id
                if is_typed or block.id in spoken:
                    spoken[block.id] = change.after is not None and change.after.state == "whole"
    whole: dict[int, bool] = {}
    for part, is_whole in spoken.items():
        message = blocks[part].message or -1 - part
        whole[message] = whole.get(message, True) and is_whole
    return len(whole), sum(whole.values())
