"""The types of record in a Claude Code log, the shapes of those that are read, and what is stored of each."""

from msgspec import Struct, field

from ctxlab.formats.privacy import without_secrets
from ctxlab.model import Count, Dollars, Usage
from ctxlab.wire.anthropic.usage import AnthropicUsage
from ctxlab.wire.types import Json

CHAINED = {"user", "assistant", "system", "attachment", "progress"}
# The values of these describe the connection and the account.
PRIVATE = {"api-request-route", "atis-latch"}
BOOKKEEPING = PRIVATE | {
    *("api-request", "api-request-shape", "api-request-blob", "cost-state"),
    *("content-replacement", "fork-context-ref", "call-started", "tools-used", "queue-operation"),
    *("summary", "ai-title", "custom-title", "last-prompt", "tag", "pr-link", "frame-link"),
    *("agent-name", "agent-color", "agent-setting", "mode", "permission-mode", "memory-mode"),
    *("file-history-snapshot", "file-history-delta", "attribution-snapshot", "worktree-state"),
    *("bridge-session", "session-owner", "relocated", "continued-in", "derived-from", "observer-ref"),
    *("isolation-latch", "history-suppression", "ended-by-model", "denial-counts"),
}
# Users can add any field to a request, credentials included, so only these are stored.
REQUEST_PARAMETERS = {
    *("model", "max_tokens", "thinking", "temperature", "tool_choice", "output_config", "speed"),
    *("service_tier", "context_management", "betas", "turns", "from", "digest"),
}


def storable(record: Json) -> Json:
    """Returns the record without credentials and headers. What the model read or wrote stays whole."""
    record_type = str(record.get("type"))
    match record:
        case _ if record_type in PRIVATE:
            return {key: record[key] for key in ("type", "sessionId") if key in record}
        case {"type": "api-request", "params": dict(sent)}:
            record = record | {"params": _parameters(sent)}
        case {"attachment": {"type": "model_call", "sent": dict(sent)} as call}:
            record = record | {"attachment": call | {"sent": _parameters(sent)}}
        case {"type": "user" | "assistant" | "attachment" | "progress"} if "error" not in record:
            return record
    cleaned: Json = without_secrets(record)  # a failed request is logged with its headers
    return cleaned


def _parameters(sent: Json) -> Json:
    return {key: value for key, value in sent.items() if key in REQUEST_PARAMETERS}


class Tagged(Struct, tag_field="type", rename="camel", frozen=True):
    """A record, or an attachment, that describes requests or bills and adds nothing to the window."""


class Prefix(Struct):
    system: str | list[Json] = ""
    tools: list[Json] = []


class Shape(Tagged, tag="api-request-shape", frozen=True):
    shape_hash: str
    shape: Prefix


class ClaudeRequest(Tagged, tag="api-request", frozen=True):
    id: str
    shape_hash: str = ""
    tail: tuple[str, ...] = ()
    """Hashes of the messages that the request before did not have."""


class Blob(Tagged, tag="api-request-blob", frozen=True):
    """A message as it was sent, written where the log's own lines would not give it."""

    hash: str


class Replacement(Struct, rename="camel"):
    tool_use_id: str = ""
    replacement: str | None = None


class Replacements(Tagged, tag="content-replacement", frozen=True):
    """Previews that were sent in place of tool results."""

    replacements: tuple[Replacement, ...] = ()


class ForkedContext(Tagged, tag="fork-context-ref", frozen=True):
    """Opens the file of a sub-agent that starts with its parent's window."""

    parent_last_uuid: str = ""


class ModelTotal(Struct, rename="camel", frozen=True):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation_ephemeral1h_input_tokens: Count = 0
    thinking_tokens: Count = 0
    web_search_requests: Count = 0
    cost_usd: Dollars | None = field(default=None, name="costUSD")

    @property
    def usage(self) -> Usage:
        return Usage(
            input=self.input_tokens,
            cache_write=self.cache_creation_input_tokens,
            cache_read=self.cache_read_input_tokens,
            output=self.output_tokens,
            cache_write_1h=self.cache_creation_ephemeral1h_input_tokens,
            reasoning=self.thinking_tokens,
        )


class CostState(Tagged, tag="cost-state", frozen=True):
    """Claude Code's running totals, written as it exits. A resume or a fork counts on from them."""

    start_time: float = 0
    """When the count began, in milliseconds since 1970."""
    model_usage: dict[str, ModelTotal] = {}
    has_unknown_model_cost: bool = False


class SnapshotTool(Struct):
    schema: Json = {}


class Snapshot(Tagged, tag="prompt_snapshot", frozen=True):
    """The system prompt before a first call, and again with the tools after it. Forks copy it."""

    system_prompt: tuple[str, ...] = ()
    cli_prefix: str | None = None
    tools: tuple[SnapshotTool, ...] | None = None


class DeferredTools(Tagged, tag="deferred_tools_record", frozen=True):
    entries: tuple[Json, ...] = ()


class ClaudeSpan(Struct, rename="camel"):
    agent_id: str | None = None
    last: str = ""


class Origin(Struct):
    runs: tuple[ClaudeSpan, ...] = ()


class Sent(Struct):
    model: str = ""
    origin: Origin | None = field(default=None, name="from")


class ClaudeAnswer(Struct):
    usage: AnthropicUsage | None = None


class ModelCall(Tagged, tag="model_call", frozen=True):
    """One end of a call that Claude Code made for itself, such as for a summary."""

    source: str = ""
    sent: Sent | None = None
    came: ClaudeAnswer | None = None


RecordDetail = Shape | ClaudeRequest | Blob | Replacements | ForkedContext | CostState
AttachmentDetail = Snapshot | DeferredTools | ModelCall
