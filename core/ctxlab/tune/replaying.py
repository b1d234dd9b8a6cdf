"""What a worker does: replays policies on one session. It needs no database and no file."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ctxlab.assembler.policy_files import Data, validated
from ctxlab.errors import CtxlabError
from ctxlab.ranking.cache import VectorCache
from ctxlab.ranking.models import KINDS
from ctxlab.replay import Replayer
from ctxlab.replay.results import Outcome
from ctxlab.tune.cohort import PackedSession, engine_version
from ctxlab.tune.references import Reference, replay_reference
from ctxlab.workers import OTHER_VERSION

PREPARED_SESSIONS = 48
"""How many sessions a worker keeps ready. Preparing one takes about as long as five replays."""


class Trial(NamedTuple):
    """A policy or, with `reference`, a reference at that policy's budget."""

    policy: str
    """The policy as JSON with sorted keys."""
    reference: Reference | None = None
    seed: int = 0

    @classmethod
    def of(cls, data: Data) -> "Trial":
        return cls(json.dumps(data, sort_keys=True))

    @property
    def data(self) -> Data:
        data: Data = json.loads(self.policy)
        return data

    @property
    def names_model(self) -> bool:
        """Whether the policy has an embedder or a reranker."""
        return not self.data.keys().isdisjoint(KINDS)


AS_LOGGED = Trial.of({})


class Score(NamedTuple):
    """One trial on one session. The counts are those of `Totals`."""

    cost_usd: float
    """The cost, with re-fetching."""
    refetch_cost_usd: float
    needs: int
    misses: int
    """The pessimistic count, in which a summary keeps nothing."""
    prompt_tokens: int
    peak_prompt_tokens: int
    infeasible_turns: int
    name_only: int = 0
    edited_lines: int = 0
    edited_line_misses: int = 0
    turns: int = 0
    essential_losses: int = 0


def score(session: PackedSession, trials: Sequence[Trial], vectors: VectorCache | None = None) -> list[Score]:
    if session.engine != engine_version():
        raise CtxlabError(OTHER_VERSION)
    replayer = _replayer(session, vectors)

    @lru_cache(1)  # a policy's references come one after another
    def replayed(policy: str) -> Outcome:
        return replayer.replay(validated(json.loads(policy))).result

    scores = []
    for trial in trials:
        outcome = replayed(trial.policy)
        if trial.reference:
            outcome = replay_reference(replayer, outcome, trial.reference, trial.seed)
        totals = outcome.totals
        if totals.full_cost_usd is None or totals.refetch_cost_usd is None:
            raise CtxlabError(f"The session {session.id} is unpriced under the policy {trial.policy}.")
        costs = totals.full_cost_usd, totals.refetch_cost_usd
        scores.append(Score(*costs, *(getattr(totals, name) for name in Score._fields[len(costs) :])))
    return scores


@lru_cache(PREPARED_SESSIONS)
def _replayer(session: PackedSession, vectors: VectorCache | None) -> Replayer:
    return Replayer(session.unpacked(), session.prices, vectors)
