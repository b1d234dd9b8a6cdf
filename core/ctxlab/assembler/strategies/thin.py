from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from ctxlab.assembler.clearing import clear
from ctxlab.assembler.lines import BlockLines, excerpt, lines_of
from ctxlab.assembler.reuse import FEATURES, FITTED, BlockFeatures, Rate, block_features
from ctxlab.assembler.strategy import Names, Number, Step, Strategy, Tokens, is_named
from ctxlab.assembler.window import POSITION, Entry, Window
from ctxlab.model import Block, Position

MIN_TOKENS = 60
"""The smallest block worth thinning."""
MIN_GAP_PIECES = 8
"""The shortest gap worth leaving, in pieces. The mark for a shorter one would cost what it saves."""
MAX_KEPT = 0.85
"""The largest share of a block that an excerpt may keep. Above it, the block is left whole."""
# Only the timing rests on these: the share of a block that its first thinning typically frees, and the share
# of the rest that follows over so many turns.
FIRST_YIELD, LATER_YIELD, AGEING_TURNS = 0.6, 0.4, 50
EDGE_KINDS = ("tool_result", "user", "assistant")
"""The kinds at which the settled part may end."""
_is_named = lru_cache(1024)(is_named)
Weight = Annotated[float, Field(ge=-20, le=20, strict=True)]


class ExcerptSource(NamedTuple):
    """The block that an excerpt was made from, and the indices of the lines that it still has."""

    block: Block
    kept: Sequence[int]


class Shown(NamedTuple):
    """The lines and names that the window is certain to keep."""

    contents: set[str]
    names: set[str]

    def add(self, lines: BlockLines) -> None:
        self.contents.update(lines.contents)
        self.names.update(lines.names)


@dataclass
class ThinState:
    """What has built up since the last batch. The part of the window that it thinned is called settled."""

    pending_tokens: tuple[float, ...] = ()
    """For each recent turn, the tokens that can go once it is old enough."""
    old_tokens: float = 0
    """Tokens that can go from after the settled part."""
    carried_tokens: float = 0
    """`old_tokens`, summed over the turns."""
    settled_until: Position = ()
    settled_tokens: int = 0
    ageing_tokens: int = 0
    """The settled tokens that a full batch would judge again."""
    aged_turns: int = 0
    aged_carried_tokens: float = 0
    """Like `carried_tokens`, but for the settled part, since the last full batch."""
    sources: dict[int, ExcerptSource] = field(default_factory=dict)
    """By the identity of the excerpt."""


class Thin(Strategy):
    """Cuts old tool calls and results down to the lines likely to be used again, in batches, when it pays."""

    rule = "thin"
    move = "Compress"
    title = "Keep the lines that matter"

    min_uses: Annotated[float, Field(ge=0, le=10**6, strict=True)] = 2.0
    """Keeps a line if it is expected to be used this often, per 1,000 tokens, in the next 40 turns."""
    patience: Number = 20
    """Thins once the old tokens, summed over turns, are this many times those it would cache again.
    It rises with what a rewrite costs in reads: at a long cache lifetime, and where reads are cheap."""
    keep_recent: Annotated[Number, Field(ge=1, le=10_000)] = 3
    """How many of the newest turns to leave whole. Older thinking is dropped."""
    edit_weight: Annotated[float, Field(ge=0, le=1000, strict=True)] = 12.0
    """How many uses of a name one edit is worth, when the edit has to quote the line."""
    request_percent: Annotated[Number, Field(le=100)] = 50
    """The percentage of `patience` that suffices at a user message, where the cache often breaks anyway."""
    at_least: Tokens = 2_000
    """Thins only when that is expected to free at least this many tokens."""
    inputs: bool = True
    """Thins the arguments of old calls too, such as a file's text. JSON stays valid."""
    settle: bool = True
    """Puts a cache breakpoint after what is thinned, so that most batches rewrite only what follows it."""
    exempt: Names = ()
    """Tools whose calls and results are never thinned, such as those that return instructions."""
    notices: Names = ()
    """Sources of injected text that only reports state. Such text is thinned like a tool result."""
    quoted: dict[str, Weight] = Field(default_factory=lambda: dict(FITTED["quoted"]))
    """The weights that predict edits which quote a line."""
    named: dict[str, Weight] = Field(default_factory=lambda: dict(FITTED["named"]))
    """The weights that predict uses of a name which no other line shows."""

    @field_validator("quoted", "named")
    @classmethod
    def _completed(cls, weights: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if unknown := sorted(weights.keys() - set(FEATURES)):
            raise ValueError(f"{unknown[0]} is not a feature. Valid: {', '.join(FEATURES)}")
        return FITTED[str(info.field_name)] | weights

    def apply(self, window: Window, step: Step) -> None:
        state = window.state(ThinState)
        self._advance(state, window)
        window.settled = window.settled[-1:]
        if state.old_tokens >= max(1, self.at_least):
            patience = self.patience * step.rewrite_factor
            if window.has_new_request():
                patience *= self.request_percent / 100
            intact = 0 if step.cache_is_cold else window.total - _tokens_after_edits(window)
            kept, carried = intact - state.old_tokens, state.carried_tokens
            if carried + state.aged_carried_tokens >= patience * (kept - window.head_tokens()):
                # A full batch, which judges the settled part again.
                state.settled_until = ()
                state.settled_tokens = state.ageing_tokens = state.aged_turns = state.aged_carried_tokens = 0
                self._batch(window, state)
            elif window.settled and carried >= patience * (kept - state.settled_tokens):
                self._batch(window, state)

    def can_thin(self, entry: Entry) -> bool:
        block = entry.block
        if entry.tokens < MIN_TOKENS or block.pinned or entry.state not in ("whole", "trimmed"):
            return False
        if block.kind == "injected":
            return _is_named(block.source, self.notices)
        is_traffic = block.kind == "tool_result" or (block.kind == "tool_call" and self.inputs)
        return is_traffic and not self._is_exempt(block)

    def _is_exempt(self, block: Block) -> bool:
        return _is_named(block.tool, self.exempt)

    def _goes_whole(self, entry: Entry) -> bool:
        """Whether the entry is dropped when it is old, since it cannot be cut: thinking, or a screenshot."""
        block = entry.block
        is_screenshot = block.kind == "image" and block.answers is not None and not self._is_exempt(block)
        return (block.kind == "thinking" or is_screenshot) and not block.pinned

    def _advance(self, state: ThinState, window: Window) -> None:
        """Moves the estimates on by one turn, less whatever other edits have removed."""
        arriving, old, carried, settled = 0.0, state.old_tokens, state.carried_tokens, state.settled_tokens
        for entry in window.new_entries():
            arriving += entry.tokens * (FIRST_YIELD if self.can_thin(entry) else self._goes_whole(entry))
        for edit in window.changes:
            if (before := edit.before) and before.position <= state.settled_until:
                settled -= edit.tokens_removed
            elif before and old and window.turn - before.turn > self.keep_recent:
                left = max(0, old - max(0, edit.tokens_removed))
                old, carried = left, carried * left / old
        pending = (*state.pending_tokens, arriving)
        state.pending_tokens = pending[-self.keep_recent :]
        state.old_tokens = old + sum(pending[: -self.keep_recent])
        state.carried_tokens = carried + state.old_tokens
        share = min(1, settled / state.settled_tokens) if state.settled_tokens > 0 else 0
        aged = LATER_YIELD * state.ageing_tokens * min(1, state.aged_turns / AGEING_TURNS)
        state.settled_tokens, state.ageing_tokens = settled, round(state.ageing_tokens * share)
        state.aged_carried_tokens = (state.aged_carried_tokens + aged) * share
        state.aged_turns += 1

    def _batch(self, window: Window, state: ThinState) -> None:
        """Thins what follows the settled part, and settles all but the newest turns."""
        start = bisect_right(window.entries, state.settled_until, key=POSITION)
        last_old = window.turn - self.keep_recent
        for entry in window.entries[start:]:
            is_spent = entry.turn <= last_old and self._goes_whole(entry)
            if is_spent and entry.block.id in window.by_id and not window.is_protected(entry):
                window.drop_alone(entry, self.reason)
        start = bisect_right(window.entries, state.settled_until, key=POSITION)
        self._thin_all(window, window.entries[start:], state)
        state.old_tokens = state.carried_tokens = 0
        old = [entry for entry in window.entries[start:] if entry.turn <= last_old]
        if not (edge := next((entry for entry in reversed(old) if entry.block.kind in EDGE_KINDS), None)):
            return
        if self.settle:
            window.settled = (*(window.settled if start else ()), edge.block.id)
        unsettled = window.entries[bisect_right(window.entries, edge.position, key=POSITION) :]
        state.settled_until = edge.position
        state.settled_tokens = window.total - sum(entry.tokens for entry in unsettled)
        state.ageing_tokens += sum(entry.tokens for entry in old if self.can_thin(entry))

    def _thin_all(self, window: Window, entries: Sequence[Entry], state: ThinState) -> None:
        """Thins the old entries, newest first, so that the later copy of a repeated line or name is kept."""
        known = state.sources
        state.sources = known if state.settled_until else {}
        shown = Shown(set(), set())
        old = []
        for entry in entries:
            is_old = window.turn - entry.turn >= self.keep_recent
            if is_old and self.can_thin(entry) and not window.is_protected(entry):
                old.append(entry)
            elif entry.block.kind != "thinking":
                shown.add(lines_of(entry.block))
        rates = Rate(self.quoted), Rate(self.named)
        for entry in reversed(old):
            source = known.get(entry.identity) or ExcerptSource(
                entry.block, range(len(lines_of(entry.block).all))
            )
            call = window.call_of(entry)
            features = block_features(source.block, call.block if call else None, window.turn - entry.turn)
            kept = self._chosen(source, features, rates, shown)
            if not kept and entry.block.kind == "tool_result":
                clear(window, entry, self.reason)
                continue
            if len(kept) < len(source.kept):
                text, tokens = excerpt(source.block, kept)
                if tokens <= MAX_KEPT * entry.tokens:
                    window.rewrite(entry, self.reason, text, tokens, "trimmed", "trimmed")
                    source = ExcerptSource(source.block, kept)
            state.sources[window.by_id[entry.block.id].identity] = source

    def _chosen(
        self, source: ExcerptSource, features: BlockFeatures, rates: tuple[Rate, Rate], shown: Shown
    ) -> list[int]:
        """Returns the indices of the lines to keep, and adds those lines to `shown`."""
        lines = lines_of(source.block)
        every_line, fixed, replaced = lines.all, lines.fixed, lines.replaced
        quoted, named = rates
        per_quote, per_name = self.edit_weight * quoted.of_block(features), named.of_block(features)
        quote_factors, name_factors = quoted.by_traits, named.by_traits
        bar = self.min_uses / 1000
        contents, names = shown
        kept: list[int] = []
        gap: list[int] = []
        gap_size, following = 0, 0
        for index in source.kept:
            line = every_line[index]
            if index != following or index in replaced:
                gap_size = MIN_GAP_PIECES
            following = index + 1
            if index not in fixed:
                lacking = bar * line.pieces - per_quote * quote_factors[line.traits]
                name_uses = per_name * name_factors[line.traits]
                if (
                    name_uses * line.name_count < lacking  # settles most lines without a look in any set
                    or line.content in contents
                    or index in replaced
                    or (lacking > 0 and name_uses * len(line.names - names) < lacking)
                ):
                    gap.append(index)
                    gap_size += line.pieces
                    continue
            if gap:
                kept += gap if gap_size < MIN_GAP_PIECES else ()
                gap = []
            gap_size = 0
            kept.append(index)
            contents.add(line.content)
            names |= line.names
        return kept


def _tokens_after_edits(window: Window) -> int:
    """Returns the tokens after this turn's first edit, which have to be cached again in any case."""
    edited = [edit.before.position for edit in window.changes if edit.before]
    start = bisect_left(window.entries, min(edited), key=POSITION) if edited else len(window.entries)
    return sum(entry.tokens for entry in window.entries[start:])
