from collections.abc import Sequence
from statistics import fmean

from ctxlab.learn.lesson import Bars, Control, Figure, Lesson, Link, Run, Scene
from ctxlab.model import Component
from ctxlab.palette import NAMES
from ctxlab.replay import Replayer
from ctxlab.replay.results import TurnResult
from ctxlab.text import size

FIXED = {"reserve_for_output": 4000, "system": 1000, "tools": 2000, "memory": 1000}
TOTAL = 32_000


def play(replayer: Replayer, tool_output: int) -> Scene:
    history = TOTAL - sum(FIXED.values()) - tool_output
    run = Run(replayer, budget={"total": TOTAL, **FIXED, "history": history, "tool_output": tool_output})
    logged = run.baseline.turns(replayer.session.main.id)
    fullest = max(logged, key=lambda turn: turn.assembly.tokens)
    # On any one turn, many caps give the same window: a large result either fits or does not.
    was, now = _average(logged), _average(run.result.turns)
    cut = {name: was[name] - now[name] for name in was}
    cuts = [cut["system"] + cut["tools"], cut["history"], cut["tool_output"]]
    return Scene(
        facts={"tool_output": size(tool_output), "history": size(history), "bill": run.bill}
        | {"output_cut": size(cuts[2]), "history_cut": size(cuts[1]), "missing": run.missing},
        answer=cuts.index(max(cuts)),
        figures=[
            Figure("Tool output cut", size(cuts[2]), f"cap {size(tool_output)}"),
            Figure("History cut", size(cuts[1]), f"cap {size(history)}"),
            run.misses,
            run.cost,
        ],
        chart=Bars(
            {
                name: {NAMES[part]: parts[part] for part in NAMES}
                for name, parts in (("As logged", was), ("Within 32k", now))
            },
            "The average turn's window",
        ),
        link=Link(run.policy, "Cuts", fullest.number),
        notes=run.warnings,
    )


def _average(turns: Sequence[TurnResult]) -> dict[Component, int]:
    return {part: round(fmean(turn.assembly.components[part] for turn in turns)) for part in NAMES}


LESSON = Lesson(
    title="A budget is a number",
    sample="sample-coding",
    background="A budget gives the window a total, and each component a cap. Past its cap, a component loses "
    "its oldest blocks. A value that a later tool call used, such as a path or an id, may go with "
    "them: then it is missing.",
    question="Of 32k, 4k go to the answer, 4k to the system prompt, tools and notes, {tool_output} to tool "
    "output and {history} to history. What loses most?",
    guesses=("System prompt and tools", "History", "Tool output"),
    controls=[
        Control("tool_output", "Tool output; history gets the rest", range(4000, 22_001, 2000), 16_000)
    ],
    takeaway="On the average turn, the caps cut {output_cut} of tool output and {history_cut} of history, "
    "which loses a tool call whenever its result is dropped, even with room to spare. A budget lets you "
    "choose the loss and weigh it: the bill {bill}, and {missing}.",
    play=play,
)
