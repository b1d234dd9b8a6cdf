"""Sizes blocks before any bill shows them: from the model's known ratios, corrected by each bill."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ctxlab.assembler.window import HEAD_KINDS, Entry, make_entry
from ctxlab.model import Block, Thread, Turn, Usage
from ctxlab.providers import CLAUDE_NAME, traits
from ctxlab.runtime.prompt import shown_text
from ctxlab.tokens.calibration import SizeFeatures

HEADROOM = 1.05
"""Estimates are set this much too high, so that a window stays within its budget."""
PRIOR_TOKENS = 200
"""The known ratios count as much as a bill of this size."""
TOOL_PROMPT_TOKENS = 350
"""Claude adds a hidden prompt of 286 to 497 tokens, by model, to a request that declares tools."""


def estimates(blocks: Sequence[Block], model: str) -> list[float]:
    """Estimates each block's tokens from the model's known ratios alone."""
    measured = SizeFeatures.of(Thread("", tuple(blocks), (Turn(1, model=model),)))
    sizes: list[float] = (measured.features @ measured.prior).tolist()
    return sizes


class Sizer:
    """Sizes one conversation's blocks, and learns from its bills."""

    def __init__(self, model: str = "", has_tools: bool = False) -> None:
        self.model, self.has_tools = model, has_tools
        self.scale = 1.0
        """Billed tokens for each token of text that the known ratios predict."""
        self.is_billed = False
        self._predicted: dict[tuple[str, Entry], float] = {}
        """By model, for each text of the last billed window, so that a bill costs only what is new in it."""

    @property
    def hidden(self) -> int:
        """Tokens that the provider adds to each prompt."""
        return TOOL_PROMPT_TOKENS if self.has_tools and CLAUDE_NAME.search(self.model) else 0

    def sized(self, block: Block) -> Block:
        """Returns the block with its estimated tokens."""
        shown = replace(block, text=shown_text(make_entry(block)))
        scale = 1 if block.kind == "image" else self.scale * HEADROOM
        return replace(block, tokens=math.ceil(estimates([shown], self.model)[0] * scale))

    def sized_reply(self, blocks: Sequence[Block], usage: Usage | None) -> list[Block]:
        """Sizes a reply. Thinking gets the output tokens that the rest leaves, as its text may be hidden."""
        sized = [self.sized(block) for block in blocks]
        if not usage or not (thoughts := sum(block.kind == "thinking" for block in blocks)):
            return sized
        visible = sum(block.tokens for block in sized if block.kind != "thinking") / HEADROOM
        each = max(1, math.ceil((usage.reasoning or usage.output - visible) / thoughts))
        return [replace(block, tokens=each) if block.kind == "thinking" else block for block in sized]

    def learn(self, entries: Sequence[Entry], billed: int) -> list[Block]:
        """Corrects later sizes from a window's bill. Returns unlogged blocks for what the window lacked."""
        texts = [
            entry
            for entry in entries
            if entry.component != "unlogged" and entry.block.kind not in ("image", "thinking")
        ]
        predicted = self._predict(texts)
        for_text = billed - self.hidden - self._other_tokens(entries)
        self.scale = min(4.0, max(0.5, (for_text + PRIOR_TOKENS) / (predicted + PRIOR_TOKENS)))
        total = sum(entry.tokens for entry in entries)
        gap = max(0, billed - total)
        # Only the first bill can show that the head is larger than was thought, and the head never leaves.
        head = sum(entry.tokens for entry in entries if entry.block.kind in HEAD_KINDS)
        lasting = 0 if self.is_billed else gap * head // max(1, total)
        self.is_billed = True
        lacking = Block("residual", tokens=gap - lasting), Block("overhead", tokens=lasting)
        return [block for block in lacking if block.tokens]

    def _predict(self, entries: Sequence[Entry]) -> float:
        model, known = self.model, self._predicted
        new = [entry for entry in entries if (model, entry) not in known]
        sizes = estimates([replace(entry.block, text=shown_text(entry)) for entry in new], model)
        known.update(((model, entry), size) for entry, size in zip(new, sizes, strict=True))
        self._predicted = {(model, entry): known[model, entry] for entry in entries}
        return sum(self._predicted.values())

    def _other_tokens(self, entries: Sequence[Entry]) -> int:
        """Counts images and billed thinking. Older models bill only the thinking since the last request."""
        requests = [entry.position for entry in entries if entry.block.kind == "user"]
        since = () if traits(self.model).keeps_thinking else max(requests, default=())
        return sum(
            entry.tokens
            for entry in entries
            if entry.block.kind == "image" or (entry.block.kind == "thinking" and entry.position > since)
        )
