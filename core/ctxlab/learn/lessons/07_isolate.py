from msgspec.structs import replace

from ctxlab.audit.lanes import lanes
from ctxlab.audit.tracing import positions
from ctxlab.learn.lesson import (
    Control,
    Figure,
    Lesson,
    Link,
    Run,
    Scene,
    UnsuitableSession,
    WindowChart,
    band,
)
from ctxlab.replay import Replayer
from ctxlab.text import counted, size

FALSE_CLAIM = "RAW_TTL_395D"
"""What a forum tells one of the sample's sub-agents."""


def play(replayer: Replayer, inlined: int) -> Scene:
    main = replayer.session.main.id
    errands = [lane for lane in lanes(replayer) if lane.parent == main and lane.launched_turn][:3]
    if not errands:
        raise UnsuitableSession("This lesson needs a session with sub-agents.")
    chosen = errands[:inlined]
    run = Run(replayer, isolate={"inline": [lane.thread for lane in chosen]})
    isolated, (was, now) = run.baseline.holding(main), run.peaks
    figures = [
        Figure("Main window's peak", size(now), f"{size(was)} when isolated"),
        Figure(
            "Conclusions",
            size(sum(lane.returned_tokens for lane in errands)),
            f"tokens from {counted(len(errands), 'errand')}",
        ),
        run.cost,
    ]
    errors = "A wrong claim that a sub-agent reads reaches the main window only if its conclusion repeats it"
    is_poisoned = any(
        FALSE_CLAIM in block.text for thread in replayer.session.threads for block in thread.blocks
    )
    if is_poisoned:
        before, after = (
            sum(at.present for at in positions(result, FALSE_CLAIM)) for result in (isolated, run.result)
        )
        figures.append(Figure("Turns with a false claim", f"{after:,}", f"{before:,} when isolated"))
        if after > before:
            errors = (
                "Isolation also keeps errors out: a forum's false claim sits in the main window on "
                f"{counted(after, 'turn')}, against {before:,} when isolated"
            )
    effect = (
        f"With {counted(len(chosen), 'errand')} in the main window, on the main model, it peaks at "
        f"{size(now)} against {size(was)}"
        if chosen
        else f"With every errand isolated, as in the log, the main window peaks at {size(now)}"
    )
    merged = [replace(turn, number=at) for at, turn in enumerate(run.result.turns, 1)]
    return Scene(
        facts={
            "subagents": counted(len(errands), "sub-agent"),
            "effect": effect,
            "bill": run.bill,
            "errors": errors,
        },
        answer=band(now / max(1, was), 1.5, 3),
        figures=figures,
        chart=WindowChart(
            "The main window by turn" + ", with the errands in it" * bool(chosen), merged, isolated.turns
        ),
        link=Link(run.policy, "Trace", len(isolated.turns), find=FALSE_CLAIM)
        if is_poisoned
        else Link(run.policy),
        notes=[
            f"What-if starts from the largest window of any thread, {size(run.was.peak_prompt_tokens)}, and "
            "draws the main agent's own turns only."
        ],
    )


LESSON = Lesson(
    title="Isolate: only conclusions",
    sample="sample-research",
    background="A sub-agent does an errand in a clean window of its own. It may read many pages, some of "
    "them wrong, but the main agent gets only its conclusion.",
    question="The work went to {subagents}, and only conclusions came back. Had it all run in the main "
    "window, how large would that be?",
    guesses=("Under 1.5 times the size", "1.5 to 3 times", "3 times or more"),
    controls=[Control("inlined", "Errands run in the main window", (0, 1, 2, 3), 3)],
    takeaway="{effect}, and the bill {bill}. {errors}.",
    play=play,
)
