from typing import Annotated

from pydantic import Field

from ctxlab.assembler.strategy import BytesPerToken, Names, Step, Strategy, Tokens, estimated_tokens, is_named
from ctxlab.assembler.trimming import MIN_TRIM_TOKENS, Side, can_trim, trim
from ctxlab.assembler.window import Window
from ctxlab.model import Block

Cap = Annotated[Tokens, Field(ge=MIN_TRIM_TOKENS)]


class CapToolOutput(Strategy):
    """Trims each tool result as it arrives, which leaves the prompt cache intact."""

    rule = "cap_tool_output"
    move = "Compress"
    title = "Cap tool output on entry"

    tokens: Cap = 4_000
    """The maximum size of one result."""
    keep: Side = "head"
    """Which end of a long result to keep."""
    per_tool: dict[str, Cap] = Field(default_factory=dict)
    """Caps that replace `tokens` for particular tools, by tool name."""
    tools: Names = ("*",)
    """The tools whose results are capped."""
    bytes_per_token: BytesPerToken | None = None
    """Estimates a result's tokens as UTF-8 bytes divided by this, as many agents do. Unset: real tokens."""
    allowance: Tokens = 0
    """Tokens added to every cap, for the heading and notice that an agent puts around a cut result."""

    def apply(self, window: Window, step: Step) -> None:
        for entry in window.new_entries():
            if entry.block.kind == "tool_result":
                tokens = self.tokens_kept(entry.block)
                if tokens < entry.tokens and can_trim(window, entry):
                    trim(window, entry, self.reason, tokens, self.keep)

    def tokens_kept(self, result: Block) -> int:
        """Returns the result's size after capping, in the model's tokens."""
        cap = self.per_tool.get(result.tool, self.tokens) + self.allowance
        counted = estimated_tokens(result, self.bytes_per_token)
        if counted <= cap or not is_named(result.tool, self.tools):
            return result.tokens
        return min(result.tokens, max(MIN_TRIM_TOKENS, round(result.tokens * cap / counted)))
