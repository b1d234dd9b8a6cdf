"""LangSmith's runs, as its SDK returns them from `runs.query`, `list_runs` or `read_run`."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from ctxlab.formats.frameworks.entries import usage_in
from ctxlab.formats.frameworks.langchain_messages import (
    chat_message,
    counts_of,
    message_of,
    model_of,
    user_metadata,
)
from ctxlab.formats.report import Place
from ctxlab.formats.traces.bills import usage_attributes
from ctxlab.formats.traces.naming import score_labels
from ctxlab.formats.traces.reader import TraceReader
from ctxlab.formats.traces.spans import TraceSpan, safe_attributes
from ctxlab.wire.blocks import seconds_of
from ctxlab.wire.parsing import field, listed, mapping
from ctxlab.wire.types import Json

THREAD_KEYS = ("thread_id", "session_id", "conversation_id")
"""The metadata by which LangSmith joins traces. A run's own `session_id` is its project."""


class Run(Struct):
    id: str
    run_type: str
    trace_id: str | None = None
    parent_run_id: str | None = None
    parent_run_ids: list[str] | None = None
    thread_id: str | None = None
    name: str | None = None
    start_time: Any = None
    error: Any = None
    inputs: Json | None = None
    outputs: Json | None = None
    extra: Json | None = None
    metadata: Json | None = None
    tags: list[str] | None = None
    feedback_stats: Json | None = None
    prompt_tokens: Any = None
    completion_tokens: Any = None
    prompt_token_details: Json | None = None
    completion_token_details: Json | None = None
    total_cost: Any = None
    child_runs: list[Any] | None = None


class LangSmith(TraceReader):
    name = "langsmith"

    def recognises(self, head: Sequence[dict[str, Any]]) -> bool:
        return any({"id", "run_type"} <= mapping(run).keys() for value in head for run in _runs_in(value))

    def spans(self, value: Any, place: Place) -> Iterator[TraceSpan]:
        for stated in _runs_in(value):
            if isinstance(stated, dict) and "run_type" not in stated:
                place.report.unknown(stated.get("type"))
            elif run := place.parse(stated, Run):
                yield _span(run, place)
                yield from self.spans(run.child_runs or [], place)


def _runs_in(value: Any) -> list[Any]:
    """Returns the runs of a list or of a page of the API's results, or else the value itself."""
    page = listed(field(value, "runs")) or listed(field(value, "items"))
    return value if isinstance(value, list) else page or [value]


def _span(run: Run, place: Place) -> TraceSpan:
    """Returns the run as a span. A chain's inputs and outputs repeat the model's, and are left out."""
    metadata = mapping(field(run.extra, "metadata")) | (run.metadata or {})
    parent, kind = run.parent_run_id or (run.parent_run_ids or [""])[-1], run.run_type.lower()
    stated = {
        "openinference.span.kind": kind,
        "langsmith.span.kind": kind,  # so that a warning names LangSmith's settings
        "session.id": run.thread_id or next(filter(None, map(metadata.get, THREAD_KEYS)), None),
        "gen_ai.agent.name": metadata.get("lc_agent_name"),
        "gen_ai.retrieval.documents": _documents(run) if kind == "retriever" else None,
        "metadata": user_metadata(metadata) | ({} if parent else _scores(run)),
        "tag.tags": [tag for tag in run.tags or () if not tag.startswith(("seq:", "graph:", "map:"))],
    }
    if kind == "llm":
        stated |= _call(run, metadata, place)
    attributes = safe_attributes((name, value) for name, value in stated.items() if value or value == 0)
    start = seconds_of(run.start_time) or 0
    return TraceSpan(
        run.trace_id or run.id, run.id, parent, run.name or "", start, bool(run.error), attributes
    )


def _documents(run: Run) -> list[Any]:
    return [field(document, "kwargs") or document for document in listed(field(run.outputs, "documents"))]


def _scores(run: Run) -> Json:
    """Returns the mean of each kind of feedback."""
    means = {f"feedback.{key}": field(stats, "avg") for key, stats in (run.feedback_stats or {}).items()}
    return score_labels(means)


def _call(run: Run, metadata: Json, place: Place) -> Json:
    """Reads a call that LangChain traced, or one that went through a wrapped client of its provider."""
    inputs, outputs = run.inputs or {}, run.outputs or {}
    settings, reply = mapping(field(run.extra, "invocation_params")), {}
    stated: Json = {"input.value": inputs, "output.value": outputs}
    match inputs.get("messages"):
        case [list(batch), *_]:
            messages = filter(None, map(message_of, batch))
            stated["input.value"] = [chat_message(message) for message in messages]
    match outputs.get("generations"):
        case [[dict(first), *_], *_] | [dict(first), *_]:
            reply = message_of(first.get("message")) or {"type": "ai", "content": first.get("text")}
            stated["output.value"] = [chat_message(reply)]
    counts = (counts_of(reply), outputs.get("usage_metadata"), metadata.get("usage_metadata"), _counts(run))
    if usage := next(filter(None, (usage_in(each, place) for each in counts)), None):
        stated |= usage_attributes(usage) | {"gen_ai.usage.cost": run.total_cost}
    return stated | {
        "gen_ai.input.messages": inputs.get("prompts"),
        "gen_ai.tool.definitions": settings.get("tools") or inputs.get("tools"),
        "gen_ai.response.model": model_of(reply) or outputs.get("model"),
        "gen_ai.request.model": metadata.get("ls_model_name") or settings.get("model") or inputs.get("model"),
        "gen_ai.response.service_tier": field(reply, "response_metadata", "service_tier"),
    }


def _counts(run: Run) -> Json:
    """Returns the counts that LangSmith's server worked out."""
    return {
        "prompt_tokens": run.prompt_tokens,
        "completion_tokens": run.completion_tokens,
        "prompt_details": field(run.prompt_token_details, "raw") or run.prompt_token_details,
        "completion_details": field(run.completion_token_details, "raw") or run.completion_token_details,
    }
