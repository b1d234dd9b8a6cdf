"""The thread under audit, with the lookups that several rules share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ctxlab.audit.block_costs import Lifetime, TurnRates, priced_lifetimes, turn_rates
from ctxlab.audit.findings import Occurrence
from ctxlab.audit.timeline import Timeline, timeline
from ctxlab.model import Block, Thread, Turn
from ctxlab.replay import Replayer
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.needs import Evidence
from ctxlab.replay.results import ThreadResult, TurnResult, total


class Impact(NamedTuple):
    tokens: int
    cost_usd: float | None

    @classmethod
    def of(cls, parts: Iterable["Impact"]) -> "Impact":
        parts = list(parts)
        return cls(sum(part.tokens for part in parts), total(part.cost_usd for part in parts))


@dataclass(frozen=True)
class AuditContext:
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
        blocks = self.thread.of_kind(self.stays, *kinds)
        return [block for block in blocks if any(stay.token_turns for stay in self.stays[block.id])]

    def entered(self, block: int) -> int:
        return self.stays[block][0].entered

    def holds(self, number: int, block: int) -> bool:
        return any(0 <= number - stay.entered < stay.turns_carried for stay in self.stays.get(block, ()))

    def carried(self, block: int) -> Impact:
        return Impact.of(Impact(stay.token_turns, stay.cost_usd) for stay in self.stays.get(block, ()))

    def occurrence(self, block: Block, note: str, share: float = 1.0) -> Occurrence:
        """Reports a block on the turn that it entered, at a share of what it cost to carry."""
        turn, (tokens, cost) = self.entered(block.id), self.carried(block.id)
        return Occurrence(turn, block.id, note, round(tokens * share), cost and cost * share)

    def billed(self, numbers: Iterable[int]) -> Impact:
        """Returns the total tokens and cost of these turns."""
        turns = [turn for turn in map(self.replayed, numbers) if not turn.inherited]
        return Impact.of(Impact(turn.assembly.tokens, turn.cost_usd) for turn in turns)

    def billed_once(self, numbers: Iterable[int]) -> Iterator[Impact]:
        """Yields each turn's tokens and cost, or zero if the turn was listed before."""
        named = set()
        for number in numbers:
            yield Impact(0, 0.0) if number in named else self.billed([number])
            named.add(number)

    def part_of_prompt(self, number: int, tokens: int) -> Impact:
        """Prices some of a turn's prompt tokens at the mean rate that the turn paid."""
        rates = self.rates[number - 1]
        return Impact(tokens, rates.input_usd * tokens / self.prompt(number) if rates else None)

    def share_of_bill(self, impact: Impact) -> float:
        """Returns the share of the thread's cost or, if that is unknown or zero, of its tokens."""
        totals = self.result.totals
        if totals.cost_usd and impact.cost_usd is not None:
            return impact.cost_usd / totals.cost_usd
        return impact.tokens / max(1, totals.prompt_tokens)
