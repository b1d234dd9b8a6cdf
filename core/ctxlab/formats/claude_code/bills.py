"""Bills what has no line in the conversation: Claude Code's own calls, and what only its totals show."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import astuple, replace

from ctxlab.formats.charges import summed_by_model
from ctxlab.formats.claude_code.calls import LoggedCall
from ctxlab.formats.claude_code.chain import Chain
from ctxlab.formats.claude_code.lines import ClaudeLine
from ctxlab.formats.claude_code.own_calls import OwnCall
from ctxlab.formats.claude_code.records import CostState, ModelTotal
from ctxlab.json_text import fingerprint
from ctxlab.model import SideCall, StatedTotal, Usage
from ctxlab.wire.types import Billing

MAIN = "main"
VARIANT = re.compile(r"(-\d{8})?(\[\w+\])?$")
"""Totals name a model as it was asked for, and replies as it was resolved."""
SUMMARISER_PROMPT = (0.5, 1.5)
"""The least and the most that a summariser is taken to have read, as a share of the last prompt before."""


class RunTotals(NamedTuple):
    """What one run of Claude Code added to its totals. Times are seconds since 1970."""

    start: float
    end: float
    before: Mapping[str, ModelTotal] | None
    """None for the first totals of a count."""
    state: CostState


class ClaudeCharge(NamedTuple):
    time: float
    name: str
    billing: Billing
    is_copy: bool = False


class Bills:
    """Adds side calls to the chains' calls, and finds the calls billed for each compaction."""

    def __init__(
        self, lines: Sequence[ClaudeLine], chains: Mapping[str, Chain], own: Iterable[OwnCall]
    ) -> None:
        self.chains, self.runs = chains, list(_runs(lines))
        self.summaries: dict[ClaudeLine, list[OwnCall]] = {}
        own = list(own)
        self.charges = sorted(_charges(chains.values(), own), key=lambda charge: charge.time)
        self.models = {charge.name: charge.billing.model for charge in self.charges}
        self.boundaries = {
            name: [line for line in chain.lines if line.is_boundary] for name, chain in chains.items()
        }
        for call in own:
            self._place(call)
        for run in self.runs if MAIN in chains else ():
            self._bill_remainder(run)

    def stated(self) -> tuple[StatedTotal, ...]:
        """Returns Claude Code's last totals, summed by model. A fork's include what it was forked from."""
        return summed_by_model(
            # Claude Code prices a model that it does not know as its default one.
            StatedTotal(
                self._model(_base_name(name)),
                total.usage,
                None if state.has_unknown_model_cost else total.cost_usd,
            )
            for state in {run.state.start_time: run.state for run in self.runs}.values()
            for name, total in state.model_usage.items()
        )

    def _model(self, name: str) -> str:
        return self.models.get(name, name)

    def _place(self, call: OwnCall) -> None:
        """Bills a summary with its thread's next compaction, and any other call as a side call."""
        time = _seconds(call.time)
        boundaries = self.boundaries.get(call.agent_id or MAIN, ()) if call.is_summary else ()
        if boundary := next((line for line in boundaries if _seconds(line.timestamp) >= time), None):
            self.summaries.setdefault(boundary, []).append(call)
        elif call.billing.usage:
            self._add_side_call(time, call.billing.model, call.billing.usage, 0)

    def _bill_remainder(self, run: RunTotals) -> None:
        """Bills what a run's totals count beyond its logged calls."""
        first, last = (bisect_left(self.charges, at, key=attrgetter("time")) for at in (run.start, run.end))
        charges = self.charges[first:last]
        if run.before is None and (
            self._begins_after(run.start) or any(charge.is_copy for charge in charges)
        ):
            return  # the totals include calls of another log, and there is no telling how many
        stated, stated_searches = _summed(_stated_use(run.state.model_usage))
        known, known_searches = _summed([*_stated_use(run.before or {}), *_logged_use(charges)])
        if not known.keys() <= stated.keys():
            return  # a model goes by two names, and would be billed under both
        for name, usage in stated.items():
            rest = self._without_summaries(run, name, _minus(usage, known[name]))
            searches = max(0, stated_searches[name] - known_searches[name])
            self._add_side_call(run.end, self._model(name), rest, searches)

    def _begins_after(self, time: float) -> bool:
        """Whether the log opens in the middle of a conversation, and later than `time`."""
        first = self.chains[MAIN].lines[0]
        return bool(first.parent_uuid or first.is_boundary) and _seconds(first.timestamp) > time

    def _without_summaries(self, run: RunTotals, name: str, rest: Usage) -> Usage:
        """Gives compactions with no logged call their share of the remainder, and returns what is left."""
        prompts = {
            boundary: call.usage.prompt
            for thread, chain in self.chains.items()
            for boundary in self.boundaries[thread]
            if boundary not in self.summaries and run.start <= _seconds(boundary.timestamp) < run.end
            if (call := _last_before(chain.calls, _seconds(boundary.timestamp)))
            if call.usage and _name(call) == name
        }
        expected = sum(prompts.values())
        if not prompts or rest.prompt < SUMMARISER_PROMPT[0] * expected:
            return rest
        whole = expected if rest.prompt <= SUMMARISER_PROMPT[1] * expected else rest.prompt
        for boundary, prompt in prompts.items():
            share = Usage(*(tokens * prompt // whole for tokens in astuple(rest)))
            rest, whole = _minus(rest, share), whole - prompt
            key = fingerprint("summary", boundary.uuid)
            self.summaries[boundary] = [OwnCall(Billing(self._model(name), share), boundary.timestamp, key)]
        return rest

    def _add_side_call(self, time: float, model: str, usage: Usage, searches: int) -> None:
        """Bills it with the main thread's last call before `time` that is the session's own."""
        chain = self.chains.get(MAIN) or next(iter(self.chains.values()), None)
        calls = [call for call in chain.calls if not call.lines[0].is_copy] or chain.calls if chain else []
        if not calls:
            return
        call = _last_before(calls, time) or calls[0]
        side_calls = (SideCall("other", model, usage),) if usage.prompt or usage.output else ()
        uses = Counter(dict(call.billing.server_tools)) + Counter(web_search=searches)
        call.billing = call.billing._replace(
            side_calls=call.billing.side_calls + side_calls, server_tools=tuple(sorted(uses.items()))
        )


def _runs(lines: Sequence[ClaudeLine]) -> Iterator[RunTotals]:
    """Yields each run's totals. They have no time, so they cover all before the main thread's next line."""
    states: list[CostState] = []
    ends: list[float] = []
    latest = 0.0
    for line in lines:
        if isinstance(line.detail, CostState):
            if line.detail not in states:
                states.append(line.detail)
        elif not line.agent_id and (time := _seconds(line.timestamp)) > latest:
            latest = time
            ends += [time] * (len(states) - len(ends))
    ends += [math.inf] * (len(states) - len(ends))
    last: dict[float, RunTotals] = {}
    for state, end in zip(states, ends, strict=True):
        before = last.get(state.start_time)
        start = before.end if before else state.start_time / 1000
        last[state.start_time] = RunTotals(start, end, before.state.model_usage if before else None, state)
        yield last[state.start_time]


def _charges(chains: Iterable[Chain], own: Iterable[OwnCall]) -> Iterator[ClaudeCharge]:
    for chain in chains:
        for call in chain.calls:
            first = call.lines[0]
            yield ClaudeCharge(_seconds(first.timestamp), _name(call), call.billing, first.is_copy)
    for call_of_own in own:
        yield ClaudeCharge(
            _seconds(call_of_own.time), _base_name(call_of_own.billing.model), call_of_own.billing
        )


Use = tuple[str, Usage, int]
"""A model's name, its tokens and its web searches."""


def _stated_use(totals: Mapping[str, ModelTotal]) -> Iterator[Use]:
    return ((_base_name(name), total.usage, total.web_search_requests) for name, total in totals.items())


def _logged_use(charges: Iterable[ClaudeCharge]) -> Iterator[Use]:
    for _, name, billing, _ in charges:
        if billing.usage:
            yield name, billing.usage, dict(billing.server_tools).get("web_search", 0)
        for call in billing.side_calls:
            yield name if call.model == billing.model else _base_name(call.model), call.usage, 0


def _summed(uses: Iterable[Use]) -> tuple[dict[str, Usage], Counter[str]]:
    tokens: dict[str, Usage] = defaultdict(Usage)
    searches: Counter[str] = Counter()
    for name, usage, count in uses:
        tokens[name] += usage
        searches[name] += count
    return tokens, searches


def _minus(usage: Usage, other: Usage) -> Usage:
    """Subtracts usage, never below zero: a run that crashed has calls in the log but not in the totals."""
    rest = Usage(*(max(0, a - b) for a, b in zip(astuple(usage), astuple(other), strict=True)))
    return replace(
        rest,
        cache_write_1h=min(rest.cache_write_1h, rest.cache_write),
        reasoning=min(rest.reasoning, rest.output),
    )


def _last_before(calls: Sequence[LoggedCall], time: float) -> LoggedCall | None:
    return next((call for call in reversed(calls) if _seconds(call.lines[0].timestamp) <= time), None)


def _name(call: LoggedCall) -> str:
    first = call.lines[0]
    is_fallback = call.billing.model != first.model
    return _base_name(call.billing.model if is_fallback else first.requested_model or first.model)


def _base_name(model: str) -> str:
    return VARIANT.sub("", model)


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0.0
