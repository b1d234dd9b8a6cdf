from itertools import pairwise
from typing import Any

from ctxlab.learn.lesson import Bars, Control, Figure, Lesson, Link, Run, Scene
from ctxlab.palette import NAMES
from ctxlab.replay import Replayer
from ctxlab.text import size

STEPS: dict[str, dict[str, Any]] = {
    "budget": {"budget": {"total": 128_000}, "cap_tool_output": {"tokens": 2000, "keep": "both"}},
    "isolate": {
        "isolate": {"tools": ["Read", "Grep", "Glob", "read", "grep", "*search*", "*Search*"], "min_run": 3}
    },
    "compress": {"compaction": {"threshold": 40_000}},
    "retrieval": {"select_history": {"trigger": 25_000, "tokens": 10_000}, "retrieval": {}},
}
STEP_NAMES = ("a budget alone", "the first two", "the first three", "all four")
UNCUT = "Nothing ever cut"


def play(replayer: Replayer, last: str) -> Scene:
    policy: dict[str, Any] = {"logged_edits": "undo"}
    runs = {UNCUT: Run(replayer, **policy)}
    for name, settings in STEPS.items():
        policy |= settings
        runs[f"+ {name}"] = Run(replayer, **policy)
    fullest = {
        name: max(run.result.turns, key=lambda turn: turn.assembly.tokens).assembly
        for name, run in runs.items()
    }
    peaks = [window.tokens for window in fullest.values()]
    falls = [before - after for before, after in pairwise(peaks)]
    shown, run = list(runs)[: list(STEPS).index(last) + 2], runs[f"+ {last}"]
    run.compare_with(runs[UNCUT], "with nothing cut")
    return Scene(
        facts={"steps": STEP_NAMES[len(shown) - 2], "was": size(run.peaks[0]), "peak": run.peak.value}
        | {"bill": run.bill, "missing": run.missing},
        answer=falls.index(max(falls)),
        figures=[
            Figure("Steps taken", f"{len(shown) - 1}", f"of {len(STEPS)}"),
            run.peak,
            run.misses,
            run.cost,
        ],
        chart=Bars(
            {name: {NAMES[part]: fullest[name].components[part] for part in NAMES} for name in shown},
            "The main thread's fullest window, step by step",
        ),
        link=Link(run.policy),
        notes=run.warnings,
    )


LESSON = Lesson(
    title="An order of adoption",
    sample="sample-coding",
    background="You have met a budget and four moves: write, select, compress and isolate. Each adds "
    "machinery and can lose something, so take them up one at a time, and stop when the window is "
    "small enough.",
    question="Adopt the techniques one on top of another, the simplest first. Which step lowers the peak "
    "most?",
    guesses=(
        "A budget, with capped results",
        "Isolating reading and searching",
        "Compacting",
        "Retrieving old turns",
    ),
    controls=[Control("last", "Stop after", tuple(STEPS), "retrieval")],
    takeaway="As a rule of thumb, set a budget first, then isolate, then compress, and leave retrieval, "
    "which has most to go wrong, for last. With {steps}, against cutting nothing, the peak goes from {was} "
    "to {peak}, the bill {bill}, and {missing}.",
    play=play,
)
