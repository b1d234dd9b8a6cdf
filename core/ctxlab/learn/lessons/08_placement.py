from ctxlab.audit.tracing import positions
from ctxlab.audit.wording import quoted
from ctxlab.learn.lesson import Control, Figure, Lesson, Lines, Link, Run, Scene, UnsuitableSession, band
from ctxlab.learn.published import LOST_IN_THE_MIDDLE
from ctxlab.model import Thread
from ctxlab.replay import Replayer
from ctxlab.replay.savings import NOTICEABLE
from ctxlab.text import percent

PLACES = {"first": "first", "where it fell": "as-is", "last": "last"}
PHRASES = {
    "first": "Placed right after the system prompt and tools",
    "where it fell": "Left where it fell",
    "last": "Placed last on every turn",
}


def play(replayer: Replayer, place: str) -> Scene:
    thread = replayer.session.main
    instruction = _instruction(thread)
    text = instruction[:90]  # enough to pin it by, and short enough for a link
    run = Run(replayer, placement={"pin": [text], "pinned": PLACES[place], "best_chunk": "as-is"})
    was, now = (
        [found.depth for found in positions(result, text)]
        for result in (run.baseline.holding(thread.id), run.result)
    )
    seen = [
        (turn, old, new)
        for turn, (old, new) in enumerate(zip(was, now, strict=True), 1)
        if old is not None and new is not None
    ]
    if not seen:
        raise UnsuitableSession("This lesson needs an instruction that reaches the window.")
    turn, logged, placed = seen[-1]
    reason = ", because a move disturbs the cache" * (run.cost_change >= NOTICEABLE)
    return Scene(
        facts={"given": seen[0][0], "turn": turn, "logged": percent(logged), "placed": percent(placed)}
        | {"place": PHRASES[place], "bill": run.bill + reason},
        answer=band(logged, 1 / 3, 2 / 3),
        figures=[
            Figure("Depth as logged", percent(logged), f"on turn {turn:,}"),
            Figure("Depth as placed", percent(placed), "0% is the start"),
            run.cost,
        ],
        chart=Lines(
            {"As logged": was, "As placed": now},
            "Where the instruction sits, by turn",
            {0: "Start", 0.5: "Middle", 1: "End"},
        ),
        link=Link(run.policy, "Trace", turn, find=text),
        exhibit=quoted(instruction.rpartition(". ")[2], 150),  # its last sentence: the whole would not fit
    )


def _instruction(thread: Thread) -> str:
    """Returns the text of the last pinned block, or else of the middle human message."""
    worded = [block for block in thread.blocks if block.text.strip()]
    said = [block for block in worded if block.kind == "user"]
    if not (chosen := [block for block in worded if block.pinned][-1:] or said[len(said) // 2 :]):
        raise UnsuitableSession("This lesson needs a message from a person.")
    return chosen[0].text.strip()


LESSON = Lesson(
    title="Lost in the middle",
    sample="sample-support",
    background="New text goes at the end of the window, so whatever is said once sinks as the session goes "
    "on. Some models use the start and the end of a long window better than its middle.",
    question="An instruction arrives on turn {given}. Nobody moves it. Where in the window is it on turn "
    "{turn}?",
    guesses=("In the first third", "In the middle", "In the last third"),
    controls=[Control("place", "Place the instruction", tuple(PLACES), "where it fell")],
    takeaway="In the log, the instruction ends up {logged} of the way into the window, and some models "
    "attend least to the middle. {place}, it sits at {placed}, and the bill {bill}.",
    play=play,
    published=LOST_IN_THE_MIDDLE,
)
