import gzip

import pytest

from ctxlab.importer import import_logs
from ctxlab.store import Store
from tests.collector.spans import EVENTS, SPANS, as_protobuf, request_of
from tests.formats.reading import prompts, read, session_of

FIRST, SECOND, LOGS = map(as_protobuf, (SPANS[:2], SPANS[2:], EVENTS))


def framed(*messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


@pytest.mark.parametrize(
    ("content", "requests"),
    [
        (FIRST, [SPANS[:2]]),
        (FIRST + SECOND, [SPANS]),
        (framed(FIRST, LOGS, SECOND), [SPANS, EVENTS]),
    ],
    ids=["one request", "joined requests", "the Collector's file"],
)
def test_protobuf_gives_the_same_session_as_json(content, requests):
    assert session_of(content) == session_of([request_of(records)[1] for records in requests])


def test_a_torn_last_message_is_named_and_the_rest_kept():
    (session,), report = read(framed(FIRST, SECOND)[:-30])
    assert prompts(session.main) == [20]
    assert report.problems[0].reason.startswith("protobuf message 2 is cut short")


@pytest.mark.parametrize(("name", "pack"), [("traces.binpb", bytes), ("traces.pb.gz", gzip.compress)])
def test_a_file_in_a_folder_is_imported(name, pack, tmp_path):
    (tmp_path / name).write_bytes(pack(FIRST))
    imported = import_logs(Store(), [tmp_path])
    assert (len(imported.session_ids), imported.report.problems) == (1, [])
