"""How good the tuned policy is on repositories that it was neither fitted nor chosen on.

Run as `python -m tests.benchmarks.tuning [--seeds N] [--db FILE]`. With `--target NAME` it runs the whole
search for that target instead.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from ctxlab.assembler.policy_files import load_policy, policy_data, with_setting
from ctxlab.prices import Prices
from ctxlab.providers import traits
from ctxlab.replay import Replayer
from ctxlab.store import Store
from ctxlab.text import percent, signed, size
from ctxlab.tokens.counting import count_tokens
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.figures import Figures
from ctxlab.tune.folds import split
from ctxlab.tune.replaying import AS_LOGGED, Trial
from ctxlab.tune.results import SearchPlan, SearchResult
from ctxlab.tune.scorer import Scorer
from ctxlab.tune.search import searched
from ctxlab.tune.spaces import THINNING, Family
from ctxlab.tune.targets import TARGETS
from ctxlab.workers import workers
from tests.benchmarks.logs import long_logs, show
from tests.benchmarks.reuse import fitted, samples

COLUMNS = ["policy", "total", "median", "worst", "strict misses", "edited lines", "break-even"]
SET_ASIDE = ("auth-go", "cipher-box", "pi-mono", "skills")
"""Repositories on which no design of `[thin]` was tried."""
RECOMMENDED = policy_data(load_policy("recommended"))
GRID = list(Family("thinning", RECOMMENDED, THINNING).grid())
CHANGES = {
    "only repeated lines, replaced text and thinking removed": ("thin.min_uses", 0),
    "no breakpoint after the thinned part": ("thin.settle", False),
    "calls left whole": ("thin.inputs", False),
    "no haste at human messages": ("thin.request_percent", 100),
    "twice the patience": ("thin.patience", 40),
    "thinning only when the cache is lost anyway": ("thin.patience", 10**9),
    "a cache of 5 minutes": ("cache.lifetime", "5m"),
    "a cache of 1 hour": ("cache.lifetime", "1h"),
    "the agent's own compactions undone": ("logged_edits", "undo"),
}
PRUNING = with_setting(RECOMMENDED, "thin", None) | {
    "prune": {"keep_recent": 3, "keep_reads": 12, "patience": 20}
}


def row(name, figures):
    return (
        name,
        *map(signed, (figures.cost_change, figures.median_cost_change, figures.worst_cost_change)),
        f"{figures.miss_rate:.2%}",
        f"{figures.edited_line_miss_rate:.2%}",
        f"{figures.break_even_turns:,} turns ({figures.break_even_turns / figures.turns:.0%})",
    )


def label(data):
    return ", ".join(f"{key} {data['thin'][key]:g}" for key in ("min_uses", "edit_weight"))


def refitted(scorer, sampled, seed):
    """Each fold fits the weights on its training repositories, and chooses the settings on them too."""
    sessions, scores = scorer.cohort.sessions, scorer.scores([AS_LOGGED])
    parts = split(
        [session.project for session in sessions], [score.cost_usd for score in scores[AS_LOGGED]], seed
    )
    assert parts.is_by_repository
    folds = []
    for fold in parts.folds:
        weights = fitted([sampled[sessions[at].id] for at in fold.training])
        candidates = [Trial.of(data | {"thin": data["thin"] | weights}) for data in GRID]
        folds.append(replace(fold, candidates=candidates))
    scores |= scorer.scores([trial for fold in folds for trial in fold.candidates])
    return SearchResult(SearchPlan(seed=seed), scorer.cohort, scores, {}, [], folds, parts.groups)


def held_out_rows(result):
    unseen, baseline, plan = result.held_out, result.scores[result.baseline], result.plan
    costs = " to ".join(map(signed, unseen.cost_change_interval))
    misses = " to ".join(map(percent, unseen.miss_rate_interval))
    yield row(f"seed {plan.seed}: held out (95%: {costs}; misses {misses})", unseen.figures)
    aside = [at for at, session in enumerate(result.cohort.sessions) if session.project in SET_ASIDE]
    figures = Figures.of([unseen.scores[at] for at in aside], [baseline[at] for at in aside])
    yield row(f"of those, the {len(aside)} logs set aside during design", figures)
    at_the_limit = replace(result, plan=replace(plan, limits=replace(plan.limits, margin=0)))
    yield row("held out, chosen without the margin", at_the_limit.held_out.figures)


def frontier_rows(result):
    """Each setting, with every session under the weights that were fitted without its repository."""
    fold_of = {at: fold for fold in result.folds for at in fold.held_out}
    tried = []
    for index, data in enumerate(GRID):
        scores = [result.scores[fold_of[at].candidates[index]][at] for at in sorted(fold_of)]
        tried.append((label(data), Figures.of(scores, result.scores[AS_LOGGED])))
    admitted = [(figures.cost_usd, name) for name, figures in tried if result.plan.limits.admit(figures)]
    cheapest, (_, chosen) = float("inf"), min(admitted, default=(0, None))
    for name, figures in sorted(tried, key=lambda pair: pair[1].higher_miss_rate):
        if figures.cost_usd < cheapest or name == chosen:
            cheapest = min(cheapest, figures.cost_usd)
            yield row(f"{name} (chosen)" if name == chosen else name, figures)


def shipped_rows(scorer):
    policies = {f"recommended: {label(RECOMMENDED)}": RECOMMENDED}
    policies |= {f"with {name}": with_setting(RECOMMENDED, *change) for name, change in CHANGES.items()}
    policies["with [prune] in place of [thin]"] = PRUNING
    policies |= {name: policy_data(load_policy(name)) for name in ("anthropic-clear", "anthropic-compact")}
    scores = scorer.scores([AS_LOGGED, *map(Trial.of, policies.values())])
    return [
        row(name, Figures.of(scores[Trial.of(data)], scores[AS_LOGGED])) for name, data in policies.items()
    ]


def excerpt_sizes(replayer):
    """What the preset is charged for its excerpts, and what the tokenizer makes of them."""
    charged = counted = 0
    model = traits(replayer.session.main.turns[-1].model)
    turns = replayer.replay(load_policy("recommended")).result.threads[0].turns
    for entry in (edit.after for turn in turns for edit in turn.assembly.edits if edit.rule == "thin"):
        if entry and entry.state == "trimmed":
            charged += entry.tokens
            counted += model.code_ratio * count_tokens(entry.block.text, model.vocabulary)
            counted += model.tool_framing * (entry.block.kind != "injected")
    return charged, counted


def report_thinning(scorer, sessions, seeds):
    sampled, sizes = {}, []
    for replayer in map(Replayer, sessions):
        sampled[replayer.session.id] = samples(replayer)
        sizes.append(excerpt_sizes(replayer))
    found = [refitted(scorer, sampled, seed) for seed in range(seeds)]
    title = f"{len(sessions)} long logs of {len(found[0].repositories)} repositories: cost against the log"
    show(title, COLUMNS, [line for result in found for line in held_out_rows(result)])
    show("The frontier, with weights fitted on other repositories", COLUMNS, frontier_rows(found[0]))
    show("Presets, on the logs that `recommended` was fitted on", COLUMNS, shipped_rows(scorer))
    charged, counted = (size(round(sum(column))) for column in zip(*sizes, strict=True))
    print(f"\nExcerpts are charged {charged} tokens. The tokenizer, scaled to each model, gives {counted}.")


def report_search(scorer, target, seeds):
    # The preset was chosen on these logs, so it may not compete on them.
    plans = [SearchPlan(TARGETS[target], seed=seed, tries_recommended=False) for seed in range(seeds)]
    rows = [line for plan in plans for line in held_out_rows(searched(scorer, plan))]
    show(f"The search for {target}, with the shipped weights: cost against its baseline", COLUMNS, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--target", choices=TARGETS)
    parser.add_argument("--db", type=Path, help="keeps the scores between runs")
    options = parser.parse_args()
    sessions = long_logs()
    with workers() as executor, Scorer(Cohort.of(sessions, Prices()), executor, Store(options.db)) as scorer:
        if options.target:
            report_search(scorer, options.target, options.seeds)
        else:
            report_thinning(scorer, sessions, options.seeds)


if __name__ == "__main__":
    main()
