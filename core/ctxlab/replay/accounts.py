"""Prices one simulated thread against its log, and adds it up."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxlab.model import Thread, Usage
from ctxlab.prices import Tariff
from ctxlab.replay.essentials import essential_losses
from ctxlab.replay.loop import ExtraCall
from ctxlab.replay.misses import Fetch, Miss
from ctxlab.replay.needs import Evidence
from ctxlab.replay.refetching import refetch_usages
from ctxlab.replay.results import Totals, TurnResult, known


@dataclass(frozen=True)
class Accounts:
    thread: Thread
    tariffs: Sequence[Tariff | None]
    evidence: Evidence
    turns: Sequence[TurnResult]
    misses: Sequence[Miss]

    def totals(self) -> Totals:
        owned = [(index, turn) for index, turn in enumerate(self.turns) if not turn.inherited]
        sizes = [turn.assembly.tokens for _, turn in owned]
        counts = [self.evidence.counts[index] for index, _ in owned]
        misses = [miss for miss in self.misses if not miss.need.in_prose]
        fetches = [miss.fetch for miss in misses if miss.fetch]
        extras = [(self.tariffs[index], call) for index, turn in owned for call in turn.extra_calls]
        spoken, kept = self._conversation()
        losses = essential_losses(self.thread, self.turns)
        return Totals(
            turns=len(owned),
            prompt_tokens=sum(sizes),
            peak_prompt_tokens=max(sizes, default=0),
            cost_usd=known(turn.cost_usd for _, turn in owned),
            refetch_cost_usd=self._refetch_cost(fetches),
            refetch_calls=len({fetch.turn for fetch in fetches}),
            refetch_tokens=self.thread.tokens(fetch.source for fetch in fetches),
            compactions=sum(call.purpose == "summary" and not call.is_logged for _, call in extras),
            needs=sum(in_calls for in_calls, _ in counts),
            misses=len(misses),
            misses_at_best=sum(not miss.maybe_summarised for miss in misses),
            name_only=sum(miss.name_only for miss in misses),
            edited_lines=sum(self.evidence.edited_lines[index] for index, _ in owned),
            edited_line_misses=sum(miss.need.is_edited_line for miss in misses),
            refetchable_misses=sum(miss.source is not None for miss in misses),
            turns_with_needs=sum(in_calls > 0 for in_calls, _ in counts),
            turns_with_misses=len({miss.need.turn for miss in misses}),
            prose_needs=sum(in_prose for _, in_prose in counts),
            prose_misses=len(self.misses) - len(misses),
            user_messages=spoken,
            user_messages_kept=kept,
            unloaded_tool_calls=losses.unloaded_tool_calls,
            cut_system_prompt_turns=losses.system_prompt_turns,
            over_budget_turns=sum(bool(turn.assembly.over_budget) for _, turn in owned),
            infeasible_turns=sum(turn.is_infeasible for _, turn in owned),
            extra_calls=sum(not call.is_logged for _, call in extras),
            extra_cost_usd=known(price(tariff, call.usage) for tariff, call in extras if not call.is_logged),
            unpriced_calls=sum(turn.unpriced_calls for _, turn in owned),
        )

    def _refetch_cost(self, fetches: Sequence[Fetch]) -> float | None:
        return known(
            tariff.rates(self.turns[index].usage.prompt).cost(usage)
            if (tariff := self.tariffs[index])
            else None
            for index, usage in refetch_usages(self.thread, self.turns, fetches)
        )

    def _conversation(self) -> tuple[int, int]:
        """People's messages on the last branch, and those still whole at its end."""
        blocks, is_human = self.thread.blocks, self.thread.role == "main"
        spoken: dict[int, bool] = {}
        for turn in reversed(list(self.thread.lineage(len(self.turns)))):
            result = self.turns[turn.number - 1]
            for change in result.assembly.recorded:
                if change.subtask:
                    continue  # the parent still has what its sub-agent does not see
                block = change.entry.block
                if block.kind == "user":
                    is_typed = change.action == "entered" and is_human and result.thread == self.thread.id
                    if is_typed or block.id in spoken:
                        spoken[block.id] = change.after is not None and change.after.state == "whole"
        whole: dict[int, bool] = {}
        for part, is_whole in spoken.items():
            message = blocks[part].message or -1 - part
            whole[message] = whole.get(message, True) and is_whole
        return len(whole), sum(whole.values())


def price(tariff: Tariff | None, usage: Usage) -> float | None:
    return tariff.cost(usage) if tariff else None


def turn_cost(
    tariff: Tariff | None, usage: Usage, extra_usage: Usage | None, extra_calls: Sequence[ExtraCall]
) -> float | None:
    """Calls for the agent's own compactions are settled for the thread as a whole, not here."""
    if not tariff:
        return None
    cost = tariff.rates(usage.prompt).cost(usage + extra_usage if extra_usage else usage)
    for call in extra_calls:
        cost += 0 if call.is_logged else tariff.cost(call.usage)
    return cost
