"""The time of one search on two cores. Run as `python -m tests.benchmarks.tuning_speed`."""

import os
import time

from ctxlab.prices import Prices
from ctxlab.store import Store
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.results import SearchPlan
from ctxlab.tune.scorer import Scorer
from ctxlab.tune.search import searched
from ctxlab.workers import workers
from tests.benchmarks.logs import long_logs, show

POLICIES, CORES = 200, 2


def timed_search(sessions, policies=POLICIES):
    """From loaded sessions and an empty database to the last reference, starting the workers included."""
    start, used = time.perf_counter(), sum(os.times()[:4])
    with workers(CORES) as executor, Scorer(Cohort.of(sessions, Prices()), executor, Store()) as scorer:
        result = searched(scorer, SearchPlan(trials=policies))
    seconds, used = time.perf_counter() - start, sum(os.times()[:4]) - used
    replayed = scorer.replays // len(sessions)
    return f"{seconds:.0f}", f"{used:.0f}", len(result.candidates), replayed


def main():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    sessions = long_logs()
    turns = sum(len(session.main.turns) for session in sessions)
    show(
        f"One search of {POLICIES} policies over {len(sessions)} logs ({turns:,} turns) on {CORES} cores",
        ["seconds", "processor seconds", "policies tried", "with presets and references"],
        [timed_search(sessions)],
    )


if __name__ == "__main__":
    main()
