"""Names what a framework's dump leaves out."""

from collections.abc import Iterable, Sequence

from ctxlab.formats.frameworks.entries import Entry
from ctxlab.model import Gap, Thread

NO_HEAD = "The dump lacks {}, so no policy can cut there. A trace has the whole prompt."
NO_USAGE = Gap(
    "usage", "The dump lacks usage, so tokens are estimated from its messages alone. A trace has the counts."
)
SOME_USAGE = Gap(
    "usage",
    "Some replies have no usage, and are not counted as calls. If they were streamed, turn usage on.",
)
NO_INNER_CALLS = Gap(
    "other", "If a tool ran a sub-agent or called a model, the dump lacks those calls. A trace has them."
)
NO_SUMMARISER = Gap("usage", "The dump lacks the calls that wrote its summaries. A trace has them.")
NO_BEGINNING = Gap(
    "usage",
    "The dump starts from a summary, and lacks the calls before it. Checkpoints or a trace have them.",
)
NO_EDITS = Gap(
    "other",
    "The prompt shrinks where the saved history only grows, so the agent cut something that the dump does "
    "not show. What left is inferred from the bills. A trace shows it. If a ctxlab adapter made the "
    "cuts, give it record=FOLDER, and import that folder instead of the dump.",
)


def gaps_in(
    threads: Sequence[Thread], entries: Iterable[Entry] = (), has_subagents: bool = False
) -> tuple[Gap, ...]:
    """Returns the gaps of any dump. `has_subagents` says that the format keeps what tools' own agents did."""
    kinds = {block.kind for thread in threads for block in thread.blocks}
    turns = [turn for thread in threads for turn in thread.turns]
    # A reply that names no model was written by the application.
    calls = [entry.call for entry in entries if entry.call and entry.call["model"]]
    is_billed = any(turn.usage for turn in turns)
    head = {"the system prompt": "system" not in kinds, "the tool schemas": "tool_call" in kinds}
    absent = " and ".join(name for name, is_absent in head.items() if is_absent)
    summarisers = sum(thread.role == "summariser" for thread in threads)
    found = {
        Gap("other", NO_HEAD.format(absent)): absent,
        NO_USAGE: not is_billed and not any(thread.total_usage for thread in threads),
        SOME_USAGE: is_billed and not all(call["usage"] for call in calls),
        NO_BEGINNING: any(thread.starts_midway for thread in threads),
        NO_SUMMARISER: sum(turn.compactions for turn in turns) > summarisers,
        NO_EDITS: any(map(_shrinks_unexplained, threads)),
        NO_INNER_CALLS: "tool_call" in kinds and not has_subagents,
    }
    return tuple(gap for gap, applies in found.items() if applies)


def _shrinks_unexplained(thread: Thread) -> bool:
    """Whether a prompt falls, without a logged edit, by more than the thinking that a provider may drop."""
    thinking = 0
    for turn in thread.turns:
        before = thread.turn(turn.parent).usage if turn.parent else None
        if before and turn.usage:
            thinking += before.reasoning
            if not turn.edits and before.prompt - turn.usage.prompt > thinking:
                return True
    return False
