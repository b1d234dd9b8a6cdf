"""What a trace can lack, each with the setting that records it."""

from ctxlab.formats.counts import meaning_of
from ctxlab.formats.traces.bills import counts_of
from ctxlab.formats.traces.spans import TraceSpan
from ctxlab.model import Gap

DROPPED = Gap(
    "content",
    "The trace is cut short: some calls passed OpenTelemetry's limit on attributes (128 by default), and "
    "lost part of their content. Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000 in the agent's environment.",
)
DROPPED_USAGE = Gap(
    "usage",
    "Some calls lost their token counts to OpenTelemetry's limit on attributes, so the bill is incomplete. "
    "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.",
)
TRUNCATED = Gap(
    "content",
    "The trace is cut short: some messages were truncated. Unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT in the agent's environment, and any size limit of the exporter.",
)
USAGE_SETTING = (
    'A streamed Chat Completions call has them only with stream_options={"include_usage": true}, which is '
    "stream_usage=True in LangChain."
)
NO_USAGE = Gap("usage", f"Some calls have no token counts, so the bill is incomplete. {USAGE_SETTING}")
ESTIMATED = Gap("other", f"No call has token counts, so they are estimated. {USAGE_SETTING}")
BAD_USAGE = Gap(
    "usage",
    "Some token counts are not whole numbers, so their calls are left out and the bill is incomplete. "
    "Import the spans as their exporter wrote them.",
)
LOST_CALLS = Gap(
    "usage",
    "The trace is cut short: its prompts hold replies that have no span, so the bill is incomplete. Set "
    "OTEL_TRACES_SAMPLER=always_on and raise OTEL_BSP_MAX_QUEUE_SIZE, or export all of the spans.",
)
UNFINISHED = Gap(
    "usage",
    "The trace is cut short: it ends on a tool call and has no root span, so the bill is incomplete. Let the "
    "run finish, call the tracer provider's force_flush() before the process exits, and export all spans.",
)
NO_CACHE_COUNTS = Gap(
    "cache",
    "The trace does not say which tokens OpenAI read from its cache, so all are priced as uncached. With "
    "the Agents SDK, use OpenAIResponsesModel, or trace the client with OpenInference's OpenAIInstrumentor.",
)
NO_CONVERSATION = Gap(
    "other",
    "The trace begins with earlier history but names no conversation, so each run is a session of its own. "
    "To join them, set session.id or gen_ai.conversation.id, as OpenInference's using_session(id) does.",
)
SDK_ALONE = Gap(
    "other",
    "The Anthropic SDK traced this call by itself, outside any run. If a framework's tracing has it too, as "
    "LangChain's does, it counts twice: set ANTHROPIC_OPEN_TELEMETRY=false in the agent's environment.",
)
# By the start of an attribute's name that only that producer writes. The first to match counts.
CONTENT_SETTINGS = {
    ("pydantic_ai.", "model_request_parameters"): "Use InstrumentationSettings(include_content=True).",
    ("ai.",): "Set recordInputs and recordOutputs in the AI SDK's telemetry settings.",
    ("langfuse.", "langsmith."): "Let the SDK capture inputs and outputs, and do not mask or hide them.",
    ("traceloop.", "llm.request.type"): "Set TRACELOOP_TRACE_CONTENT=true in the agent's environment.",
    ("anthropic.",): "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content in the agent's environment.",
    ("llm.",): "Unset the OPENINFERENCE_HIDE_* variables, and the hide_* options of TraceConfig.",
}
GENAI_CONTENT_SETTING = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (true for older instrumentations) in "
    "the agent's environment, and export its logs as well as its traces."
)
MIN_CACHED_PROMPT = 1024
"""OpenAI caches every prompt of this many tokens."""


def no_content(span: TraceSpan) -> Gap:
    """Returns the gap of a call whose messages were not recorded, with its producer's setting."""
    settings = (
        setting
        for prefixes, setting in CONTENT_SETTINGS.items()
        if any(name.startswith(prefixes) for name in span.attributes)
    )
    return Gap("content", f"The messages' content was not recorded. {next(settings, GENAI_CONTENT_SETTING)}")


def omits_cache_counts(span: TraceSpan) -> bool:
    """Whether a call to OpenAI has only its two main counts. Producers that leave out zeros give a total."""
    counts = {meaning_of(name): count for name, count in counts_of(span).items()}
    return span.text("llm.system") == "openai" and counts.keys() == {"input", "output"}
