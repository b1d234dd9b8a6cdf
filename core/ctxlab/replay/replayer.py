"""Replays a whole session under any number of policies, reusing what no policy changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.strategy import is_named
from ctxlab.model import Session, Thread, Usage
from ctxlab.prices import Prices, Pricing, WindowLimits
from ctxlab.prices.notes import ModelUse, model_uses, price_notes
from ctxlab.providers import traits
from ctxlab.ranking.cache import VectorCache
from ctxlab.replay.billing import anchored, resized_side_calls, turn_cost
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.loop import SimulatedTurn, Summarise, ran_under, simulate, target_threads, undone_edits
from ctxlab.replay.misses import find_misses
from ctxlab.replay.needs import Evidence
from ctxlab.replay.own_rules import is_own_preset, without_own_caps
from ctxlab.replay.reshaping import Origin, delegated_turns, inlined, on_model
from ctxlab.replay.results import NO_COST, Outcome, Replay, ThreadResult, Totals, TurnResult, known
from ctxlab.replay.summarisers import has_summary_as_extra, simulated_calls, totals_if_kept, totals_if_undone
from ctxlab.replay.totals import thread_totals

AS_LOGGED = Policy()


@dataclass(frozen=True)
class _Prepared:
    """A thread to replay, with all that can be worked out before the policy is known."""

    thread: Thread
    origins: Sequence[Origin]
    settings: CacheSettings
    evidence: Evidence
    prices: Prices

    @cached_property
    def pricings(self) -> list[Pricing | None]:
        return [self.prices.pricing_of(turn) for turn in self.thread.turns]

    @cached_property
    def limits(self) -> list[WindowLimits]:
        billed: dict[str, int] = {}
        for turn in self.thread.turns:
            billed[turn.model] = max(billed.get(turn.model, 0), turn.usage.prompt if turn.usage else 0)
        return [self.prices.limits(turn.model, turn.limit, billed[turn.model]) for turn in self.thread.turns]

    @cached_property
    def input_limits(self) -> list[int | None]:
        return [limits.input for limits in self.limits]

    @cached_property
    def as_logged(self) -> list[SimulatedTurn]:
        return simulate(self.thread, AS_LOGGED, self.settings, self.input_limits)


class Replayer:
    """Replays a session. Assumes that the agent would have acted as logged, whatever its window held."""

    def __init__(
        self, session: Session, prices: Prices | None = None, vectors: VectorCache | None = None
    ) -> None:
        self._vectors = vectors or VectorCache()
        self.session, self.prices = session, (prices or Prices()).for_session(session)
        self._uses = {thread.id: model_uses([thread]) for thread in session.threads}
        has_usage = {
            bool(turn.usage) for thread in session.threads for turn in thread.turns if not turn.inherited
        }
        self._has_guesses = len(has_usage) > 1
        self._prepared = {thread.id: self._prepare(thread) for thread in session.threads}
        self._logged = {name: self._run(prepared, AS_LOGGED) for name, prepared in self._prepared.items()}
        self.baseline = self._outcome(AS_LOGGED, list(self._logged.values()))

    def replay(self, policy: Policy, summarise: Summarise | None = None) -> Replay:
        """Replays the session under a policy. A log that lacks content stays as it is."""
        if self.session.lacks("content"):
            return Replay(self.baseline, replace(self.baseline, policy=policy))
        results = dict(self._logged)
        remaining = without_own_caps(self.session, policy)
        for thread in target_threads(self.session, policy):
            if thread.id in results and not (
                ran_under(thread, policy) or is_own_preset(self.session, thread, policy)
            ):
                prepared = self._reshaped(self._prepared[thread.id], policy)
                for absorbed, _ in prepared.origins:
                    if absorbed != thread.id:
                        results.pop(absorbed, None)
                try:
                    results[thread.id] = self._run(prepared, remaining, summarise)
                finally:
                    self._vectors.save()  # also after a failure, so that another try goes on from there
        return Replay(self.baseline, self._outcome(policy, list(results.values())))

    def evidence(self, thread_id: str) -> Evidence:
        return self._prepared[thread_id].evidence

    def _prepare(self, thread: Thread) -> _Prepared:
        origins = [(thread.id, turn.number) for turn in thread.turns]
        return _Prepared(
            thread, origins, CacheSettings.from_log(thread, thread.turns), Evidence.of(thread), self.prices
        )

    def _reshaped(self, prepared: _Prepared, policy: Policy) -> _Prepared:
        """Returns the thread with the policy's sub-agents inlined, and on the policy's model."""
        parent, names = prepared.thread, policy.isolate.inline if policy.isolate else ()
        launched = (agent for agent in self.session.agents if agent.parent == parent.id and agent.launched_by)
        if children := [child for child in launched if is_named(child.id, names) and child is not parent]:
            thread, origins = inlined(parent, children)
            prepared = replace(
                prepared, thread=thread, origins=origins, evidence=self._logged_needs(thread, origins)
            )
        if policy.model and any(turn.model != policy.model for turn in prepared.thread.turns):
            settings = CacheSettings(prepared.settings.breakpoints)
            if traits(policy.model).cache.lookback == traits(parent.turns[-1].model).cache.lookback:
                settings = prepared.settings
            prepared = replace(prepared, thread=on_model(prepared.thread, policy.model), settings=settings)
        return prepared

    def _logged_needs(self, merged: Thread, origins: Sequence[Origin]) -> Evidence:
        """Returns a merged thread's needs. An inlined sub-agent sees more, but needs no more."""
        logged = [self.evidence(thread).needs[number - 1] for thread, number in origins]
        return Evidence.of(merged, only=[{need.value for need in needs} for needs in logged])

    def _run(self, prepared: _Prepared, policy: Policy, summarise: Summarise | None = None) -> ThreadResult:
        thread = prepared.thread
        if policy is AS_LOGGED:
            simulated = prepared.as_logged
        else:
            is_main = thread.id == self.session.main.id
            delegated = (
                delegated_turns(thread, prepared.origins, policy.isolate, is_main) if policy.isolate else ()
            )
            simulated = simulate(
                thread,
                policy,
                prepared.settings.changed_by(policy.cache),
                prepared.input_limits,
                delegated,
                summarise,
                self._vectors,
            )
        turns = [
            self._billed(prepared, policy, index, simulated[index], usage)
            for index, usage in enumerate(self._usages(prepared, policy, simulated))
        ]
        found = find_misses(thread, prepared.evidence, simulated)
        misses = [miss for miss in found if not turns[miss.need.turn - 1].inherited]
        totals = thread_totals(thread, self.prices, prepared.evidence, turns, misses)
        totals = replace(totals, compactions=totals.compactions + _logged_compactions(thread, policy))
        return ThreadResult(thread, turns, misses, totals)

    def _billed(
        self, prepared: _Prepared, policy: Policy, index: int, simulated: SimulatedTurn, usage: Usage
    ) -> TurnResult:
        turn, (owner, number) = prepared.thread.turns[index], prepared.origins[index]
        is_undone = bool(turn.edits and undone_edits(turn, policy))
        extra = None if is_undone and has_summary_as_extra(turn) else turn.extra_usage
        pricing = prepared.pricings[index]
        cost = turn_cost(pricing, usage, extra, simulated.extra_calls) if pricing else None
        unpriced, side_cost = int(cost is None), 0.0
        if turn.side_calls or turn.server_tools:
            logged = self._prepared[owner].thread.turn(number).usage or usage
            calls = resized_side_calls(turn, usage.prompt - logged.prompt)
            calls = [call for call in calls if not (is_undone and call.purpose == "compaction")]
            costs = list(self.prices.side_costs(turn, calls))
            unpriced, side_cost = unpriced + costs.count(None), sum(filter(None, costs))
            cost = known([cost, *costs])
        window, limit, _ = prepared.limits[index]
        return TurnResult(
            owner,
            number,
            simulated.assembly,
            usage,
            cost_usd=cost,
            extra_calls=simulated.extra_calls,
            limit=limit,
            inherited=turn.inherited,
            window=window,
            side_cost_usd=side_cost,
            unpriced_calls=unpriced,
        )

    def _usages(
        self, prepared: _Prepared, policy: Policy, simulated: Sequence[SimulatedTurn]
    ) -> Iterator[Usage]:
        """Yields each turn's usage: anchored to its logged bill if that still applies, else as simulated."""
        original = self._prepared[prepared.thread.id]
        head = original.settings.head_tokens or 0
        same_cache = prepared.settings.changed_by(policy.cache) == original.settings
        for (owner, number), turn, now in zip(
            prepared.origins, prepared.thread.turns, simulated, strict=True
        ):
            logged = original.thread.turns[number - 1] if owner == original.thread.id else None
            if not logged or not logged.usage or (turn.edits and undone_edits(turn, policy)):
                yield now.usage
            else:
                same_setup = same_cache and turn.model == logged.model
                yield anchored(now, original.as_logged[number - 1], logged.usage, head, same_setup)

    def _outcome(self, policy: Policy, results: Sequence[ThreadResult]) -> Outcome:
        agents = [result for result in results if result.thread.role != "summariser"] or list(results)
        ids = {agent.thread.id for agent in agents}
        # A summariser counts with the thread that it served, unless the session lacks that thread.
        parts = [other.totals for other in results if ids.isdisjoint((other.thread.id, other.thread.parent))]
        for result in agents:
            parts += [result.totals, *self._summarisers(result, policy)]
        totals = Totals.of([*parts, _guesses_apart(results)] if self._has_guesses else parts)
        cost = totals.cost_usd and max(0.0, totals.cost_usd)
        if totals.unpriced_calls and (cost or 0) < NO_COST:
            cost = None
        peak = max(result.totals.peak_prompt_tokens for result in agents)  # a summariser is no agent's turn
        without_content = totals.turns * self.session.lacks("content")
        totals = replace(
            totals, cost_usd=cost, peak_prompt_tokens=peak, turns_without_content=without_content
        )
        uses = {use for result in results for use in self._model_uses(result.thread)}
        return Outcome(policy, agents, totals, price_notes(self.prices, uses))

    def _model_uses(self, thread: Thread) -> set[ModelUse]:
        return self._uses[thread.id] if thread is self._prepared[thread.id].thread else model_uses([thread])

    def _summarisers(self, result: ThreadResult, policy: Policy) -> list[Totals]:
        """Returns the totals of the calls that wrote the summaries for a thread's own compactions."""
        logged = self._logged[result.thread.id]
        billed = [
            other.totals
            for other in self._logged.values()
            if other.thread.role == "summariser" and other.thread.parent == result.thread.id
        ]
        before, after = simulated_calls(logged, self.prices), simulated_calls(result, self.prices)
        had_compactions = before or result.thread.late_compactions
        if had_compactions and not after and policy.undoes_logged_edits and result is not logged:
            return totals_if_undone(billed, before)
        return totals_if_kept(billed, before, after)


def _guesses_apart(results: Sequence[ThreadResult]) -> Totals:
    """Returns a correction to a session's totals that moves turns without usage to the `guessed_` fields."""
    guessed = [
        replayed
        for result in results
        for turn, replayed in zip(result.thread.turns, result.turns, strict=True)
        if not turn.usage and not turn.inherited
    ]
    tokens, cost = sum(turn.assembly.tokens for turn in guessed), sum(turn.cost_usd or 0 for turn in guessed)
    return Totals(
        prompt_tokens=-tokens,
        cost_usd=-cost,
        guessed_turns=len(guessed),
        guessed_prompt_tokens=tokens,
        guessed_cost_usd=cost,
    )


def _logged_compactions(thread: Thread, policy: Policy) -> int:
    """Counts the agent's own compactions that the policy keeps."""
    kept = sum(
        edit.cause == "compaction" and edit not in undone_edits(turn, policy)
        for turn in thread.turns
        for edit in turn.edits
        if not turn.inherited
    )
    return kept + (0 if policy.undoes_logged_edits else thread.late_compactions)
