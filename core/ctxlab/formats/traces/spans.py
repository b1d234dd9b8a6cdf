"""A span as it is kept, whatever exported it."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ctxlab.formats.privacy import without_secrets
from ctxlab.json_text import decoded
from ctxlab.wire.blocks import as_text

# These hold a request's settings, credentials included, as JSON inside a string.
SETTINGS = re.compile(r"(invocation_parameters|llm_request|input\.value|metadata|request_data)$")
MODEL_KINDS = ("llm", "chat", "call_llm", "completion", "text_completion", "generate_content")
TOOL_KINDS = ("tool", "execute_tool")
SpanKey = tuple[str, str]


class TraceSpan(Struct, omit_defaults=True):
    trace: str
    id: str
    parent: str = ""
    name: str = ""
    start: float = 0
    failed: bool = False
    attributes: dict[str, Any] = {}
    is_event: bool = False
    """A log record, whose attributes belong to the span with the same id."""
    is_limited: bool = False
    """The SDK dropped some of its attributes."""
    repeat: int = 0
    """For a log record, how many just like it came before in its batch. Resending leaves this the same."""

    @property
    def key(self) -> SpanKey:
        return self.trace, self.id

    @property
    def order(self) -> tuple[float, str]:
        """Sorts spans by their start, however they arrived. Spans without a time keep their order."""
        return self.start, self.id if self.start else ""

    def first(self, *names: str) -> Any:
        """Returns the first of these attributes that is set. Each vocabulary has its own names."""
        values = map(self.attributes.get, names)
        return next((value for value in values if value not in (None, "", [], {})), None)

    def text(self, *names: str) -> str:
        return as_text(self.first(*names))

    def prefixed(self, *prefixes: str) -> dict[str, Any]:
        """Returns the attributes whose names begin with one of the prefixes, named without it."""
        return {
            name.removeprefix(prefix): value
            for name, value in self.attributes.items()
            if name.startswith(prefixes)
            for prefix in prefixes
            if name.startswith(prefix)
        }

    def indexed(self, prefix: str) -> list[dict[str, Any]]:
        return indexed(self.attributes, prefix)

    @property
    def kind(self) -> str:
        names = (
            "openinference.span.kind",
            "gen_ai.operation.name",
            "llm.request.type",
            "traceloop.span.kind",
        )
        return self.text(*names).lower()


def indexed(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Rebuilds a list that was flattened to `prefix.0.key`, `prefix.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        if name.startswith(prefix + "."):
            index, _, key = name[len(prefix) + 1 :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[key] = value
    return [items[index] for index in sorted(items)]


def safe_attributes(attributes: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    opened = {name: decoded(value) if SETTINGS.search(name) else value for name, value in attributes}
    return dict(without_secrets(opened))
