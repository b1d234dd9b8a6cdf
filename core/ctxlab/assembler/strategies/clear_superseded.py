from dataclasses import dataclass, field

from ctxlab.assembler.clearing import clear_batch
from ctxlab.assembler.pointers import cached_reading
from ctxlab.assembler.strategy import Names, Step, Strategy, Tokens, is_named
from ctxlab.assembler.window import Entry, Window
from ctxlab.tool_calls import Reading


@dataclass
class ReadsState:
    latest: dict[str, dict[str, int]] = field(default_factory=dict)
    """The id of the latest result, by the target and the part that was read."""
    superseded: list[int] = field(default_factory=list)


class ClearSuperseded(Strategy):
    """Clears the result of a read once the same thing has been read again."""

    rule = "clear_superseded"
    move = "Compress"
    title = "Clear superseded reads"

    at_least: Tokens = 0
    """Clears only when that frees at least this many tokens."""
    tools: Names = ()
    """More tools to treat as read-only. Common read tools and shell commands are already known."""

    def is_due(self, window: Window, step: Step) -> bool:
        return any(entry.block.kind == "tool_result" for entry in window.new_entries())

    def apply(self, window: Window, step: Step) -> None:
        state = window.state(ReadsState)
        for entry in window.new_entries():
            if reading := self._reading(window, entry):
                earlier = state.latest.get(reading.target, {})
                state.superseded += (block for part, block in earlier.items() if reading.part in ("", part))
                remaining = {part: block for part, block in earlier.items() if reading.part not in ("", part)}
                state.latest[reading.target] = remaining | {reading.part: entry.block.id}
        present = map(window.by_id.get, state.superseded)
        unpinned = (entry for entry in present if entry and not entry.block.pinned)
        results = [entry for entry in unpinned if entry.state in ("whole", "trimmed")]
        cleared = clear_batch(window, results, self.reason, self.at_least)
        state.superseded = [] if cleared else [result.block.id for result in results]

    def _reading(self, window: Window, result: Entry) -> Reading | None:
        block, call = result.block, window.call_of(result)
        if not call or block.kind != "tool_result" or block.is_error or block.replaces is not None:
            return None
        return cached_reading(call.block, is_named(block.tool, self.tools))
