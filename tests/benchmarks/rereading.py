"""Logged compactions as natural experiments. Run as `python -m tests.benchmarks.rereading`.

After each, the re-reading that the miss model predicts is compared with what the agent really did, less
what the same agent re-reads in as many turns without a compaction.
"""

import random
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from ctxlab.assembler.policy import Policy
from ctxlab.replay.cache import CacheSettings
from ctxlab.replay.loop import is_undoable, simulate
from ctxlab.replay.misses import find_misses
from ctxlab.replay.needs import Evidence
from ctxlab.replay.refetching import EXTRA_CALLS
from ctxlab.replay.rereads import REREAD_SHARE
from ctxlab.replay.values import long_lines
from tests.benchmarks.logs import long_logs, show

HORIZON = 40
MIN_TURNS = 10
CONTROL_STEP = 10
MIN_LINES = 3
"""Fewer long lines, and a result is a status message, which recurs without being read again."""
RESAMPLES = 2_000


class Reading(NamedTuple):
    calls: float
    tokens: float


class Experiment(NamedTuple):
    project: str
    predicted: Reading
    actual: Reading
    anyway: Reading

    @property
    def excess(self):
        return Reading(self.actual.calls - self.anyway.calls, self.actual.tokens - self.anyway.tokens)


def compacts(turn):
    return any(edit.cause == "compaction" and is_undoable(turn, edit) for edit in turn.edits)


def rereads(thread, lines, start, turns):
    """The results asked for from turn `start` on, most of whose lines were in the window just before."""
    first = thread.turn(start)
    seen = set().union(
        *(lines[it.id] for it in thread.window(first.parent)), *(lines[it] for it in first.added)
    )
    found = []
    for turn in thread.turns[start : start + turns]:
        for block in map(thread.blocks.__getitem__, turn.added):
            own = lines[block.id]
            is_read = block.kind == "tool_result" and not block.is_error and len(own) >= MIN_LINES
            if is_read and len(own & seen) >= REREAD_SHARE * len(own):
                found.append((turn.number, block))
    return found


def amount(reads):
    return Reading(len({turn for turn, _ in reads}), sum(block.tokens for _, block in reads))


def beyond(reads, anyway):
    """The reads put down to the compaction: all but the shortest, which stand for those made anyway."""
    ranked = sorted(reads, key=lambda it: it[1].tokens)
    totals = accumulate(block.tokens for _, block in ranked)
    return [read for read, total in zip(ranked, totals, strict=True) if total > anyway.tokens]


def predicted(thread, start, turns, reads):
    """What the model would fetch, given the log as if nothing had been compacted and these reads not made."""
    hidden = {it for _, block in reads for it in (block.id, block.answers)}
    blocks = tuple(replace(it, text="") if it.id in hidden else it for it in thread.blocks)
    compacted = replace(thread, blocks=blocks, turns=thread.turns[: start + turns - 1])
    whole = replace(
        compacted, turns=tuple(replace(it, edits=()) if it.number == start else it for it in compacted.turns)
    )
    misses = find_misses(whole, Evidence.of(whole), simulate(compacted, Policy(), CacheSettings()))
    fetches = [miss.fetch for miss in misses if miss.fetch]
    return amount([(fetch.turn, thread.blocks[fetch.source]) for fetch in fetches])


def experiments(session, horizon=HORIZON):
    """Threads with rewinds are left out, so that turns can be counted along the log."""
    thread = session.main
    starts = [turn.number for turn in thread.turns if compacts(turn)]
    if not starts or thread.abandoned():
        return
    lines = [long_lines(block) for block in thread.blocks]
    for start, end in zip(starts, [*starts[1:], len(thread.turns)], strict=True):
        turns = min(horizon, end - start)
        controls = [
            amount(rereads(thread, lines, at, turns))
            for at in range(start % CONTROL_STEP + CONTROL_STEP, len(thread.turns) - turns, CONTROL_STEP)
            if at >= turns / 2 and not any(at - horizon < it < at + turns for it in starts)
        ]
        if turns >= MIN_TURNS and controls:
            reads = rereads(thread, lines, start, turns)
            anyway = Reading(*(sum(it) / len(controls) for it in zip(*controls, strict=True)))
            prediction = predicted(thread, start, turns, beyond(reads, anyway))
            yield Experiment(session.project, prediction, amount(reads), anyway)


def summed(found, part):
    return Reading(*map(sum, zip(*(getattr(it, part) for it in found), strict=True)))


def factors(found):
    """What the prediction must be multiplied by to give the excess."""
    pairs = zip(summed(found, "excess"), summed(found, "predicted"), strict=True)
    return Reading(*(excess / max(1, prediction) for excess, prediction in pairs))


def intervals(found):
    draw = random.Random(1)
    samples = [factors(draw.choices(found, k=len(found))) for _ in range(RESAMPLES)]
    tail = RESAMPLES // 40
    return [f"{it[tail]:.2f} to {it[-tail]:.2f}" for it in map(sorted, zip(*samples, strict=True))]


def cell(reading):
    return f"{reading.calls:.0f} / {reading.tokens / 1000:.0f}k"


def show_by_repository(found):
    rows, errors = [], Counter()
    for project in sorted({it.project for it in found}):
        own = [it for it in found if it.project == project]
        fitted = factors([it for it in found if it.project != project])
        raw, excess = summed(own, "predicted"), summed(own, "excess")
        corrected = Reading(raw.calls * fitted.calls, raw.tokens * fitted.tokens)
        for name, prediction in (("raw", raw), ("corrected", corrected)):
            errors[name, "calls"] += abs(prediction.calls - excess.calls)
            errors[name, "tokens"] += abs(prediction.tokens - excess.tokens)
        readings = (summed(own, "actual"), summed(own, "anyway"), excess, raw, corrected)
        rows.append((project, len(own), *map(cell, readings)))
    parts = ("actual", "anyway", "excess", "predicted")
    rows.append(("All", len(found), *(cell(summed(found, part)) for part in parts), ""))
    absolute = (Reading(errors[name, "calls"], errors[name, "tokens"]) for name in ("raw", "corrected"))
    rows.append(("Absolute error, summed", "", "", "", "", *map(cell, absolute)))
    show(
        f"Re-reading in up to {HORIZON} turns after a logged compaction: calls / tokens",
        ["repository", "compactions", "re-read", "anyway", "excess", "predicted", "corrected on the others"],
        rows,
    )


def main():
    sessions = long_logs()
    found = [it for session in sessions for it in experiments(session)]
    show_by_repository(found)
    shorter = [it for session in sessions for it in experiments(session, HORIZON // 2)]
    used = (EXTRA_CALLS, 1)
    show(
        "Excess re-reading as a multiple of the prediction",
        ["", "fitted", "95% interval", f"over {HORIZON // 2} turns", "in use"],
        [
            (name, f"{fitted:.2f}", interval, f"{short:.2f}", constant)
            for name, fitted, interval, short, constant in zip(
                Reading._fields, factors(found), intervals(found), factors(shorter), used, strict=True
            )
        ],
    )


if __name__ == "__main__":
    main()
