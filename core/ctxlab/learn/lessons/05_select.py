from collections import Counter

from ctxlab.learn.lesson import Bars, Control, Figure, Lesson, Link, Run, Scene, UnsuitableSession
from ctxlab.palette import NAMES
from ctxlab.replay import Replayer
from ctxlab.text import counted, size


def play(replayer: Replayer, chunks: int, tools: int) -> Scene:
    thread = replayer.session.main
    if not any(block.kind in ("chunk", "tool_schema") for block in thread.blocks):
        raise UnsuitableSession("This lesson needs retrieved chunks or tool schemas.")
    run = Run(replayer, retrieval={"max_chunks": chunks}, select_tools={"keep": tools})
    turn = max(run.baseline.turns(thread.id), key=lambda row: row.assembly.components["retrieved"]).number
    results = {"As logged": run.baseline.holding(thread.id), "Selected": run.result}
    was, now = (Counter(entry.block.kind for entry in result.window(turn)) for result in results.values())
    before, after = (size(result.turns[turn - 1].assembly.tokens) for result in results.values())
    unloaded = run.now.unloaded_tool_calls
    return Scene(
        facts={"chunks": chunks, "tools": tools, "had_chunks": was["chunk"], "had_tools": was["tool_schema"]}
        | {"was": before, "now": after, "missing": run.missing}
        | {"unloaded": counted(unloaded, "call") if unloaded else "no call"},
        answer=bool(run.now.misses) + 2 * bool(unloaded),
        figures=[
            Figure("Chunks", f"{now['chunk']:,}", f"{was['chunk']:,} as logged"),
            Figure("Tools", f"{now['tool_schema']:,}", f"{was['tool_schema']:,} as logged"),
            run.misses,
            Figure("Calls without their tool", f"{unloaded:,}", "chosen by matching words"),
        ],
        chart=Bars(
            {
                name: {NAMES[part]: result.turns[turn - 1].assembly.components[part] for part in NAMES}
                for name, result in results.items()
            },
            f"The window on turn {turn:,}",
        ),
        link=Link(run.policy, "Cuts", turn),
    )


LESSON = Lesson(
    title="Select: wide, then narrow",
    sample="sample-support",
    background="A search returns many passages, or chunks, and most are near misses or copies. Each tool's "
    "description takes room too, called or not. Selecting means ranking both against the step at "
    "hand, and sending only the best.",
    question="Keep the best {chunks} of {had_chunks} chunks, and the best {tools} of {had_tools} tools. "
    "What does the agent lack later?",
    guesses=("Nothing", "A fact", "A tool", "Both"),
    controls=[
        Control("chunks", "Most chunks", (1, 2, 3, 5, 10), 5),
        Control("tools", "Tools", (1, 3, 5, 10, 20, 30), 3),
    ],
    takeaway="The window goes from {was} to {now}, and {missing}. Selection is a guess about the next step, "
    "so check it: here {unloaded} would have gone to a tool that was not loaded.",
    play=play,
)
