from ctxlab.learn.lesson import Control, Figure, Lesson, Link, Run, Scene, WindowChart, band
from ctxlab.learn.published import CONTEXT_ROT
from ctxlab.replay import Replayer
from ctxlab.text import counted, size


def play(replayer: Replayer, advertised: int, usable: int) -> Scene:
    run = Run(replayer, logged_edits="undo")
    turns = run.result.turns
    overflow = next((turn.number for turn in turns if turn.assembly.tokens > advertised), None)
    quiet = [turn.number for turn in turns[: overflow and overflow - 1] if turn.assembly.tokens > usable]
    past = next((turn.number for turn in turns if turn.assembly.tokens > usable), None)
    before = " before that" * bool(overflow)
    rot = (
        f"for {counted(len(quiet), 'turn')}{before} the agent works past the {size(usable)} that you trust"
        if quiet
        else f"no turn{before} passes the {size(usable)} that you trust"
    )
    return Scene(
        facts={"advertised": size(advertised), "usable": size(usable), "rot": rot}
        | {
            "overflow": f"it comes on turn {overflow:,}"
            if overflow
            else f"the window stays within {size(advertised)}"
        },
        answer=band(len(quiet), 1, 10),
        figures=[
            Figure("Past the usable window", f"turn {past:,}" if past else "never", "gives no error"),
            Figure("Overflow", f"turn {overflow:,}" if overflow else "never", "gives an error"),
            Figure("Turns in between", f"{len(quiet):,}", f"of {len(turns):,}"),
        ],
        chart=WindowChart(
            "The window by turn, with nothing cut", turns, levels={"Usable": usable, "Advertised": advertised}
        ),
        link=Link(run.policy, "Window", past),
    )


LESSON = Lesson(
    title="Overflow and rot",
    sample="sample-coding",
    background="A provider refuses a window beyond the advertised size. Well before that, models answer less "
    "reliably as the window grows, which is called context rot. The length that you have tested "
    "and trust is the usable window.",
    question="A model accepts {advertised} tokens, and you trust it up to {usable}. With nothing cut, how "
    "long does the agent run between the two?",
    guesses=("Not at all", "Under 10 turns", "10 turns or more"),
    controls=[
        Control("advertised", "Advertised window", (128_000, 200_000, 400_000, 1_000_000), 128_000),
        Control("usable", "Usable window", (8000, 16_000, 32_000, 64_000, 100_000), 32_000),
    ],
    takeaway="Overflow gives an error that you cannot miss: here {overflow}. Rot gives none, so measure your "
    "usable window and budget for it: {rot}.",
    play=play,
    published=CONTEXT_ROT,
)
