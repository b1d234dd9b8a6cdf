"""Simulated groups whose true difference is known."""

import numpy as np

from ctxlab.compare.intervals import Contrast

SAVING = -0.2


def costs(random, count, spread):
    """Log-normal, with a mean of 1."""
    return random.lognormal(-(spread**2) / 2, spread, count)


def rows(amounts, bases=1):
    return np.column_stack(np.broadcast_arrays(amounts, bases)).astype(float)


def cheaper(spread, other_spread=None):
    def draw(random, first, second):
        other = (1 + SAVING) * costs(random, second, other_spread or spread)
        return Contrast(rows(costs(random, first, spread)), rows(other)), SAVING

    return draw


def paired(random, first, _):
    tasks = costs(random, first, 1)
    before, after = (tasks * costs(random, first, 0.4) for _ in range(2))
    return Contrast(rows(before), rows((1 + SAVING) * after), is_paired=True), SAVING


def per_message(random, first, second):
    def group(count, level):
        messages = random.geometric(0.2, count)
        return rows(level * messages * costs(random, count, 0.8), messages)

    return Contrast(group(first, 1), group(second, 1 + SAVING)), SAVING


def cache_share(random, first, second):
    def group(count, *shape):
        tokens = costs(random, count, 1)
        return rows(tokens * random.beta(*shape, count), tokens)

    return Contrast(group(first, 18, 2), group(second, 16, 4), is_relative=False), -0.1


def errors(random, first, second):
    before, after = random.poisson(2 * costs(random, first, 1)), random.poisson(3 * costs(random, second, 1))
    return Contrast(rows(before), rows(after), is_relative=False, step=1), 1


def passes(random, first, second):
    before, after = random.random(first) < 0.8, random.random(second) < 0.7
    return Contrast(rows(before), rows(after), is_relative=False, step=1), -0.1


CASES = {
    "cost, σ = 1": cheaper(1),
    "cost, σ = 1.5": cheaper(1.5),
    "cost, tail cut from σ = 1.2 to 0.8": cheaper(1.2, 0.8),
    "cost, paired by task": paired,
    "cost per user message": per_message,
    "cache share": cache_share,
    "tool errors": errors,
    "pass or fail": passes,
}


def coverage(case, first, second, trials):
    """The share of trials whose interval holds the true change. One without an interval is a miss."""
    random, held = np.random.default_rng(1), 0
    for _ in range(trials):
        contrast, truth = case(random, first, second)
        change = contrast.change()
        held += change.low is not None and change.low <= truth <= change.high
    return held / trials
