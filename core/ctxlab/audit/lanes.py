"""Lists a session's sub-agents, with what each consumed and what it returned."""

from dataclasses import dataclass

from ctxlab.model import Block, Thread, Turn
from ctxlab.replay import Replayer
from ctxlab.replay.results import ThreadResult
from ctxlab.search import Search

OPENING_CHARACTERS = 80
"""How much of a sub-agent's last answer is looked for in its parent."""
CARRIERS = ("tool_result", "injected", "user")


@dataclass(frozen=True)
class Lane:
    thread: str
    title: str
    parent: str
    launched_turn: int | None
    """The parent's turn that called for it, where the log says."""
    launch_block: int | None
    """That call's id in the parent."""
    returned_turn: int | None
    """The parent's first turn with its answer in the window."""
    turns: int
    prompt_tokens: int
    peak_prompt_tokens: int
    cost_usd: float | None
    returned_tokens: int
    returned_block: int | None
    """An id in the parent."""
    gathered_tokens: int
    """How far its window grew beyond its first prompt."""


def lanes(replayer: Replayer) -> list[Lane]:
    """Returns a lane for each logged sub-agent, in the session's order."""
    threads = {thread.id: thread for thread in replayer.session.threads}
    children = [result for result in replayer.baseline.threads if result.thread.role == "subagent"]
    parents = {
        name: _Parent(threads.get(name, Thread(name))) for name in {child.thread.parent for child in children}
    }
    return [_lane(child, parents[child.thread.parent]) for child in children]


class _Parent:
    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.entered, self.results = thread.first_turns(), thread.results()
        self.calls: dict[str, list[tuple[Turn, Block]]] = {}
        for turn in thread.turns:
            for block in thread.of_kind(turn.output, "tool_call"):
                if block.call_id:
                    self.calls.setdefault(block.call_id, []).append((turn, block))

    def launch(self, child: Thread) -> tuple[Turn, Block] | None:
        """Finds the call that launched a child. Of several with one id, takes the last before it began."""
        calls = self.calls.get(child.launched_by, [])
        began = child.turns[0].time if child.turns else None
        earlier = [call for call in calls if began and call[0].time and call[0].time <= began]
        return earlier[-1] if earlier else next(iter(calls), None)

    def answer(self, child: Thread, call: Block | None) -> Block | None:
        """Finds the block with a child's answer. A background child's comes after the call's result."""
        said = child.of_kind(child.turns[-1].output, "assistant") if child.turns else []
        last_words = said[-1].text.strip() if said else ""
        if not call and len(last_words) < OPENING_CHARACTERS:
            return None
        search, direct = Search(last_words[:OPENING_CHARACTERS]), self.results.get(call.id) if call else None
        if direct and (not last_words or search.within(direct.text) is not None):
            return direct
        later = (block for block in self.thread.blocks[call.id if call else 0 :] if block.kind in CARRIERS)
        return next((block for block in later if search.within(block.text) is not None), direct)


def _lane(child: ThreadResult, parent: _Parent) -> Lane:
    thread, totals = child.thread, child.totals
    turn, call = parent.launch(thread) or (None, None)
    answer = parent.answer(thread, call)
    sizes = [turn.assembly.tokens for turn in child.turns] or [0]
    return Lane(
        thread=thread.id,
        title=thread.title,
        parent=thread.parent,
        launched_turn=turn.number if turn else None,
        launch_block=call.id if call else None,
        returned_turn=parent.entered.get(answer.id) if answer else None,
        turns=totals.turns,
        prompt_tokens=totals.prompt_tokens,
        peak_prompt_tokens=totals.peak_prompt_tokens,
        cost_usd=totals.cost_usd,
        returned_tokens=answer.tokens if answer else 0,
        returned_block=answer.id if answer else None,
        gathered_tokens=max(sizes) - sizes[0],
    )
