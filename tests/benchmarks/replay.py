"""The time and memory of a what-if. Run as `python -m tests.benchmarks.replay`."""

import gc
import math
import time
import tracemalloc
from functools import partial

import plotly.graph_objects as go
from msgspec.structs import replace

from ctxlab.assembler.policy_files import load_policy, presets
from ctxlab.assembler.window import HEAD_KINDS
from ctxlab.model import COMPONENTS, LoggedEdit
from ctxlab.replay import Replayer
from tests.benchmarks.logs import sessions_in, shared, show

ROUNDS, COPIES = 3, 10
SETTINGS = (
    "compaction.threshold=80k",
    "select_history=on",
    "clear_superseded=on",
    "isolate.tools=Read,Bash",
    "isolate.tools=Read,Bash compaction.threshold=200k",
)


def milliseconds(*actions):
    """Each action's least processor time. They take turns, so that a busy spell slows them all alike."""
    least = [math.inf] * len(actions)
    for _ in range(ROUNDS):
        for at, action in enumerate(actions):
            gc.collect()
            start = time.process_time()
            action()
            least[at] = min(least[at], 1000 * (time.process_time() - start))
    return least


def megabytes(action):
    tracemalloc.start()
    action()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def chart(turns):
    """The seven components stacked, over a bar for each turn's cost."""
    numbers = [turn.number for turn in turns]
    figure = go.Figure().set_subplots(rows=2, cols=1, shared_xaxes=True)
    for name in COMPONENTS:
        tokens = [turn.assembly.components[name] for turn in turns]
        figure.add_scatter(x=numbers, y=tokens, name=name, stackgroup="window", row=1, col=1)
    figure.add_bar(x=numbers, y=[turn.cost_usd for turn in turns], row=2, col=1)
    return figure.to_json()


def repeated(thread):
    """The conversation many times over, in one ever longer window. Only the first copy brings its head."""
    blocks, turns = [], []
    span = thread.turns[-1].time - thread.turns[0].time
    for copy in range(COPIES):
        offset, before = len(blocks), len(turns)

        def ids(numbers, offset=offset):
            return tuple(
                it + offset for it in numbers if not offset or thread.blocks[it].kind not in HEAD_KINDS
            )

        for it in thread.blocks:
            links = {name: getattr(it, name) for name in ("id", "answers", "replaces", "message")}
            blocks.append(replace(it, **{name: at + offset for name, at in links.items() if at is not None}))
        for turn in thread.turns:
            edits = tuple(LoggedEdit(it.cause, ids(it.removed), ids(it.added)) for it in turn.edits)
            moved = replace(
                turn, number=turn.number + before, parent=turn.parent + before, time=turn.time + copy * span
            )
            turns.append(replace(moved, added=ids(turn.added), edits=edits, output=ids(turn.output)))
    return replace(thread, blocks=tuple(blocks), turns=tuple(turns))


def changes(replayer, policy):
    """Blocks that entered, left or were edited. A longer log may set off rules that a short one does not."""
    return sum(len(turn.assembly.recorded) for turn in replayer.replay(policy).result.threads[0].turns)


def main():
    (session,) = sessions_in(shared("corpus/claude-code/git-sync"))
    sessions = [replace(session, threads=(it,)) for it in (session.main, repeated(session.main))]
    replayers = [Replayer(it) for it in sessions]
    draw = partial(chart, replayers[0].baseline.threads[0].turns)
    gc.freeze()  # or collections would charge each row for walking the loaded logs

    def measured(short, long):
        (drawing, once, tenfold), (memory, more) = (
            milliseconds(draw, short, long),
            map(megabytes, (short, long)),
        )
        return (
            f"{once:.0f}",
            f"{drawing:.0f}",
            f"{memory:.1f}",
            f"{tenfold / once:.1f}×",
            f"{more / memory:.1f}×",
        )

    policies = {name: load_policy(name) for name in presets()}
    policies |= {settings: load_policy(settings=settings.split()) for settings in SETTINGS}
    rows = [("preparing a session, once", *measured(*(partial(Replayer, it) for it in sessions)), "")]
    for name, policy in policies.items():
        growth = changes(replayers[1], policy) / changes(replayers[0], policy)
        rows.append((name, *measured(*(partial(it.replay, policy) for it in replayers)), f"{growth:.1f}×"))
    columns = ["policy", "ms", "its chart, ms", "MB", f"{COPIES}× the turns: time", "memory", "changes"]
    show(f"Replaying {len(session.main.turns)} turns, with cost and misses", columns, rows)


if __name__ == "__main__":
    main()
