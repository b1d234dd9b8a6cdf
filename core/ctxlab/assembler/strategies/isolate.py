from dataclasses import dataclass
from itertools import chain
from typing import Self

from pydantic import model_validator

from ctxlab.assembler.history import conversation, may_leave
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens
from ctxlab.assembler.summaries import fold
from ctxlab.assembler.window import POSITION, Subtask, Window

BRIEF_TOKENS = 150


@dataclass
class IsolateState:
    latest: Subtask | None = None
    launched_on: int = 0


class Isolate(Strategy):
    """Delegates turns to a sub-agent that returns only a conclusion, or inlines logged sub-agents."""

    rule = "isolate"
    move = "Isolate"
    title = "Sub-agents"

    tools: Names = ()
    """Delegates consecutive turns that call only these tools."""
    min_run: Number = 3
    """The minimum number of consecutive turns to delegate."""
    spans: tuple[tuple[Number, Number], ...] = ()
    """First and last turns of the main thread to delegate, such as [[10, 25]]."""
    conclusion_tokens: Tokens = 400
    """The size of the sub-agent's conclusion, in tokens."""
    inline: Names = ()
    """Ids of logged sub-agents to run in their parent's window instead. `*` means all."""

    @model_validator(mode="after")
    def _spans_run_forwards(self) -> Self:
        if wrong := [list(span) for span in self.spans if not 1 <= span[0] <= span[1]]:
            raise ValueError(f"spans must be [first, last] with 1 <= first <= last, not {wrong[0]}")
        return self

    def is_due(self, window: Window, step: Step) -> bool:
        return step.delegated != (window.parent is not None)

    def apply(self, window: Window, step: Step) -> None:
        if step.delegated:
            self._launch(window, step)
        else:
            self._conclude(window, step)

    def _launch(self, window: Window, step: Step) -> None:
        """Starts a sub-agent, which sees only the head, notes, pinned blocks and the current request."""
        step.ask("launch", window, (), BRIEF_TOKENS)
        window.update_journal()
        # Only what the last child kept, and what has changed since, can be such a block.
        last = (state := window.state(IsolateState)).latest
        changed = (edit.after for edit in window.journal[last.journal_length if last else 0 :] if edit.after)
        present = (window.by_id.get(entry.block.id) for entry in (*(last.kept if last else ()), *changed))
        candidates = dict.fromkeys(chain.from_iterable(map(window.partners, filter(None, present))))
        kept = sorted((entry for entry in candidates if not may_leave(window, entry)), key=POSITION)
        state.latest, state.launched_on = window.begin_subtask(kept, self.reason), window.turn

    def _conclude(self, window: Window, step: Step) -> None:
        """Replaces the sub-agent's turns by its conclusion, and restores the parent's history."""
        state = window.state(IsolateState)
        assert state.latest
        delegated = [
            entry
            for entry in conversation(window)
            if entry.turn > state.launched_on and (window.host(entry) or entry).block.kind != "user"
        ]
        if delegated:
            fold(window, step, delegated, self.reason, self.conclusion_tokens, "conclusion")
        window.end_subtask(state.latest, self.reason)
        for entry in window.set_aside_by(self.reason):
            window.bring_back(entry)
