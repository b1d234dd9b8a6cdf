"""The head of a window: its system prompt and tools."""

from collections.abc import Iterable, Sequence

from ctxlab.model import Block


def has_head(blocks: Sequence[Block], ids: Iterable[int]) -> bool:
    """Whether the chosen blocks include a system prompt and tools, the parts that logs tend to omit."""
    return {"system", "tool_schema"} <= {blocks[block].kind for block in ids}
