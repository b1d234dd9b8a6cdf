"""Puts a recording's two windows into words, the same on the page and in the terminal."""

from collections import Counter

from ctxlab.model import Block, Thread
from ctxlab.replay.recorded import Comparison, MissKind, RealMiss
from ctxlab.subjects import subject_of
from ctxlab.text import clipped, counted, percent, size

ACTIONS: dict[MissKind, str] = {
    "fetched": "fetched the saved text",
    "reread": "read the text again",
    "used": "used a value that it lacked",
}
MAX_QUOTED = 48
TIMES = {1: "once", 2: "twice"}
BASIS = "What the model got is as billed. What the agent sent was never billed, so its size is an estimate."


def summary(comparison: Comparison) -> str:
    sent = sum(turn.sent_tokens for turn in comparison.sizes)
    got = sum(turn.got_tokens for turn in comparison.sizes)
    change = f"{percent(abs(sent - got) / max(1, sent))} {'fewer' if got <= sent else 'more'}"
    edited = counted(len({cut.block.id for cut in comparison.cuts}), "block")
    sizes = f"The agent sent about {size(sent)} prompt tokens, and the model got {size(got)}, {change}."
    kinds = Counter(miss.kind for miss in comparison.misses)
    times = ", ".join(
        f"{ACTIONS[kind]} {TIMES.get(count, f'{count:,} times')}" for kind, count in kinds.items()
    )
    misses = f"The model {times}." if kinds else "No tool call went for anything that was cut."
    return f"{sizes} The policy edited {edited}. {misses}"


def missed(miss: RealMiss, thread: Thread) -> str:
    """Names what the model lacked. Quotes the log."""
    if not miss.values:
        return _named(miss.cut.block, thread)
    return clipped(miss.values[0], MAX_QUOTED) + f" + {len(miss.values) - 1:,} more" * (len(miss.values) > 1)


def aftermath(miss: RealMiss, thread: Thread) -> str:
    """Says how the call went, and what the agent did next. Quotes the log."""
    if not miss.result:
        return "The recording ends before the call's result."
    outcome = (
        "The call failed" if miss.result.is_error else f"The call gave {size(miss.result.tokens)} tokens"
    )
    if not (step := miss.next_step):
        return f"{outcome}."
    return f"{outcome}. Next: {_named(step, thread) if step.kind == 'tool_call' else 'an answer'}"


def _named(block: Block, thread: Thread) -> str:
    subject = subject_of(block, thread)
    return clipped(f"{subject.tool} {subject.name}".strip(), MAX_QUOTED) or block.kind.replace("_", " ")
