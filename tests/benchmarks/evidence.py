"""The miss measure on real logs. Run as `python -m tests.benchmarks.evidence`.

With `--sample` it prints the sampled needs in their context instead, for labelling.
"""

import json
import random
import sys
import tempfile
import zlib
from copy import copy
from functools import lru_cache
from pathlib import Path

from ctxlab.assembler.policy_files import load_policy
from ctxlab.model import along_branches
from ctxlab.replay import Replayer, Totals
from ctxlab.replay.needs import Evidence
from ctxlab.replay.savings import break_even_turns, cost_change
from ctxlab.replay.surroundings import comparable
from ctxlab.replay.values import is_json, unescaped
from ctxlab.text import percent
from tests.benchmarks.logs import long_logs, sessions_in, shared, show

SAMPLE_SEED, SAMPLE_SIZE, CONTEXT = 1, 100, 70
POLICIES = {
    "Keep the last 10 results, on every turn": "clear_tool_results.keep=10",
    "Above 100k, clear all but 10 if 20k can go": (
        "clear_tool_results.keep=10 clear_tool_results.trigger=100k clear_tool_results.at_least=20k"
    ),
    "Prune to pointers of names": "prune.keep_recent=3 prune.keep_reads=12 prune.patience=20",
    **{
        f"Compact at {threshold}, keep {keep} turns": (
            f"compaction.threshold={threshold} compaction.keep_recent={keep} compaction.summary_tokens=3k"
        )
        for threshold, keep in (("200k", 20), ("120k", 6), ("80k", 6))
    },
}


def tau_bench():
    runs = shared("eval-data/tau-bench/airline-gpt-4o.jsonl").read_text(encoding="utf-8").splitlines()
    with tempfile.TemporaryDirectory() as folder:
        for number, run in enumerate(runs):
            Path(folder, f"{number}.json").write_text(json.dumps(json.loads(run)["messages"]))
        return sessions_in(Path(folder))


def needs_of(session):
    return [need for needs in Evidence.of(session.main).needs for need in needs if not need.in_prose]


def is_code(value):
    """Three or four capitals or digits as a whole argument, such as an airport."""
    return len(value) < 5


def show_tau_bench():
    replayers, rows = [Replayer(session) for session in tau_bench()], []
    needs = [need for replayer in replayers for need in needs_of(replayer.session)]
    long = sum(not is_code(need.value) for need in needs)
    for keep in (1, 3, 5, 10):
        policy = load_policy(settings=[f"clear_tool_results.keep={keep}"])
        misses = (miss for it in replayers for miss in it.replay(policy).result.threads[0].misses)
        missed = [miss.need.value for miss in misses if not miss.need.in_prose]
        missed_long = sum(not is_code(value) for value in missed)
        rows.append(
            (keep, len(missed), f"{len(missed) / len(needs):.1%}", missed_long, f"{missed_long / long:.1%}")
        )
    title = (
        f"τ-bench airline: {len(replayers)} sessions, {len(needs):,} needs, {long:,} of 5 or more characters"
    )
    show(title, ["results kept", "misses", "share", "of 5 or more characters", "share"], rows)


def first_lines_missed(replayer, outcome):
    """Needs that lack the very line that brought them in, whichever other line names them.

    The measure accepts any line that held the value. This is the other extreme: the first, while the logged
    window has it, even if it only listed a path that the agent has worked on ever since.
    """
    missed = 0
    for result in outcome.threads:
        thread, evidence = result.thread, replayer.evidence(result.thread.id)
        lost = {(miss.need.turn, miss.need.value) for miss in result.misses}
        for turn, (window, gone) in along_branches(thread.turns, ({}, set()), lambda it: (*map(copy, it),)):
            gone.update(turn.left)
            for change in result.turns[turn.number - 1].assembly.changes:
                window[change.entry.block.id] = change.after
            for need in evidence.needs[turn.number - 1]:
                if not need.in_prose and not turn.inherited:
                    is_lost = (need.turn, need.value) in lost
                    missed += is_lost or not (
                        need.origin in gone or has_first_line(thread, evidence, window, need)
                    )
    return missed


def has_first_line(thread, evidence, window, need):
    origin = thread.blocks[need.origin]
    if (entry := window.get(origin.id)) and entry.block.text == origin.text:
        return True
    copies = filter(None, map(window.get, evidence.holders[need.value]))
    texts = (squeezed(it.block.text, is_json(thread.blocks[it.block.id])) for it in copies)
    return any(line in text for text in texts for line in evidence.surroundings(origin, need.value))


@lru_cache(4096)
def squeezed(text, was_json):
    return comparable(unescaped(text) if was_json else text)


def show_trade_offs(sessions):
    replayers, rows = [Replayer(session) for session in sessions], []
    before = Totals.of([it.baseline.totals for it in replayers])
    policies = {name: load_policy(settings=settings.split()) for name, settings in POLICIES.items()}
    for name, policy in (policies | {"`recommended`": load_policy("recommended")}).items():
        outcomes = [it.replay(policy).result for it in replayers]
        after = Totals.of([it.totals for it in outcomes])
        changes = (after.prompt_tokens / before.prompt_tokens - 1, after.cost_usd / before.cost_usd - 1)
        missed = (after.misses, after.name_only, sum(map(first_lines_missed, replayers, outcomes)))
        more_turns = break_even_turns(before, after)
        rows.append(
            (
                name,
                *(f"{it:+.0%}" for it in (*changes, cost_change(before, after))),
                f"{more_turns / after.turns:.0%}" if more_turns else "",
                *(f"{it / after.needs:.1%}" for it in missed),
                f"{after.edited_line_misses / after.edited_lines:.1%}",
            )
        )
    title = (
        f"{len(sessions)} long logs, {before.needs:,} needs, of which {before.edited_lines:,} edited lines"
    )
    costs = ["prompt tokens", "cost", "with re-fetching", "break-even, turns"]
    show(title, ["policy", *costs, "missed", "name only", "first line missed", "edited lines missed"], rows)


def sampled(sessions):
    needs = [(session, need) for session in sessions for need in needs_of(session)]
    return random.Random(SAMPLE_SEED).sample(needs, SAMPLE_SIZE)


def key(session, need):
    """Names a need without its text, which is not ours to publish."""
    return f"{session.id[:8]}:{need.turn}:{zlib.crc32(need.value.encode()):08x}"


def print_sample(sessions):
    for session, need in sampled(sessions):
        print(key(session, need), repr(need.value[:CONTEXT]))
        for block in (session.main.blocks[need.origin], session.main.blocks[need.used_in]):
            at = max(0, block.text.find(need.value[:20]))
            print(f"    {block.kind} {block.tool}: {block.text[max(0, at - CONTEXT) : at + CONTEXT]!r}")


def show_precision(sessions):
    labels = json.loads(Path(__file__).with_name("need_labels.json").read_text())["labels"]
    needs = {key(session, need) for session in sessions for need in needs_of(session)}
    found = {label: len(needs.intersection(keys)) for label, keys in labels.items()}
    total = sum(found.values())
    rows = ((label, count, percent(count / total)) for label, count in found.items())
    show(f"{total} needs drawn from 13 of the long logs, model-labelled", ["label", "needs", "share"], rows)


def main():
    sessions = long_logs()
    if "--sample" in sys.argv:
        print_sample(sessions)
        return
    show_tau_bench()
    show_trade_offs(sessions)
    show_precision(sessions)


if __name__ == "__main__":
    main()
