from ctxlab.learn.lesson import Control, Figure, Lesson, Link, Run, Scene, band
from ctxlab.replay import Replayer
from ctxlab.text import counted, size


def play(replayer: Replayer, threshold: int, keep_recent: int) -> Scene:
    run = Run(replayer, compaction={"threshold": threshold, "keep_recent": keep_recent})
    blocks, now = run.result.thread.blocks, run.now
    # What a person said cannot be read again, and the longer ago it was, the more it surprises.
    gravest = max(
        (miss for miss in run.result.misses if not miss.need.in_prose),
        key=lambda miss: (blocks[miss.need.origin].kind == "user", miss.need.turn - miss.removed_on),
        default=None,
    )
    if any(turn.compactions for turn in run.result.turns):
        chance = ": a summary is written before anyone knows which will be needed" * bool(now.misses)
        effect = f"With {counted(now.compactions, 'compaction')}, {run.missing}{chance}"
    else:
        undone = ", and the agent's own compaction is undone" * (now.compactions < run.was.compactions)
        effect = f"Nothing is compacted at this threshold{undone}"
    return Scene(
        facts={"threshold": size(threshold), "peak": run.peak.value, "bill": run.bill, "effect": effect},
        answer=band(now.misses / max(1, now.needs), 1e-9, 0.25),
        figures=[
            Figure("Compactions", f"{now.compactions:,}", f"{run.was.compactions:,} as logged"),
            run.peak,
            run.misses,
            run.cost,
        ],
        chart=run.windows("The window by turn, with compaction", Threshold=threshold),
        link=Link(run.policy, "Lost evidence"),
        exhibit=f"At stake: “{gravest.need.value}” is summarised on turn {gravest.removed_on:,}, and needed "
        f"on turn {gravest.need.turn:,}."
        if gravest
        else "",
        notes=run.warnings,
    )


LESSON = Lesson(
    title="Compress: the sawtooth",
    sample="sample-coding",
    background="When the window passes a threshold, compaction has a model summarise the older turns, and "
    "the window grows again from there. A value is a path, id or number that a later tool call "
    "needed.",
    question="At {threshold}, older turns become a 400-token summary. How many of the values used later then "
    "depend on that summary?",
    guesses=("None", "Some, but under a quarter", "A quarter or more"),
    controls=[
        Control(
            "threshold", "Compact at", (20_000, 30_000, 40_000, 60_000, 80_000, 120_000, 200_000), 40_000
        ),
        Control("keep_recent", "Recent turns kept", (0, 2, 6, 12, 20), 6),
    ],
    takeaway="{effect}. The peak is {peak}, and the bill {bill}.",
    play=play,
)
