"""The results of a replay: by turn, by thread and in total."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields

from msgspec import Struct

from ctxlab.assembler.assembler import Assembly
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.window import Entry, entries_after
from ctxlab.model import Thread, Usage
from ctxlab.prices.notes import PriceNote
from ctxlab.replay.loop import ExtraCall
from ctxlab.replay.misses import Miss

NO_COST = 1e-10
"""Less than this many dollars is what rounding leaves of amounts that cancel out."""


@dataclass(frozen=True)
class Totals:
    """Without inherited turns. Costs are US dollars: the known part, or None if no part is known."""

    turns: int = 0
    prompt_tokens: int = 0
    peak_prompt_tokens: int = 0
    cost_usd: float | None = 0.0
    """Includes side calls, fees and `extra_cost_usd`, but not `refetch_cost_usd`."""
    refetch_cost_usd: float | None = 0.0
    """For the calls that would recover the misses, and for carrying what they fetch in later prompts."""
    refetch_calls: int = 0
    """Turns that would fetch something first."""
    refetch_tokens: int = 0
    """Of the sources fetched. They are not in `prompt_tokens` or the peak."""
    compactions: int = 0
    needs: int = 0
    misses: int = 0
    """If summaries whose text is unknown keep nothing."""
    misses_at_best: int = 0
    """If they keep everything."""
    name_only: int = 0
    """Those of `misses` that the window still names, without the text that was around them."""
    edited_lines: int = 0
    """Those of `needs` that are source lines which a call replaces."""
    edited_line_misses: int = 0
    refetchable_misses: int = 0
    turns_with_needs: int = 0
    turns_with_misses: int = 0
    prose_needs: int = 0
    """Values used in answers and not in tool calls. Counted apart, like `prose_misses`."""
    prose_misses: int = 0
    user_messages: int = 0
    user_messages_kept: int = 0
    """Those that are whole in their thread's last window."""
    unloaded_tool_calls: int = 0
    """Calls of a tool whose schema the policy had taken out."""
    over_budget_turns: int = 0
    infeasible_turns: int = 0
    """Turns whose prompt exceeds the model's input limit."""
    extra_calls: int = 0
    """Simulated summariser and sub-agent calls. Their prompts are not in `prompt_tokens`."""
    extra_cost_usd: float | None = 0.0
    unlogged_summariser_cost_usd: float | None = 0.0
    """An estimate for the agent's own compactions, where the log omits their calls. Not in the bill."""
    unpriced_calls: int = 0
    """Turns, side calls and server tools whose cost is unknown."""
    guessed_turns: int = 0
    guessed_prompt_tokens: int = 0
    guessed_cost_usd: float = 0.0
    """Of turns without usage in a session whose other turns have it. The session's totals leave these out
    of `prompt_tokens` and `cost_usd`. A single thread's totals count them there instead."""
    cut_system_prompt_turns: int = 0
    """Turns on which the policy had trimmed or dropped any of the system prompt."""
    turns_without_content: int = 0
    """The turns of sessions whose logs lack content. No policy is replayed on these."""

    @property
    def essential_losses(self) -> int:
        """Cuts to the system prompt or to a called tool's schema. Any at all rules a policy out."""
        return self.cut_system_prompt_turns + self.unloaded_tool_calls

    @property
    def cost_is_partial(self) -> bool:
        """Whether the costs are known only in part, so that the bill is at least that."""
        return bool(self.unpriced_calls) and self.cost_usd is not None

    @property
    def full_cost_usd(self) -> float | None:
        """With re-fetching and guessed turns. Verdicts and rankings use this."""
        return known([self.cost_usd, self.refetch_cost_usd, self.guessed_cost_usd])

    def as_json(self) -> dict[str, object]:
        return asdict(self) | {"cost_is_partial": self.cost_is_partial}

    @classmethod
    def of(cls, parts: Sequence["Totals"]) -> "Totals":
        sums = {field.name: known(getattr(part, field.name) for part in parts) for field in fields(cls)}
        return cls(**sums | {"peak_prompt_tokens": max(part.peak_prompt_tokens for part in parts)})  # type: ignore[arg-type]


def total(amounts: Iterable[float | None]) -> float | None:
    """Adds up the amounts. Returns None if any is unknown."""
    amounts = list(amounts)
    return None if None in amounts else sum(amounts)  # type: ignore[arg-type]


def known(amounts: Iterable[float | None]) -> float | None:
    """Adds up the amounts that are known. Returns None, not zero, if only unknown ones remain."""
    amounts = list(amounts)
    part = sum(filter(None, amounts))
    return None if abs(part) < NO_COST and None in amounts else part


class TurnResult(Struct, frozen=True, gc=False):
    thread: str
    number: int
    """Its thread and number in the log."""
    assembly: Assembly
    usage: Usage
    cost_usd: float | None
    """The known part, for this call, its side calls, its fees and its `extra_calls`."""
    extra_calls: tuple[ExtraCall, ...]
    limit: int | None
    """The largest prompt that the model accepts."""
    inherited: bool
    window: int | None
    """The limit on prompt and output together."""
    side_cost_usd: float
    """The part of `cost_usd` that is for side calls and server tools."""
    unpriced_calls: int

    @property
    def is_infeasible(self) -> bool:
        return self.limit is not None and self.assembly.tokens > self.limit

    @property
    def compactions(self) -> int:
        return sum(call.purpose == "summary" for call in self.extra_calls)


@dataclass(frozen=True)
class ThreadResult:
    thread: Thread
    """As replayed. With sub-agents inlined, it has their turns and blocks too."""
    turns: list[TurnResult]
    misses: list[Miss]
    totals: Totals

    def index(self, thread_id: str, number: int) -> int:
        """Returns a logged turn's number in the replayed thread."""
        return next(
            at for at, turn in enumerate(self.turns, 1) if (turn.thread, turn.number) == (thread_id, number)
        )

    def path(self, index: int) -> list[TurnResult]:
        """Returns a turn and its ancestors, oldest first."""
        return [self.turns[turn.number - 1] for turn in self.thread.lineage(index)][::-1]

    def window(self, index: int) -> list[Entry]:
        return entries_after(edit for turn in self.path(index) for edit in turn.assembly.changes)


@dataclass(frozen=True)
class Outcome:
    """A whole session under one policy."""

    policy: Policy
    threads: list[ThreadResult]
    totals: Totals
    price_notes: Sequence[PriceNote]
    """Which prices and windows behind these figures are assumed, taken from the log, or missing."""

    def holding(self, thread_id: str) -> ThreadResult:
        """Returns the result that has a logged thread's turns: its own, or its parent's if it was inlined."""
        return next(
            result for result in self.threads if any(turn.thread == thread_id for turn in result.turns)
        )

    def turns(self, thread_id: str) -> list[TurnResult]:
        return [turn for turn in self.holding(thread_id).turns if turn.thread == thread_id]

    def active_rules(self) -> set[str]:
        """Returns the policy's rules that edited a window."""
        turns = (turn for result in self.threads for turn in result.turns)
        return {edit.rule for turn in turns for edit in turn.assembly.recorded} - {""}


@dataclass(frozen=True)
class Replay:
    baseline: Outcome
    result: Outcome
