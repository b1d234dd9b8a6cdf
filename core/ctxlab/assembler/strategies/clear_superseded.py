from ctxlab.assembler.clearing import clear_batch
from ctxlab.assembler.strategy import Names, Step, Strategy, Tokens, is_named
from ctxlab.assembler.window import Entry, Window
from ctxlab.tool_calls import Reading, reading_of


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
        stale: tuple[int, ...] = window.memo.get(self.rule, ())
        for entry in window.new_entries():
            if reading := self._reading(window, entry):
                earlier = window.memo.get((self.rule, reading.target), ())
                covered = tuple(block for block, part in earlier if reading.part in ("", part))
                remaining = tuple(it for it in earlier if it[0] not in covered)
                window.memo[self.rule, reading.target] = (*remaining, (entry.block.id, reading.part))
                stale += covered
        present = (window.by_id.get(block) for block in stale)
        results = [it for it in present if it and it.state in ("whole", "trimmed") and not it.block.pinned]
        cleared = clear_batch(window, results, self.rule, self.at_least)
        window.memo[self.rule] = () if cleared else tuple(result.block.id for result in results)

    def _reading(self, window: Window, result: Entry) -> Reading | None:
        block = result.block
        call = window.by_id.get(block.answers) if block.answers is not None else None
        if not call or block.kind != "tool_result" or block.is_error or block.replaces is not None:
            return None
        return reading_of(call.block, is_named(block.tool, self.tools))
