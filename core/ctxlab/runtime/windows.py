"""Assembles a thread's windows under a policy, for a live conversation and for a replay of its recording."""

from collections.abc import Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_fields

from ctxlab.assembler.assembler import Assembler, Assembly
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategy import Step
from ctxlab.assembler.window import Entry
from ctxlab.model import Block, Turn, Usage
from ctxlab.providers import HOUR, input_limit, traits
from ctxlab.ranking.cache import VectorCache
from ctxlab.ranking.ranker import ModelRanker, Rankings
from ctxlab.replay.cache import CacheSettings, PromptCache
from ctxlab.runtime.sizes import Sizer
from ctxlab.runtime.summaries import SummaryCache, SummaryRequest

MAX_SNAPSHOTS = 4
"""How many recent turns keep their assembler. A rewind to any other runs its lineage again."""
VECTORS = VectorCache(limit=20_000)
"""Shared by the process's conversations, which mostly have the same tools."""


@dataclass(frozen=True)
class AssembledTurn:
    """A turn's window, made on a fork so that it can be thrown away."""

    turn: Turn
    """What the agent supplied, with its own edits."""
    step: Step
    assembler: Assembler
    assembly: Assembly
    missing: tuple[SummaryRequest, ...]
    """The summaries that the cache lacked, in order. The window has a stand-in for each."""
    rankings: Rankings

    @property
    def entries(self) -> list[Entry]:
        return self.assembler.window.entries


class ThreadAssembler:
    """Assembles each turn from its parent's state, so a rewind finds its earlier edits byte for byte."""

    def __init__(
        self,
        policy: Policy,
        blocks: Sequence[Block] | Mapping[int, Block],
        summaries: SummaryCache,
        sizer: Sizer,
        scratch: MutableMapping[str, str],
    ) -> None:
        self._policy, self._blocks, self._scratch = policy, blocks, scratch
        self._summaries, self._sizer = summaries, sizer
        self._cache = PromptCache(CacheSettings().changed_by(policy.cache))
        self._turns: dict[int, tuple[Turn, Step]] = {}
        self._snapshots: dict[int, Assembler] = {}

    def assemble(self, turn: Turn, may_edit: bool = True, rankings: Rankings | None = None) -> AssembledTurn:
        """Applies the policy to a turn whose parent has been committed, with any recorded `rankings`."""
        ranker = ModelRanker(self._policy, VECTORS, rankings)
        missing: list[SummaryRequest] = []
        summaries, sizer = self._summaries, self._sizer  # the step is kept, so `self` would make a cycle

        def summary(entries: Sequence[Entry], tokens: int) -> Block | None:
            request = SummaryRequest.of(entries, tokens)
            if tokens and request.key not in summaries:
                missing.append(request)
            return summaries.get(request, sizer)

        step = Step(
            limit=turn.limit and input_limit(turn.model, turn.limit),
            cache_is_cold=self._cache.is_cold(turn.model, _seconds(turn)),
            rewrite_factor=self._cache.rewrite_factor(turn.model),
            binds_thinking=traits(turn.model).binds_thinking,
            may_edit=may_edit,
            ask=lambda purpose, window, entries, tokens: summary(entries, tokens),
            scratch=self._scratch,
            ranker=ranker,
        )
        assembler = self._after(turn.parent)
        assembly = self._apply(assembler, turn, step)
        return AssembledTurn(turn, step, assembler, assembly, tuple(missing), ranker.rankings)

    def commit(self, assembled: AssembledTurn, number: int, usage: Usage | None) -> None:
        """Keeps a window that was sent and answered, so that later turns can continue it as turn `number`."""
        turn, cache = assembled.turn, self._cache
        self._turns[number] = turn, assembled.step
        self._snapshots[number] = assembled.assembler
        if len(self._snapshots) > MAX_SNAPSHOTS:
            del self._snapshots[next(iter(self._snapshots))]
        is_hourly = usage and 0 < usage.cache_write == usage.cache_write_1h
        if is_hourly and not (cache.settings.lifetime or cache.settings.head_lifetime):
            cache.settings = replace_fields(cache.settings, lifetime=HOUR)  # the caller's own markers say so
        cache.call(assembled.assembler.window, turn.model, _seconds(turn))

    def summarises(self, number: int, blocks: Collection[int]) -> bool:
        """Whether one of the policy's summaries may stand for any of these blocks after that turn."""
        window = self._after(number).window
        has_summary = any(entry.covers for entry in window.entries)
        return has_summary and any(block not in window.by_id for block in blocks)

    def _after(self, number: int) -> Assembler:
        """Returns a new assembler in the state in which that turn left it."""
        lineage = []
        while number and number not in self._snapshots:
            lineage.append(self._turns[number])
            number = lineage[-1][0].parent
        assembler = self._snapshots[number].fork() if number else Assembler(self._policy)
        for turn, step in reversed(lineage):
            self._apply(assembler, turn, step)
        return assembler

    def _apply(self, assembler: Assembler, turn: Turn, step: Step) -> Assembly:
        for block in turn.added:
            assembler.add(self._blocks[block])
        assembler.apply_edits(turn.edits, self._blocks)
        return assembler.assemble(step)


def _seconds(turn: Turn) -> float:
    return turn.time.timestamp() if turn.time else 0
