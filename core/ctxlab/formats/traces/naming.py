"""Which session a trace belongs to, and the labels that its spans carry."""

import re
from collections.abc import Sequence
from typing import Any

from ctxlab.formats.traces.spans import TraceSpan
from ctxlab.json_text import decoded, fingerprint
from ctxlab.labels import SCORE, TAGS, TRACE, labels_from
from ctxlab.wire.parsing import mapping

UNIQUE_ID_LENGTH = 16
"""A shorter id, such as "chat-1", may be shared by unrelated programs."""
PLACEHOLDERS = ("default", "none", "null", "undefined", "unknown")
LABEL = "ctxlab.label."
"""The prefix of attributes that are labels as they stand, such as those of `ctxlab collect --label`."""
RELEASE = ("service.version", "langfuse.release")
KNOWN_LABELS = {
    "release": RELEASE,
    "environment": ("deployment.environment.name", "deployment.environment", "langfuse.environment"),
    "user": ("user.id", "enduser.id"),
    TAGS: ("tag.tags",),
}
METADATA_PREFIXES = ("ai.telemetry.metadata.", "traceloop.association.properties.", "langsmith.metadata.")
BOOKKEEPING = re.compile(r"_|ls_|lc_|lang(graph|fuse)_|checkpoint_|is_langchain_root$|(thread|session)_id$")
"""Matches the metadata that frameworks add for their own use."""


def conversation_of(span: TraceSpan) -> str:
    name = span.text("session.id", "gen_ai.conversation.id")
    return "" if name.lower() in PLACEHOLDERS else name


def session_name(trace: Sequence[TraceSpan]) -> str:
    """Names a trace's session after its conversation, or else after the trace.

    The earliest span decides, as a sub-agent may have a conversation of its own. A short id joins only the
    traces that also share their service, release and `LABEL` attributes.
    """
    ordered = sorted(trace, key=lambda span: (span.is_event, span.order))
    if span := next(filter(conversation_of, ordered), None):
        name, scope = conversation_of(span), (span.text("service.name"), span.text(*RELEASE))
        is_unique = len(name) >= UNIQUE_ID_LENGTH
        return name if is_unique else f"{name}-{fingerprint(scope, span.prefixed(LABEL))[:8]}"
    if len(trace[0].trace) >= UNIQUE_ID_LENGTH:
        return trace[0].trace
    return fingerprint(min(trace, key=lambda span: span.start))


def labels_of(spans: Sequence[TraceSpan], root: TraceSpan) -> dict[str, str]:
    """Returns the spans' metadata as labels. Of several values for a key, the earliest span's counts."""
    given: dict[str, Any] = {}
    known: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    for span in reversed(spans):
        given |= span.prefixed(LABEL)
        known |= {key: decoded(value) for key, names in KNOWN_LABELS.items() if (value := span.first(*names))}
        metadata |= mapping(span.first("metadata")) | span.prefixed(*METADATA_PREFIXES)
    own = {key: value for key, value in sorted(metadata.items()) if not BOOKKEEPING.match(key)}
    if "user_id" in own:
        known.setdefault("user", own.pop("user_id"))
    if "release" in own:  # set for this run, and so ahead of the service's version
        known.pop("release", None)
    return labels_from(own, **{TRACE: root.name} | known | given)


def score_labels(scores: dict[str, Any]) -> dict[str, Any]:
    """Returns a trace's scores by name. An only score is the session's `score` too."""
    return scores | ({SCORE: next(iter(scores.values()))} if len(scores) == 1 else {})
