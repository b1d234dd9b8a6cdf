"""The shapes of Copilot CLI's events, and what they say was used and charged."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ctxlab.formats.charges import known_cost
from ctxlab.model import Count, StatedTotal, Usage
from ctxlab.providers import HOUR
from ctxlab.wire.openai.usage import inclusive_usage

NANO_CREDITS_PER_DOLLAR = 1e11
"""Charges are in billionths of an AI credit, and a credit is a cent."""
RATED = ("input", "cache_write", "cache_read", "output")

READ_TYPES = frozenset(
    {
        *("session.start", "session.resume", "session.model_change", "session.context_cleared"),
        *("session.compaction_start", "session.compaction_complete", "session.truncation"),
        *("session.usage_record", "session.usage_checkpoint", "session.shutdown"),
        *("system.message", "system.notification", "user.message", "assistant.message"),
        *("tool.user_requested", "tool.execution_complete", "skill.context_delivered", "subagent.started"),
    }
)
# The other events of these families are for the interface, or repeat what the ones above say.
FAMILIES = frozenset(
    {
        *("session", "system", "user", "assistant", "tool", "skill", "subagent", "model", "hook", "abort"),
        *("permission", "mcp", "tool_search", "external_tool", "human_response"),
    }
)


class TokenDetail(Struct, rename="camel"):
    token_type: str = ""
    token_count: Count = 0
    batch_size: Count = 0
    cost_per_batch: float = 0


class CopilotCharge(Struct, rename="camel"):
    token_details: list[TokenDetail] = []


class CallUsage(Struct, rename="camel"):
    """Of one call, or the sum of several. The input includes the cached tokens."""

    model: str | None = None
    api_call_id: str | None = None
    interaction_type: str | None = None
    input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_read_tokens: Count | None = 0
    cache_write_tokens: Count | None = 0
    reasoning_tokens: Count | None = 0
    cache_ttl_seconds: float | None = 0
    max_prompt_tokens: Count | None = None
    copilot_usage: CopilotCharge | None = None

    @property
    def details(self) -> list[TokenDetail]:
        return self.copilot_usage.token_details if self.copilot_usage else []

    def normalised(self) -> Usage | None:
        # A compaction can state no cache write, and yet be charged for one.
        charged = sum(detail.token_count for detail in self.details if detail.token_type == "cache_write")
        written = self.cache_write_tokens or charged
        usage = inclusive_usage(
            self.input_tokens or 0,
            self.cache_read_tokens or 0,
            written,
            self.output_tokens or 0,
            self.reasoning_tokens or 0,
        )
        is_long_lived = (self.cache_ttl_seconds or 0) >= HOUR
        return replace(usage, cache_write_1h=written if is_long_lived else 0) if usage.prompt else None

    def rates(self) -> dict[str, float]:
        rates = {
            detail.token_type: known_cost(
                detail.cost_per_batch * 1e6 / NANO_CREDITS_PER_DOLLAR / detail.batch_size
            )
            for detail in self.details
            if detail.token_type in RATED and detail.batch_size
        }
        return {name: rate for name, rate in rates.items() if rate}


class ModelMetrics(Struct, rename="camel"):
    usage: CallUsage = field(default_factory=CallUsage)
    total_nano_aiu: float | None = 0


class ToolRequest(Struct, rename="camel"):
    tool_call_id: str = ""
    name: str = ""
    arguments: Any = None


class CopilotOutcome(Struct, rename="camel"):
    """A tool's result or error."""

    content: Any = None
    message: Any = None
    binary_results_for_llm: list[dict[str, Any]] | None = None


class CopilotContext(Struct):
    cwd: str | None = None
    branch: Any = None


class Data(Struct, rename="camel"):
    """The fields of all event types that are read."""

    context: CopilotContext | None = None
    selected_model: str | None = None
    new_model: str | None = None
    # Messages
    role: str | None = None
    source: Any = None
    content: Any = None
    transformed_content: str | None = None
    attachments: list[dict[str, Any]] | None = None
    is_autopilot_continuation: bool | None = False
    model: str | None = None
    api_call_id: str | None = None
    chunk_index: Count | None = None
    reasoning_text: str | None = None
    reasoning_opaque: str | None = None
    encrypted_content: str | None = None
    tool_requests: list[ToolRequest] | None = None
    # Tools and sub-agents
    tool_call_id: str | None = None
    parent_tool_call_id: str | None = None
    tool_name: str | None = None
    arguments: Any = None
    success: bool | None = None
    result: CopilotOutcome | None = None
    error: CopilotOutcome | str | None = None
    agent_display_name: str | None = None
    # Edits
    summary_content: str | None = None
    compaction_tokens_used: CallUsage | None = None
    messages_removed_during_truncation: Count | None = 0
    # Bills
    usage: CallUsage | None = None
    model_metrics: dict[str, ModelMetrics] | None = None
    total_nano_aiu: float | None = 0


class CopilotEvent(Struct, rename="camel"):
    type: str
    id: str = ""
    timestamp: Any = None
    agent_id: str | None = None
    data: Data = field(default_factory=Data)


def stated_totals(events: Iterable[CopilotEvent]) -> tuple[StatedTotal, ...]:
    """Returns the latest totals: by model from a shutdown, or as one cost from a checkpoint."""
    totals: dict[str, StatedTotal] = {}
    rates: dict[str, dict[str, float]] = {}
    charged = 0.0
    for data in (event.data for event in events):
        if data.model_metrics:
            totals = {
                model: StatedTotal(model, metrics.usage.normalised(), _cost(metrics.total_nano_aiu))
                for model, metrics in data.model_metrics.items()
            }
        elif (data.total_nano_aiu or 0) > charged:
            totals = {"": StatedTotal(cost_usd=_cost(data.total_nano_aiu))}
        charged = max(charged, data.total_nano_aiu or 0)
        if (call := data.usage or data.compaction_tokens_used) and call.model and call.rates():
            rates[call.model] = rates.get(call.model, {}) | call.rates()
    for model, known in rates.items():
        totals[model] = replace(totals.get(model, StatedTotal(model)), rates=known)
    return tuple(total for total in totals.values() if total.usage or total.cost_usd or total.rates)


def _cost(nano_credits: float | None) -> float | None:
    return known_cost((nano_credits or 0) / NANO_CREDITS_PER_DOLLAR)
