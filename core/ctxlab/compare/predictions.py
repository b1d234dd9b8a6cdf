"""What replay says that a policy would do, to set beside what it did."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import PolicyError, parse_policy, policy_toml
from ctxlab.compare.measures import COST, Observation
from ctxlab.filters import Filters
from ctxlab.prices import Prices
from ctxlab.ranking.models import NotAskedError
from ctxlab.replay import Replayer, Totals
from ctxlab.replay.loop import RECALL_FOLDER
from ctxlab.replay.savings import cost_change
from ctxlab.store import Store
from ctxlab.store.queries import Summary
from ctxlab.store.vectors import stored_vectors

MAX_REPLAYED = 200
"""A replay takes far longer than all the measures together, so a larger group is sampled."""
LOADED_AT_ONCE = 10
PREDICTED: Mapping[str, Callable[[Totals], float]] = {
    COST: lambda totals: totals.full_cost_usd or 0,
    "peak_prompt_tokens": lambda totals: totals.peak_prompt_tokens,
}
Memo = MutableMapping[tuple[object, ...], tuple[Totals, Totals]]
"""Sessions' totals as logged and under a policy."""


def policies_of(sessions: Iterable[Observation]) -> list[Policy | None]:
    """Returns the distinct policies that the sessions ran under. None stands for no policy."""
    texts = {RECALL_FOLDER.sub("", session.activity.policy): session.activity.policy for session in sessions}
    policies = list(map(_parsed, texts.values()))
    return [policy for index, policy in enumerate(policies) if policy not in policies[:index]]


@lru_cache(64)
def _parsed(text: str) -> Policy | None:
    try:
        policy = parse_policy(text.encode())
    except PolicyError:  # a later release wrote it, so it cannot be simulated
        return None
    return policy if policy.strategies() or policy.cache != Policy().cache else None


@dataclass(frozen=True)
class Predictor:
    """Replays the untouched group's sessions under the policy that the other group ran under."""

    store: Store
    prices: Prices
    progress: Callable[[float], object] = lambda _: None
    memo: Memo = field(default_factory=dict)
    """Share one between predictors, and a session is replayed again only when its bill has changed."""

    def changes(self, baseline: Sequence[Observation], other: Sequence[Observation]) -> dict[str, float]:
        """Predicts changes by measure, if one group ran under one policy and the other under none."""
        match policies_of(baseline), policies_of(other):
            case [None], [Policy() as policy]:
                return {name: ratio - 1 for name, ratio in self._ratios(baseline, policy).items()}
            case [Policy() as policy], [None]:
                return {name: 1 / ratio - 1 for name, ratio in self._ratios(other, policy).items()}
        return {}

    def _ratios(self, sessions: Sequence[Observation], policy: Policy) -> dict[str, float]:
        """Returns, by measure, the sessions' total under the policy over their total as logged."""
        summaries = (session.summary for session in sessions if session.cost_usd is not None)
        whole = (summary for summary in summaries if not summary.lacks("content"))
        try:
            replays = self._replays(Filters(sample=MAX_REPLAYED).apply(whole), policy)
        except NotAskedError:
            return {}
        priced = [pair for pair in replays if cost_change(*pair) is not None]
        sums = {
            name: [sum(of(pair[side]) for pair in priced) for side in (0, 1)]
            for name, of in PREDICTED.items()
        }
        return {name: after / before for name, (before, after) in sums.items() if before and after}

    def _replays(self, sessions: Sequence[Summary], policy: Policy) -> list[tuple[Totals, Totals]]:
        text = RECALL_FOLDER.sub("", policy_toml(policy))
        keys = {
            session.id: (session.id, session.prompt_tokens, session.cost_usd, text) for session in sessions
        }
        pending = [session_id for session_id, key in keys.items() if key not in self.memo]
        for start in range(0, len(pending), LOADED_AT_ONCE):
            self.progress(start / len(pending))
            for session in self.store.load_many(pending[start : start + LOADED_AT_ONCE]):
                # The policy comes from a log, so nobody has asked for its embedder or reranker to run.
                vectors = stored_vectors(self.store, session.id, asked=())
                replay = Replayer(session, self.prices, vectors).replay(policy)
                self.memo[keys[session.id]] = replay.baseline.totals, replay.result.totals
        return [self.memo[key] for key in keys.values() if key in self.memo]
