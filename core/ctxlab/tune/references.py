"""Reference eviction orders to compare a policy with, given the same window size on every turn.

Hindsight sees the future, so these are not part of the policy format and cannot be written to a file.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Literal, get_args

from ctxlab.assembler.history import conversation
from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategy import Step, Strategy
from ctxlab.assembler.window import Entry, Window
from ctxlab.replay import Replayer
from ctxlab.replay.needs import Evidence
from ctxlab.replay.results import Outcome

Reference = Literal["recency", "random", "hindsight"]
REFERENCES: tuple[Reference, ...] = get_args(Reference)
Order = Callable[[Window, list[Entry], int], Sequence[Entry]]
"""Given what may go and the turn's number in the log: the same entries, the first to go first."""


class _Eviction(Strategy):
    rule = "reference"

    next_turn: Callable[[], tuple[int, int]]
    """Its number in the log, and its budget."""
    order: Order

    def apply(self, window: Window, step: Step) -> None:
        number, budget = self.next_turn()
        if window.total <= budget:
            return
        old = [entry for entry in conversation(window) if entry.turn < window.turn and _leads(window, entry)]
        for entry in self.order(window, old, number):
            if window.total <= budget:
                return
            window.drop(entry, self.reason)


class _ReferencePolicy(Policy):
    eviction: _Eviction

    def strategies(self) -> list[Strategy]:
        return [*super().strategies(), self.eviction]


def replay_reference(replayer: Replayer, matched: Outcome, reference: Reference, seed: int) -> Outcome:
    """Evicts whole blocks until each turn's window is no larger than it was in `matched`."""
    policy = matched.policy
    orders: dict[Reference, Order] = {
        "recency": lambda window, old, number: old,
        "random": lambda window, old, number: Random(f"{seed} {number}").sample(old, len(old)),
        "hindsight": _Hindsight(replayer.evidence(replayer.session.main.id)),
    }
    budgets = enumerate((turn.assembly.tokens for turn in matched.threads[0].turns), 1)
    stand_in = _ReferencePolicy(
        eviction=_Eviction(next_turn=lambda: next(budgets), order=orders[reference]),
        logged_edits=policy.logged_edits_mode,
        server_side=policy.server_side,
        cache=policy.cache,
        # Making up for a cap on entry by evicting would break the cache where the policy did not.
        cap_tool_output=policy.cap_tool_output,
        scratch=policy.scratch,
    )
    return replayer.replay(stand_in).result


def _leads(window: Window, entry: Entry) -> bool:
    """Whether the entry can be evicted itself. Results go with their call, residuals with their host."""
    return entry.block.answers not in window.by_id and not window.host(entry)


class _Hindsight:
    """Belady's rule: what is needed furthest ahead goes first. Of a value's copies, the newest counts."""

    def __init__(self, evidence: Evidence) -> None:
        self.holds = evidence.holds
        self.needed_on: dict[str, list[int]] = defaultdict(list)
        for need in (need for needs in evidence.needs for need in needs if not need.in_prose):
            self.needed_on[need.value].append(need.turn)

    def __call__(self, window: Window, old: list[Entry], number: int) -> list[Entry]:
        groups = {entry: window.partners(entry) for entry in old}
        may_go = {member for group in groups.values() for member in group}
        held = set(self._values([entry for entry in window.entries if entry not in may_go]))
        next_need = {}
        for entry in reversed(old):
            only_here = set(self._values(groups[entry])) - held
            held |= only_here
            next_need[entry] = min((self._next_need(value, number) for value in only_here), default=math.inf)
        return sorted(old, key=lambda entry: -next_need[entry])

    def _values(self, entries: Sequence[Entry]) -> Iterator[str]:
        return (value for entry in entries for value in self.holds[entry.block.id])

    def _next_need(self, value: str, number: int) -> float:
        turns = self.needed_on.get(value, ())
        return turns[at] if (at := bisect_left(turns, number)) < len(turns) else math.inf
