from ctxlab.learn.lesson import Control, Figure, Lesson, Link, Run, Scene, UnsuitableSession, band
from ctxlab.replay import Replayer
from ctxlab.text import counted, size


def play(replayer: Replayer, over: int) -> Scene:
    if not any(block.kind == "tool_result" for block in replayer.session.main.blocks):
        raise UnsuitableSession("This lesson needs tool results.")
    run = Run(replayer, scratch={"over": over, "preview_tokens": 40})
    edits = [(edit, turn.number) for turn in run.result.turns for edit in turn.assembly.changes]
    stored = [(edit, turn) for edit, turn in edits if edit.action == "stored"]
    largest, turn = max(stored, key=lambda pair: pair[0].tokens_removed, default=(None, None))
    was, now = run.peaks
    effect = (
        f"With {counted(len(stored), 'result')} stored, the peak is {size(now)} against {size(was)}"
        if stored
        else f"No result is over {size(over)}, so the peak stays at {size(now)}"
    )
    reads = ", so the agent reads the store, and the bill has those reads" * bool(run.now.misses)
    return Scene(
        facts={
            "over": size(over),
            "effect": effect,
            "bill": run.bill,
            "missing": run.missing,
            "reads": reads,
        },
        answer=band(1 - now / max(1, was), 0.25, 0.5),
        figures=[
            Figure("Results stored", f"{len(stored):,}", "each leaves a pointer"),
            run.peak,
            run.misses,
            run.cost,
        ],
        chart=run.windows("The window by turn, with pointers"),
        link=Link(run.policy, "Cuts", turn, largest.entry.block.id if largest else None),
        exhibit=f"A pointer: {largest.after.block.text}" if largest and largest.after else "",
    )


LESSON = Lesson(
    title="Write: a pointer for a dump",
    sample="sample-coding",
    background="A log or a file that the agent has read once is sent again on every later turn. It could be "
    "written to a store outside the window instead, leaving a short pointer by which the agent "
    "can read it back.",
    question="Each tool result over {over} tokens goes to a store, and leaves a pointer. How far does the "
    "peak fall?",
    guesses=("By under a quarter", "By a quarter to a half", "By half or more"),
    controls=[Control("over", "Store results over", (500, 1000, 2000, 4000, 8000, 16_000), 2000)],
    takeaway="{effect}, and the bill {bill}. A stored result can be read back: {missing} from "
    "the window{reads}.",
    play=play,
)
