"""The part of `ctxlab replay` that tells what a policy did while the session was recorded."""

from typing import TYPE_CHECKING, Any

from ctxlab.cli.terminal import print_table, say
from ctxlab.model import Thread
from ctxlab.text import size

if TYPE_CHECKING:
    from ctxlab.replay.recorded import Comparison


def print_recorded(comparison: "Comparison | None", thread: Thread, every_turn: bool) -> None:
    from ctxlab.explain import recordings

    if not comparison:
        say("It was recorded under a policy, which made no edit.\n")
        return
    say(f"It was recorded under a policy. {recordings.summary(comparison)} {recordings.BASIS}")
    if comparison.misses:
        rows = (
            (
                miss.turn,
                miss.cut.turn,
                recordings.ACTIONS[miss.kind],
                recordings.missed(miss, thread),
                recordings.aftermath(miss, thread),
            )
            for miss in comparison.misses
        )
        words = ["the model", "it lacked", "then"]
        say()
        print_table(["turn", "cut on", *words], rows, words=words)
    if every_turn:
        say()
        sizes = ((turn, size(sent), size(got)) for turn, sent, got in comparison.sizes)
        print_table(["turn", "agent sent", "model got"], sizes)
    say()


def recorded_json(comparison: "Comparison", thread: Thread) -> dict[str, Any]:
    from ctxlab.explain.recordings import aftermath

    edits = [
        {
            "turn": cut.turn,
            "block": cut.block.id,
            "sent_text": cut.sent and cut.sent.text,
            "got_text": cut.got and cut.got.text,
            "tokens_removed": cut.tokens_removed,
        }
        for cut in comparison.cuts
    ]
    misses = [
        {
            "turn": miss.turn,
            "kind": miss.kind,
            "call": miss.call.id,
            "block": miss.cut.block.id,
            "cut_on": miss.cut.turn,
            "values": miss.values,
            "then": aftermath(miss, thread),
        }
        for miss in comparison.misses
    ]
    return {"turns": [sizes._asdict() for sizes in comparison.sizes], "edits": edits, "misses": misses}
