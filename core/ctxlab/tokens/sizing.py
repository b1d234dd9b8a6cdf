"""Gives every block a size, such that each turn's window adds up to its billed prompt exactly."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ctxlab.model import (
    Block,
    Cause,
    Kind,
    LoggedEdit,
    Position,
    Thread,
    Turn,
    Usage,
    position_before,
    renumbered,
)
from ctxlab.providers import traits
from ctxlab.tokens.head import has_head

MAX_GROWTH = 0.25
"""The share by which new blocks may grow to match the bill. Any more is booked as `unlogged`."""
MAX_GROWTH_IF_WHOLE = 1.0
"""`MAX_GROWTH` for logs that hold the whole prompt, where a gap is probably due to the tokenizer."""
MAX_SHRINKAGE = 0.5
"""The share by which new blocks may shrink. A larger gap means that something left the window."""
FRAMING_ERROR = 40
"""Tokens of framing by which any estimate may be off."""
TYPICAL_OVERHEAD = 20_000
"""The start-up overhead assumed for a log that begins midway and so cannot show it."""


def sized_thread(thread: Thread) -> Thread:
    """Returns the thread with every block sized. Existing sizes are kept as far as the bills allow."""
    if any(block.position for block in thread.blocks):
        thread = renumbered(thread)
    if len(thread.turns) > 1:  # a prompt of no tokens would take all history out of the later windows
        turns = (
            turn if not turn.usage or turn.usage.prompt else replace(turn, usage=None)
            for turn in thread.turns
        )
        thread = replace(thread, turns=tuple(turns))
    if thread.sized:
        estimates, is_whole = [block.tokens for block in thread.blocks], False
    else:
        from ctxlab.tokens.calibration import SizeFeatures, estimate_sizes  # loads NumPy and the tokenizer

        measured = SizeFeatures.of(thread)
        estimates = estimate_sizes(measured, thread.turns).round().astype(int).tolist()
        is_whole = measured.is_whole
    blocks = tuple(replace(block, tokens=estimates[block.id]) for block in thread.blocks)
    thread = replace(thread, blocks=blocks)
    if thread.total_usage and not any(turn.usage for turn in thread.turns):
        thread = _with_shared_usage(thread, thread.total_usage)
    return _BillMatcher(thread, is_whole).balanced()


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Splits `total` into whole numbers in proportion to the weights."""
    weights = weights if any(weights) else [1] * len(weights)
    whole, running, given, shares = sum(weights), 0.0, 0, []
    for weight in weights:
        running += weight
        shares.append(round(total * running / whole) - given)
        given += shares[-1]
    return shares


def _with_shared_usage(thread: Thread, total: Usage) -> Thread:
    sizes = thread.prompt_sizes()
    prompts = (apportion(part, sizes) for part in (total.input, total.cache_write, total.cache_read))
    outputs = apportion(total.output, [thread.tokens(turn.output) for turn in thread.turns])
    usages = map(Usage, *prompts, outputs)
    return replace(thread, turns=tuple(replace(turn, usage=next(usages)) for turn in thread.turns))


class _BillMatcher:
    """Adjusts sizes turn by turn to match each bill. A block's size is final once a window has held it."""

    def __init__(self, thread: Thread, is_whole: bool) -> None:
        self.thread, self.is_whole = thread, is_whole
        self.blocks = list(thread.blocks)
        self.turns: list[Turn] = []
        self.settled: set[int] = set()
        self.residuals: dict[int, list[int]] = {}
        """Ids of residuals, by the id of the block that they leave the window with."""
        self.window: set[int] = set()
        self.size = 0
        self.sizes = [0]
        """The tokens in each finished turn's window, by turn number."""

    def balanced(self) -> Thread:
        for turn in self.thread.turns:
            if turn.parent != turn.number - 1:
                self._rewind(turn.parent)
            turn = self._apply(turn)
            if turn.usage and turn.usage.prompt != self.size:
                turn = self._balance(turn, turn.usage.prompt)
            self.settled.update(turn.entered)
            self.turns.append(turn)
            self.sizes.append(self.size)
        return renumbered(
            replace(self.thread, blocks=tuple(self.blocks), turns=tuple(self.turns), sized=True)
        )

    def _rewind(self, number: int) -> None:
        """Restores an earlier turn's window through the common ancestor, visiting only the turns between."""
        here, there, way_down = len(self.turns), number, []
        while here != there:
            if here > there:
                turn = self.turns[here - 1]
                self.window.update(turn.left)
                self.window.difference_update(turn.entered)
                here = turn.parent
            else:
                way_down.append(self.turns[there - 1])
                there = way_down[-1].parent
        for turn in reversed(way_down):
            self.window.update(turn.entered)
            self.window.difference_update(turn.left)
        self.size = self.sizes[number]

    def _tokens(self, blocks: Sequence[int]) -> int:
        return sum([self.blocks[block].tokens for block in blocks])

    def _position(self, block: int) -> Position:
        return self.blocks[block].sort_key

    def _apply(self, turn: Turn) -> Turn:
        if turn.parent and not self.thread.sized and has_head(self.blocks, turn.entered):
            turn = self._without_overhead(turn)
        self.window.update(turn.entered)
        self.size += self._tokens(turn.entered)
        return replace(turn, edits=tuple(map(self._remove, turn.edits))) if turn.edits else turn

    def _without_overhead(self, turn: Turn) -> Turn:
        """Removes the overhead once a log starts to show the system prompt and tools that it stood for."""
        overhead = tuple(block for block in self.window if self.blocks[block].kind == "overhead")
        if not overhead or has_head(self.blocks, self.window):
            return turn
        return replace(turn, edits=(LoggedEdit("refresh", overhead), *turn.edits))

    def _remove(self, edit: LoggedEdit) -> LoggedEdit:
        """Applies a logged removal, skipping the blocks that an inferred shrink has already removed."""
        named = [*edit.removed, *(gap for block in edit.removed for gap in self.residuals.get(block, ()))]
        if edit.cause == "compaction" and not self.thread.sized:
            named += [block for block in self.window if self.blocks[block].kind in ("earlier", "residual")]
        removed = tuple(block for block in dict.fromkeys(named) if block in self.window)
        self.window.difference_update(removed)
        self.size -= self._tokens(removed)
        return replace(edit, removed=removed)

    def _balance(self, turn: Turn, billed: int) -> Turn:
        if self.is_whole and self._unexplained(turn, billed) > 0:
            turn = self._with_system_resized(turn, billed)
        for cause, blocks in self._inferred_departures(turn, billed):
            turn = replace(turn, edits=(*turn.edits, self._remove(LoggedEdit(cause, tuple(blocks)))))
        new = self._new(turn)
        estimate, gap = self._tokens(new), billed - self.size
        is_first = not turn.parent
        if gap > FRAMING_ERROR and self._stops_logging_tools(turn):
            self.size = billed
            return replace(turn, added=(*turn.added, self._unlogged("overhead", gap, None)))
        growth = MAX_GROWTH_IF_WHOLE if self.is_whole else 0 if is_first else MAX_GROWTH
        if new and gap <= growth * estimate + FRAMING_ERROR:
            resized = self._least_certain(turn, new, gap)
            shares = apportion(self._tokens(resized) + gap, [self.blocks[block].tokens for block in resized])
            for block, share in zip(resized, shares, strict=True):
                self.blocks[block] = replace(self.blocks[block], tokens=share)
        elif gap:
            turn = self._start_up(turn, gap) if is_first else self._with_residual(turn, gap, new)
        self.size = billed
        return turn

    def _stops_logging_tools(self, turn: Turn) -> bool:
        """Whether a model switch turned logged tools into overhead. Codex logs only some models' tools."""
        return (
            bool(turn.parent)
            and turn.model != self.thread.turn(turn.parent).model
            and any(self.blocks[block].kind == "tool_schema" for block in turn.left)
            and not has_head(self.blocks, self.window)
        )

    def _new(self, turn: Turn) -> list[int]:
        return [block for block in turn.entered if block in self.window and block not in self.settled]

    def _least_certain(self, turn: Turn, new: list[int], gap: int) -> list[int]:
        """Returns the new blocks to resize. A reply of billed size is left alone if the others suffice."""
        parent = self.thread.turn(turn.parent) if turn.parent and not self.thread.sized else Turn(0)
        reply = set(parent.output)
        if not parent.usage or abs(self._tokens(parent.output) - parent.usage.output) > len(reply):
            return new
        others = [block for block in new if block not in reply]
        tokens = self._tokens(others)
        fits = len(others) <= tokens + gap and abs(gap) <= MAX_GROWTH * tokens + FRAMING_ERROR
        return others if others and fits else new

    def _unexplained(self, turn: Turn, billed: int) -> int:
        """Returns how far the window exceeds the bill even with its new blocks at their smallest."""
        estimate = self._tokens(self._new(turn))
        return self.size - billed - min(estimate, round(MAX_SHRINKAGE * estimate) + FRAMING_ERROR)

    def _with_system_resized(self, turn: Turn, billed: int) -> Turn:
        """Resizes the system prompt when tools leave, as the first bill may have been wrongly split."""
        left = [self.blocks[block] for block in turn.left]
        tools = sum(block.tokens for block in left if block.kind == "tool_schema")
        system = [
            self.blocks[block] for block in self.window & self.settled if self.blocks[block].kind == "system"
        ]
        old = max(system, key=lambda block: block.tokens, default=None)
        if not old or self.size - billed > MAX_GROWTH * min(tools, old.tokens):
            return turn
        new = replace(old, id=len(self.blocks), position=(old.sort_key[0], len(self.blocks)))
        self.blocks.append(new)
        self.window ^= {old.id, new.id}
        return replace(
            turn, added=(*turn.added, new.id), edits=(*turn.edits, LoggedEdit("refresh", (old.id,)))
        )

    def _inferred_departures(self, turn: Turn, billed: int) -> Iterator[tuple[Cause, list[int]]]:
        """Yields the blocks that a fall in the bill suggests have left. Apply each before taking the next."""
        if not turn.parent or self.size <= billed:
            return
        spoke = any(self.blocks[block].kind == "user" for block in turn.added)
        is_routine = not traits(turn.model).keeps_thinking
        if self.size > billed + FRAMING_ERROR and (
            self._unexplained(turn, billed) > 0 or (spoke and is_routine)
        ):
            thinking = [block for block in self.window if self.blocks[block].kind == "thinking"]
            if thinking and self._tokens(thinking) < 2 * (self.size - billed):
                yield "thinking" if is_routine else "shrink", thinking
        if self._unexplained(turn, billed) > 0:
            yield "shrink", self._likeliest_to_have_left(turn, billed)

    def _likeliest_to_have_left(self, turn: Turn, billed: int) -> list[int]:
        """Chooses the blocks that left: unlogged ones if they explain the fall, else the oldest history."""
        new = set(self._new(turn))
        old = [self.blocks[block] for block in sorted(self.window - new, key=self._position)]
        excess = self.size - billed
        unlogged = [
            block for block in reversed(old) if block.component == "unlogged" or block.kind == "thinking"
        ]
        overhead = sum(block.tokens for block in unlogged if block.kind == "overhead")
        # Start-up overhead wobbles by a reminder or two. It does not vanish.
        explains = sum(block.tokens for block in unlogged) - overhead * (1 - MAX_GROWTH) >= excess
        ranks: dict[Kind, int] = {"earlier": 0, "tool_result": 1, "user": 3, "system": 5, "tool_schema": 5}
        by_age = sorted(old, key=lambda block: 4 if block.kind == "overhead" else ranks.get(block.kind, 2))
        chosen = []
        for block in unlogged if explains else by_age:
            if excess <= 0:
                break
            chosen.append(block.id)
            excess -= block.tokens
        return chosen

    def _start_up(self, turn: Turn, gap: int) -> Turn:
        overhead = min(gap, TYPICAL_OVERHEAD) if self.thread.starts_midway else gap
        parts: list[tuple[Kind, int]] = [("overhead", overhead), ("earlier", gap - overhead)]
        if self.thread.starts_midway and any(self.blocks[block].kind == "system" for block in self.window):
            parts = [("earlier", gap)]
        blocks = tuple(self._unlogged(kind, tokens, None) for kind, tokens in parts if tokens)
        return replace(turn, added=turn.added + blocks)

    def _with_residual(self, turn: Turn, gap: int, new: Sequence[int]) -> Turn:
        """Adds a residual for the gap. After an edit it belongs to that edit, as re-injected content does."""
        edit = turn.edits[-1] if turn.edits else None
        if edit and any(self.blocks[block].kind == "overhead" for block in edit.removed):
            block = self._unlogged("overhead", gap, None)
        else:
            block = self._unlogged("residual", gap, max(new or self.window, key=self._position, default=None))
        if edit and edit.cause not in ("refresh", "thinking"):
            return replace(turn, edits=(*turn.edits[:-1], replace(edit, added=(*edit.added, block))))
        return replace(turn, added=(*turn.added, block))

    def _unlogged(self, kind: Kind, tokens: int, after: int | None) -> int:
        """Adds an unlogged block after the given one, or at the start of the window, and returns its id."""
        block = len(self.blocks)
        message = 0
        position: Position = (-1, block)
        if after is not None:
            message, position = self.blocks[after].message, (self._position(after)[0], block)
            self.residuals.setdefault(after, []).append(block)
        elif kind != "overhead":
            head = "system", "tools", "unlogged"
            history = (other for other in self.window if self.blocks[other].component not in head)
            position = position_before((min(history, default=0),))
        self.blocks.append(Block(kind, id=block, tokens=tokens, message=message, position=position))
        self.window.add(block)
        return block
