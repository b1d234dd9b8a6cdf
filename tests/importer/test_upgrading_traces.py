"""Traces that version 2 of the reader stored apart are listed once when they are imported again."""

import json

import pytest

from ctxlab.formats import otel
from ctxlab.formats.traces import reader
from ctxlab.importer import import_logs, rebuild
from ctxlab.importer.files import LogFile
from ctxlab.store import Store
from ctxlab.store.queries import summaries
from tests.collector.spans import call, request_of, span

SHORT = [
    call(1, 2, 1, 20, ["When is high water?"], "At noon."),
    span(1, 1, {"session.id": "chat-1"}),
    call(2, 11, 10, 40, ["When is high water?", "At noon.", "And low water?"], "At six."),
    span(2, 10, {"session.id": "chat-1"}),
]
INNER_ID = [*SHORT, span(2, 12, {"session.id": "the-conversation-of-a-sub-agent"}, parent=10)]


def former_name(spans):
    """The first long id of a conversation, or else the trace's."""
    names = (span.text("session.id") for span in spans)
    return next((name for name in names if len(name) >= 16), spans[0].trace)


def listed(store):
    return sorted((entry.turns, entry.prompt_tokens) for entry in summaries(store, store.prices()))


@pytest.mark.parametrize(
    ("spans", "is_upload", "is_rebuilt"),
    [(SHORT, False, False), (SHORT, True, False), (SHORT, True, True), (INNER_ID, False, True)],
)
def test_nothing_is_listed_twice_or_lost(spans, is_upload, is_rebuilt, tmp_path, monkeypatch):
    store, path = Store(), tmp_path / "traces.json"
    path.write_text(json.dumps(request_of(spans)[1]))
    log = LogFile.uploaded(path.name, path.read_bytes()) if is_upload else path
    with monkeypatch.context() as former:
        former.setattr(reader.TraceReader, "version", 2)
        former.setattr(reader, "session_name", former_name)
        former.setattr(otel, "RESOURCE_ATTRIBUTES", ("service.name",))
        import_logs(store, [log])
    if is_rebuilt:
        rebuild(store)
    assert listed(store) == [(1, 20), (1, 40)]
    assert import_logs(store, [log]).session_ids == list(store.read_by())
    assert listed(store) == [(2, 60)]
