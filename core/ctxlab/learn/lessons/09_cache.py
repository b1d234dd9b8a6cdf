from itertools import accumulate

from ctxlab.learn.lesson import (
    Control,
    Figure,
    Lesson,
    Lines,
    Link,
    Run,
    Scene,
    UnsuitableSession,
    band,
    moves,
)
from ctxlab.learn.published import MASKING
from ctxlab.replay import Replayer, Totals
from ctxlab.replay.results import TurnResult
from ctxlab.text import counted, percent


def play(replayer: Replayer, at_least: int) -> Scene:
    if not any(block.kind == "tool_result" for block in replayer.session.main.blocks):
        raise UnsuitableSession("This lesson needs tool results.")
    run = Run(replayer, clear_tool_results={"keep": 10, "at_least": at_least})
    sides = {"As logged": run.baseline.turns(replayer.session.main.id), "Last 10 results": run.result.turns}
    was, now = map(_read_share, sides.values())
    spent = {
        name: _bill_so_far(turns, totals)
        for (name, turns), totals in zip(sides.items(), (run.was, run.now), strict=True)
    }
    edits = sum(
        any(edit.rule == "clear_tool_results" for edit in turn.assembly.changes) for turn in run.result.turns
    )
    effect = (
        f"editing on {counted(edits, 'turn')} leaves {now} read from the cache, against {was}"
        if edits
        else f"here nothing is cleared, and {now} is read from the cache"
    )
    return Scene(
        facts={"tokens": moves(run.now.prompt_tokens / max(1, run.was.prompt_tokens) - 1), "bill": run.bill}
        | {"effect": effect},
        answer=band(run.cost_change, -0.1, 0.1),
        figures=[
            run.tokens,
            Figure("Read from the cache", now, f"{was} as logged"),
            run.misses,
            run.cost,
        ],
        chart=Lines(
            spent, "The bill so far, with re-fetching and other calls spread over the turns", is_money=True
        ),
        link=Link(run.policy, "Cost"),
    )


def _bill_so_far(turns: list[TurnResult], totals: Totals) -> list[float]:
    """The running bill, scaled to end at the total: re-fetching and other calls belong to no one turn."""
    spent = list(accumulate(0 if turn.inherited else turn.cost_usd or 0 for turn in turns))
    return [(totals.full_cost_usd or 0) * dollars / (spent[-1] or 1) for dollars in spent]


def _read_share(turns: list[TurnResult]) -> str:
    return percent(
        sum(turn.usage.cache_read for turn in turns) / max(1, sum(turn.usage.prompt for turn in turns))
    )


LESSON = Lesson(
    title="The cache trap",
    sample="sample-coding",
    background="Providers cache the start of a prompt. What matches the last call from its first token on "
    "costs a fraction of the price, often a tenth. From the first difference on, all of it is paid for "
    "again.",
    question="On every turn, keep only the last 10 tool results. What is sent {tokens}. And the bill?",
    guesses=("It falls by over a tenth", "It hardly moves", "It rises by a tenth or more"),
    controls=[Control("at_least", "Wait until this much can go", (0, 2000, 5000, 10_000, 20_000, 40_000), 0)],
    takeaway="What is sent {tokens}, and the bill {bill}. All that follows an edit is paid for again, so "
    "clear seldom and in large batches: {effect}.",
    play=play,
    published=MASKING,
)
