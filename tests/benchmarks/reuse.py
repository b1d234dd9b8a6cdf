"""Fits the model of what gets used again, which `[thin]` applies.

Run as `python -m tests.benchmarks.reuse [--write]`. With `--write` it replaces the shipped weights.
"""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomli_w

from ctxlab.assembler import reuse
from ctxlab.assembler.lines import TRAITS, lines_of
from ctxlab.assembler.policy_files import load_policy
from ctxlab.assembler.reuse import FEATURES, block_features
from ctxlab.assembler.window import make_entry
from ctxlab.replay import Replayer
from tests.benchmarks.logs import long_logs, show

HORIZON = 40
"""The turns ahead for which uses are predicted."""
EVERY = 20
"""Turns between the windows that are sampled."""
RIDGE = 1.0
HEADING = """\
# Expected uses of an old line in the next 40 turns: exp(the sum of weight * feature).
# docs/policies.md defines the features. Written by `python -m tests.benchmarks.reuse --write`.

"""


class Samples(NamedTuple):
    """A row for each group of lines that share their features."""

    features: np.ndarray
    lines: np.ndarray
    quotes: np.ndarray
    names: np.ndarray
    name_uses: np.ndarray


def samples(replayer):
    thin, thread = load_policy(settings=["thin=on"]).thin, replayer.session.main
    evidence = replayer.evidence(thread.id)
    entered = {block: turn.number for turn in reversed(thread.turns) for block in turn.entered}
    rows = []
    for now in range(EVERY, len(thread.turns) + 1, EVERY):
        # A value that the agent is shown again before it is used does not need the old line.
        needs = [
            need
            for turn in evidence.needs[now - 1 : now - 1 + HORIZON]
            for need in turn
            if not need.in_prose
            if not any(now < entered.get(it, 0) <= need.turn for it in evidence.holders[need.value])
        ]
        window = [make_entry(it, turn=entered[it.id]) for it in thread.window(now)]
        rows += _rows(thread, thin, window, now, needs)
    table = np.array(rows, dtype=float).reshape(-1, len(FEATURES) + 4)
    return Samples(table[:, :-4], *table[:, -4:].T)


def _rows(thread, thin, window, now, needs):
    """Each use goes to the newest line that could supply it, as in a batch."""
    quoted = {need.value for need in needs if need.is_edited_line}
    named = {need.value for need in needs if not need.is_edited_line}
    old, contents, names = [], set(), set()
    for entry in window:
        if now - entry.turn >= thin.keep_recent and thin.can_thin(entry):
            old.append(entry)
        elif entry.block.kind != "thinking":
            contents |= lines_of(entry.block).contents
            names |= lines_of(entry.block).names
    for entry in reversed(old):
        block, groups = entry.block, {}
        lines = lines_of(block)
        for index, line in enumerate(lines.all):
            if line.content in contents or index in lines.replaced:
                continue
            new = line.names - names
            contents.add(line.content)
            names |= new
            if index not in lines.fixed:
                counts = 1, line.content in quoted, len(new), len(new & named)
                groups.setdefault(line.traits, []).append(counts)
        call = None if block.answers is None else thread.blocks[block.answers]
        features = block_features(block, call, now - entry.turn)
        for traits, counts in groups.items():
            yield *features, *TRAITS[traits], *map(sum, zip(*counts, strict=True))


def poisson(features, exposure, events):
    """Newton's method, with a light ridge for the features that a fold hardly has."""
    weights, ridge = np.zeros(len(FEATURES)), RIDGE * np.eye(len(FEATURES))
    weights[0], ridge[0, 0] = math.log((events.sum() + 1) / (exposure.sum() + 1)), 1e-9
    for _ in range(25):
        expected = exposure * np.exp(features @ weights)
        gradient = features.T @ (events - expected) - ridge @ weights
        weights += np.clip(np.linalg.solve((features.T * expected) @ features + ridge, gradient), -1, 1)
    return dict(zip(FEATURES, weights.round(2).tolist(), strict=True))


def fitted(parts):
    """The `quoted` and `named` tables of a `[thin]` policy."""
    it = Samples(*map(np.concatenate, zip(*parts, strict=True)))
    return {
        "quoted": poisson(it.features, it.lines, it.quotes),
        "named": poisson(it.features, it.names, it.name_uses),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    sessions = long_logs()
    weights = fitted([samples(Replayer(session)) for session in sessions])
    rows = [(name, *(f"{it[name]:+.2f}" for it in weights.values())) for name in FEATURES]
    show(f"Weights fitted on {len(sessions)} long logs", ["feature", *weights], rows)
    if options.write:
        Path(reuse.__file__).with_suffix(".toml").write_text(HEADING + tomli_w.dumps(weights), "utf-8")


if __name__ == "__main__":
    main()
