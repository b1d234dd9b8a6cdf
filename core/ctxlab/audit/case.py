"""The thread under audit, with the lookups that several rules share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ctxlab.audit.carrying import Lifetime, TurnRates, priced_lifetimes, turn_rates
from ctxlab.audit.timeline import Timeline, timeline
from ctxlab.model import Block, Thread, Turn
from ctxlab.replay import Replayer
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.needs import Evidence
from ctxlab.replay.results import ThreadResult, TurnResult, total


class Stake(NamedTuple):
    tokens: int
    cost_usd: float | None

    def share(self, part: float) -> "Stake":
        return Stake(round(self.tokens * part), self.cost_usd and self.cost_usd * part)

    @classmethod
    def of(cls, parts: Iterable["Stake"]) -> "Stake":
        parts = list(parts)
        return cls(sum(it.tokens for it in parts), total(it.cost_usd for it in parts))


@dataclass(frozen=True)
class Case:
    replayer: Replayer
    result: ThreadResult
    usable_window: int
    wrong: tuple[int, ...] = ()
    evaluated_at: int | None = None

    @property
    def thread(self) -> Thread:
        return self.result.thread

    @property
    def evidence(self) -> Evidence:
        return self.replayer.evidence(self.thread.id)

    @cached_property
    def turns(self) -> list[Turn]:
        """The thread's turns except inherited ones, which are audited in the session that owns them."""
        return [turn for turn in self.thread.turns if not turn.inherited]

    @cached_property
    def cache_settings(self) -> CacheSettings:
        return CacheSettings.from_log(self.thread, self.thread.turns)

    @cached_property
    def steps(self) -> Timeline:
        return timeline(self.result)

    @cached_property
    def rates(self) -> list[TurnRates | None]:
        return turn_rates(self.result, self.replayer.prices)

    @cached_property
    def lifetimes(self) -> list[Lifetime]:
        return priced_lifetimes(self.result, self.steps, self.rates)

    @cached_property
    def stays(self) -> dict[int, list[Lifetime]]:
        """The lifetimes of each block that a model saw, by id, in order of entry."""
        stays: dict[int, list[Lifetime]] = {}
        for stay in self.lifetimes:
            stays.setdefault(stay.block, []).append(stay)
        return stays

    def replayed(self, number: int) -> TurnResult:
        return self.result.turns[number - 1]

    def prompt(self, number: int) -> int:
        return self.replayed(number).assembly.tokens

    def seen(self, *kinds: str) -> list[Block]:
        """Returns the blocks of these kinds that this session paid to carry, in order of entry."""
        blocks = map(self.thread.blocks.__getitem__, self.stays)
        return [it for it in blocks if it.kind in kinds and any(s.token_turns for s in self.stays[it.id])]

    def entered(self, block: int) -> int:
        return self.stays[block][0].entered

    def holds(self, number: int, block: int) -> bool:
        return any(0 <= number - it.entered < it.turns_carried for it in self.stays.get(block, ()))

    def output(self, turn: Turn, *kinds: str) -> list[Block]:
        return [it for it in map(self.thread.blocks.__getitem__, turn.output) if it.kind in kinds]

    def carried(self, block: int) -> Stake:
        return Stake.of(Stake(it.token_turns, it.cost_usd) for it in self.stays.get(block, ()))

    def billed(self, numbers: Iterable[int]) -> Stake:
        """Returns the total tokens and cost of these turns."""
        turns = [turn for turn in map(self.replayed, numbers) if not turn.inherited]
        return Stake.of(Stake(turn.assembly.tokens, turn.cost_usd) for turn in turns)

    def billed_once(self, numbers: Iterable[int]) -> Iterator[Stake]:
        """Yields each turn's tokens and cost, or zero if the turn was listed before."""
        named = set()
        for number in numbers:
            yield Stake(0, 0.0) if number in named else self.billed([number])
            named.add(number)

    def part_of_prompt(self, number: int, tokens: int) -> Stake:
        """Prices some of a turn's prompt tokens at the mean rate that the turn paid."""
        rates = self.rates[number - 1]
        return Stake(tokens, rates.input_usd * tokens / self.prompt(number) if rates else None)

    def share_of_bill(self, stake: Stake) -> float:
        """Returns the share of the thread's cost or, if that is unknown or zero, of its tokens."""
        totals = self.result.totals
        if totals.cost_usd and stake.cost_usd is not None:
            return stake.cost_usd / totals.cost_usd
        return stake.tokens / max(1, totals.prompt_tokens)
