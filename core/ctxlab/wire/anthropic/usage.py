"""Anthropic's usage figures, with the passes and server tools that one response was billed for."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxlab.model import Block, Count, SideCall, Usage
from ctxlab.wire.openai.usage import tier_of
from ctxlab.wire.parsing import field
from ctxlab.wire.types import Billing

# By an iteration's type. A type that is not listed is "other".
PURPOSES: dict[str, Literal["pass", "advisor", "compaction"]] = {
    "message": "pass",
    "fallback_message": "pass",
    "advisor_message": "advisor",
    "compaction": "compaction",
}


class CacheCreation(Struct):
    ephemeral_1h_input_tokens: Count | None = 0


class OutputDetails(Struct):
    thinking_tokens: Count | None = 0


class TokenCounts(Struct):
    input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_creation: CacheCreation | None = None
    output_tokens_details: OutputDetails | None = None

    def normalised(self) -> Usage:
        written = self.cache_creation_input_tokens or 0
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        thinking = self.output_tokens_details.thinking_tokens if self.output_tokens_details else 0
        return Usage(
            input=self.input_tokens or 0,
            cache_write=written,
            cache_read=self.cache_read_input_tokens or 0,
            output=self.output_tokens or 0,
            cache_write_1h=min(written, for_an_hour or 0),
            reasoning=thinking or 0,
        )


class Iteration(TokenCounts):
    type: str = ""
    model: str | None = None


class AnthropicUsage(TokenCounts):
    """A response's usage. Its own counts are the sum of the answering model's passes, so not a window."""

    iterations: list[Iteration] | None = None
    speed: str | None = None
    service_tier: str | None = None
    server_tool_use: dict[str, Any] | None = None

    def billing(self, model: str) -> Billing:
        """Returns the bill of a response: its last pass as the usage, and the others as side calls."""
        total = self.normalised()
        calls = [
            SideCall(PURPOSES.get(step.type, "other"), step.model or model, step.normalised())
            for step in self.iterations or ()
        ]
        passes = [at for at, call in enumerate(calls) if call.purpose == "pass" and call.usage.prompt]
        if passes:
            last = calls.pop(passes[-1])
            if len(passes) > 1 or not total.prompt:
                model, total = last.model, _with_details(last.usage, total)
        # A model that declines before it writes anything hands over to the fallback free of charge.
        billed = (
            replace(call, usage=_with_details(call.usage, self.normalised(), thinking=False))
            if call.purpose == "pass"
            else call
            for call in calls
            if call.usage.output or (call.usage.prompt and (call.purpose != "pass" or call.model == model))
        )
        tier = next((name for name in (self.speed, self.service_tier) if name and name != "standard"), "")
        return Billing(model, total, tuple(billed), tier, self._server_tools())

    def _server_tools(self) -> tuple[tuple[str, int], ...]:
        return tuple(
            (name.removesuffix("_requests"), uses)
            for name, uses in sorted((self.server_tool_use or {}).items())
            if isinstance(uses, int) and 0 < uses < 10**12
        )


def _with_details(part: Usage, total: Usage, thinking: bool = True) -> Usage:
    """Adds what only the total may say: that every cache write was for an hour, and how much was thinking."""
    if total.cache_write and total.cache_write_1h == total.cache_write:
        part = replace(part, cache_write_1h=part.cache_write)
    return replace(part, reasoning=min(part.output, total.reasoning)) if thinking else part


def stated_tier(usage: Any) -> str:
    """Returns the speed or else the service tier that a raw usage names. Empty for the standard one."""
    return tier_of(field(usage, "speed")) or tier_of(field(usage, "service_tier"))


def long_lived_writes(usage: Any) -> int:
    """Returns the tokens that a raw usage says were cached for an hour."""
    tokens = field(usage, "cache_creation", "ephemeral_1h_input_tokens")
    return max(0, tokens) if isinstance(tokens, int) else 0


def cache_miss_reason(diagnostics: Any) -> str:
    """Returns the type of reason in a response's `diagnostics`, or "" if it has none."""
    reason = field(diagnostics, "cache_miss_reason", "type")
    return reason if isinstance(reason, str) else ""


def split_at_last_pass(output: Sequence[Block], billing: Billing) -> tuple[list[Block], list[Block]]:
    """Splits a reply into the blocks that its last pass read (server tools' work) and wrote."""
    results = [at for at, block in enumerate(output, 1) if block.kind == "tool_result"]
    cut = results[-1] if results and any(call.purpose == "pass" for call in billing.side_calls) else 0
    return list(output[:cut]), list(output[cut:])
