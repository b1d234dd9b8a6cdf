from ctxlab.learn.lesson import Bars, Control, Figure, Lesson, Link, Run, Scene, UnsuitableSession, band
from ctxlab.replay import Replayer
from ctxlab.text import percent, size


def play(replayer: Replayer, cap: int) -> Scene:
    thread = replayer.session.main
    results = [(thread.blocks[at], turn.number) for turn in thread.turns for at in turn.added]
    results = [(block, turn) for block, turn in results if block.kind == "tool_result"]
    dump, turn = max(results, key=lambda pair: pair[0].tokens, default=(None, 0))
    requests = [block for block in thread.window(turn) if block.kind == "user"]
    if not dump or not requests:
        raise UnsuitableSession("This lesson needs a request and a tool result.")
    request, run = requests[-1], Run(replayer, cap_tool_output={"tokens": cap, "keep": "both"})
    rows, windows = {}, {"As logged": run.baseline.holding(thread.id), f"Capped at {size(cap)}": run.result}
    for name, result in windows.items():
        sizes = {entry.block.id: entry.tokens for entry in result.window(turn)}
        parts = {"The request": sizes.pop(request.id, 0), "One tool result": sizes.pop(dump.id, 0)}
        rows[name] = parts | {"Everything else": sum(sizes.values())}
    was, now = (sum(row.values()) for row in rows.values())
    share = request.tokens / max(1, was)
    return Scene(
        facts={"request": size(request.tokens), "turn": turn, "share": percent(share)}
        | {"cap": size(cap), "saved": size(was - now) if was > now else "nothing"},
        answer=band(share, 0.05, 0.25),
        figures=[
            Figure("The request", size(request.tokens), f"{percent(share)} of the window"),
            Figure("One tool result", size(dump.tokens), f"entered on turn {turn:,}"),
            Figure("Saved by the cap", size(was - now), "on this turn"),
        ],
        chart=Bars(rows, f"The window on turn {turn:,}"),
        link=Link(run.policy, "Window", turn, dump.id),
    )


LESSON = Lesson(
    title="Prompt against context",
    sample="sample-coding",
    background="A model remembers nothing. On every call, or turn, the agent sends it one long text, the "
    "context window: the instructions, the conversation so far, and all that its tools have "
    "returned. It is measured in tokens, pieces of words.",
    question="Someone polished a request of {request} tokens. What share of the window is it on turn {turn}?",
    guesses=("Under 5%", "5% to 25%", "Over 25%"),
    controls=[Control("cap", "Cap each tool result at", (500, 1000, 2000, 4000, 8000, 16_000), 2000)],
    takeaway="The request is {share} of what the model reads, so no rewording can save more than {request} "
    "tokens. Capping tool results at {cap} saves {saved} on the same turn: context engineering is deciding "
    "about all the rest.",
    play=play,
)
