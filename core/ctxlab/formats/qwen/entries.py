"""The shapes of Qwen Code's records."""

from typing import Any

from msgspec import Struct, field

from ctxlab.model import Count, Usage
from ctxlab.wire.gemini import GeminiUsage


class Response(Struct):
    """The telemetry event that is logged for every model call, whoever made it."""

    model: str | None = None
    prompt_id: str | None = None
    response_text: str | None = None
    subagent_name: str | None = None
    input_token_count: Count | None = 0
    cached_content_token_count: Count | None = 0
    output_token_count: Count | None = 0
    thoughts_token_count: Count | None = 0
    total_token_count: Count | None = 0

    @property
    def usage(self) -> Usage | None:
        counts = self.input_token_count, self.cached_content_token_count, self.output_token_count
        return _usage(GeminiUsage(*counts, self.thoughts_token_count, self.total_token_count))

    @property
    def summarises(self) -> bool:
        is_summary = "compress" in (self.prompt_id or "") or "<state_snapshot>" in (self.response_text or "")
        return is_summary and not self.subagent_name


class QwenContent(Struct):
    role: str | None = None
    parts: list[Any] | None = None


class Payload(Struct, rename="camel"):
    ui_event: Response | None = None
    compressed_history: list[QwenContent] | None = None
    custom_title: str | None = None


class QwenEntry(Struct, rename="camel"):
    uuid: str
    type: str
    parent_uuid: str | None = None
    subtype: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    git_branch: Any = None
    version: Any = None
    agent_id: str | None = None
    agent_name: str | None = None
    forked_from: Any = None
    model: str | None = None
    context_window_size: Count | None = None
    message: QwenContent = field(default_factory=QwenContent)
    usage_metadata: GeminiUsage | None = None
    system_payload: Payload = field(default_factory=Payload)

    @property
    def usage(self) -> Usage | None:
        return _usage(self.usage_metadata)


def _usage(counts: GeminiUsage | None) -> Usage | None:
    return counts.normalised(is_translated=True) if counts and counts.prompt_token_count else None


def storable(value: dict[str, Any]) -> dict[str, Any]:
    """Strips a record of display copies and settings. Every record is kept, as a link in the chain."""
    kept = {key: value[key] for key in QwenEntry.__struct_encode_fields__ if key in value}
    match kept.pop("systemPayload", None):
        case {"uiEvent": {"event.name": "qwen-code.api_response"} as event}:
            fields = {key: event[key] for key in Response.__struct_fields__ if key in event}
            kept["systemPayload"] = {"uiEvent": fields}
        case {"compressedHistory": history}:
            kept["systemPayload"] = {"compressedHistory": history}
        case {"customTitle": title}:
            kept["systemPayload"] = {"customTitle": title}
    return kept
